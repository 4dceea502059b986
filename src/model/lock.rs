//! Locking that outlasts a panic, so that a pipeline can restart after one.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// For state that no panic can leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
