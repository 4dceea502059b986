//! A job on the thread pool whose result is collected later.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, sync_channel};

/// Dropping one lets the job run out and discards its result.
pub struct Task<T>(Receiver<std::thread::Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(job: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, receiver) = sync_channel(1);
        rayon_core::spawn(move || drop(sender.send(catch_unwind(AssertUnwindSafe(job)))));
        Self(receiver)
    }

    /// For a job that is done sooner than the pool can be woken.
    pub fn run_here(job: impl FnOnce() -> T) -> Self {
        let (sender, receiver) = sync_channel(1);
        let _ = sender.send(Ok(job()));
        Self(receiver)
    }

    /// A job's panic goes on here, where it ends one pipeline. On the pool it would end the process.
    pub fn wait(self) -> T {
        self.0.recv().expect("the pool always answers").unwrap_or_else(|panic| resume_unwind(panic))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_reaches_the_waiter_and_spares_the_pool() {
        assert!(catch_unwind(|| Task::<()>::spawn(|| panic!("a bug")).wait()).is_err());
        assert_eq!(Task::spawn(|| 7).wait(), 7);
    }
}
