//! Locks that outlast a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A worker's panic fails the run by itself, so poisoning has nothing to add.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
