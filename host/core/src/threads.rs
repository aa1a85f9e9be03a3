//! Sharing data and work among threads.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// For a thread that may carry rows through nodes, since its stack grows with their number.
pub const STACK_BYTES: usize = 8 << 20;

/// A worker's panic fails the run by itself, so poisoning has nothing to add.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` with each item on this thread and up to `lanes - 1` others, and gives the results in order.
/// It is for work that waits, or that is too rare for a pool. An item is taken only when a lane is free.
pub fn side_by_side<T, U: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    lanes: usize,
    work: impl Fn(T) -> U + Sync,
) -> Vec<U> {
    let items = items.into_iter();
    let lanes = lanes.min(items.size_hint().1.unwrap_or(lanes));
    let (left, done) = (Mutex::new(items.fuse().enumerate()), Mutex::new(BTreeMap::new()));
    let next = || lock(&left).next();
    let lane = || {
        while let Some((place, item)) = next() {
            let result = work(item);
            lock(&done).insert(place, result);
        }
    };
    std::thread::scope(|scope| {
        // A lane that cannot start leaves its share to the others.
        (1..lanes).for_each(|_| drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, lane)));
        lane();
    });
    std::mem::take(&mut *lock(&done)).into_values().collect()
}
