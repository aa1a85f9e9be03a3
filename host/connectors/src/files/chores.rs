//! Work that arises while parts are written one at a time, and is left to whichever worker comes by.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use cofferdam_core::lock;

#[derive(Default)]
pub(super) struct Chores(Mutex<VecDeque<Weak<dyn Chore>>>);

/// The result of a chore. Dropping it calls the chore off.
pub(super) struct Deferred<T>(Arc<Mutex<Stage<T>>>);

enum Stage<T> {
    Open(Box<dyn FnOnce() -> T + Send>),
    Done(T),
    Taken,
}

trait Chore: Send + Sync {
    /// Does it, unless another worker has or is at it.
    fn offer(&self);
}

impl<T: Send> Chore for Mutex<Stage<T>> {
    fn offer(&self) {
        if let Ok(mut stage) = self.try_lock() {
            *stage = stage.take().map_or(Stage::Taken, Stage::Done);
        }
    }
}

impl<T> Stage<T> {
    fn take(&mut self) -> Option<T> {
        match std::mem::replace(self, Self::Taken) {
            Self::Open(work) => Some(work()),
            Self::Done(result) => Some(result),
            Self::Taken => None,
        }
    }
}

impl Chores {
    pub fn defer<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Deferred<T> {
        let stage = Arc::new(Mutex::new(Stage::Open(Box::new(work))));
        lock(&self.0).push_back(Arc::downgrade(&stage) as Weak<dyn Chore>);
        Deferred(stage)
    }

    /// Does those that nobody has begun.
    pub fn help(&self) {
        let next = || lock(&self.0).pop_front();
        std::iter::from_fn(next).filter_map(|chore| chore.upgrade()).for_each(|chore| chore.offer());
    }
}

impl<T> Deferred<T> {
    pub fn done(result: T) -> Self {
        Self(Arc::new(Mutex::new(Stage::Done(result))))
    }

    pub fn is_done(&self) -> bool {
        self.0.try_lock().is_ok_and(|stage| matches!(*stage, Stage::Done(_)))
    }

    /// Does the chore now, or waits for the worker that is at it.
    pub fn get(self) -> T {
        lock(&self.0).take().expect("only a worker that crashed leaves no result")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[test]
    fn each_is_done_once_by_its_owner_or_a_helper() {
        static DONE: AtomicUsize = AtomicUsize::new(0);
        let chores = Chores::default();
        let defer = |number: usize| chores.defer(move || (DONE.fetch_add(1, Relaxed), number).1);
        drop(defer(0));
        let deferred: Vec<_> = (0..1000).map(defer).collect();
        std::thread::scope(|scope| {
            (0..3).for_each(|_| drop(scope.spawn(|| chores.help())));
            assert!(deferred.into_iter().map(Deferred::get).eq(0..1000));
        });
        assert_eq!(DONE.load(Relaxed), 1000);
    }
}
