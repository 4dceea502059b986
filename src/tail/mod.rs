//! Follows files through rotation and hands out each of their records once.
//!
//! A scan decides which file each cursor belongs to (`survey`, `reconcile`, `identity`), and the
//! round that it starts reads them (`round`, `read`, `framing`).
//!
//! - A cursor belongs to bytes, not to a name or an inode: it is only ever used on a file whose
//!   first bytes, and whose bytes before the cursor, are the ones it remembers.
//! - A step carries every cursor that changed since the step before. So whichever step was stored
//!   last, a restart sees a state that this tailer really had, as if it had been stopped there.
//!
//! `tests/it/files/model.rs` holds both against random rotations and crashes.

mod content;
mod coverage;
mod cursor;
mod framing;
mod glob;
mod gzip;
mod heads;
mod identity;
mod input;
mod names;
mod own;
mod read;
mod reconcile;
mod round;
mod schedule;
mod stream;
mod survey;
mod tailer;
mod tracks;
mod watch;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use heads::{Head, heads};
pub use input::Input;
pub use stream::read_stream;
pub use tailer::Tailer;

use crate::model::{Block, CursorChange, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TailOptions {
    pub files: Vec<String>,
    pub exclude: Vec<String>,
    /// `start = "end"`. It applies at the very first start only.
    pub skip_existing: bool,
    /// Nothing under these is read: the state.
    pub own_directories: Vec<PathBuf>,
    /// Local destinations. They may hold logs too, so only what we write there is not read.
    pub destinations: Vec<PathBuf>,
    /// Three are always used, however low this is.
    pub descriptors_max: usize,
    /// A file that is quiet for two seconds is finished.
    pub catch_up: bool,
}

impl TailOptions {
    /// The `{name}` captures of `files`. Fails if a pattern is malformed.
    pub fn capture_names(&self) -> Result<Vec<String>> {
        Ok(glob::Globs::new(self)?.capture_names())
    }
}

/// To be stored in one transaction, and in order.
#[derive(Debug)]
pub struct Step<D> {
    pub block: Option<Block<D>>,
    pub cursors: Vec<CursorChange>,
    /// Seen in a file that then vanished before they were read.
    pub lost_bytes: u64,
    /// NULs that were skipped.
    pub hole_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStatus {
    pub path: String,
    /// For an archive, in compressed bytes.
    pub unread_bytes: u64,
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Written,
    /// Also created or removed.
    Renamed,
}
