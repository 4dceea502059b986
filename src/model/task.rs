//! A job on the thread pool whose result is collected later.

use std::sync::mpsc::{Receiver, sync_channel};

use crate::model::{Error, Result};

/// Dropping one lets the job run out and discards its result.
pub struct Task<T>(Receiver<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(job: impl FnOnce() -> Result<T> + Send + 'static) -> Self {
        let (sender, receiver) = sync_channel(1);
        rayon_core::spawn(move || drop(sender.send(job())));
        Self(receiver)
    }

    pub fn wait(self) -> Result<T> {
        self.0.recv().map_err(|_| Error::retry("an encoding job ended without a result"))?
    }
}
