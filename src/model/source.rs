//! What passes from the tailer to the parser and the spool.

use std::sync::Arc;

use super::{Micros, Result};

/// The size that blocks aim for. One is larger only to hold a larger record.
pub const BLOCK_BYTES: usize = 1 << 20;
/// A longer record goes to the rejects, in pieces.
pub const RECORD_BYTES_MAX: usize = 16 << 20;

/// Names one file's cursor in the spool, through every rename of that file.
pub type CursorKey = u64;

/// A cursor to store, or with no value to delete. Only the tailer reads the bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CursorChange {
    pub key: CursorKey,
    pub value: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The `_file` field: the path under which the file matched `files`.
    pub path: String,
    /// The `{name}` captures of that match, as name and value.
    pub captures: Vec<(String, String)>,
}

/// Whole records from one file, as source bytes: decompressed but not decoded.
#[derive(Debug)]
pub struct Block<Dialect> {
    pub cursor: CursorKey,
    pub origin: Arc<Origin>,
    pub dialect: Arc<Dialect>,
    /// Where `bytes` start in the file.
    pub offset: u64,
    pub bytes: Vec<u8>,
    /// Set when `bytes` are a piece of a record longer than [`RECORD_BYTES_MAX`].
    pub oversized: bool,
    /// The file's modification time, which dates timestamps that have no year.
    pub modified: Micros,
    pub read_at: Micros,
}

/// What may still follow the bytes in hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// More is there to read, or was written a moment ago.
    Open,
    /// The end of a file that is quiet: its last terminated line closes a multi-line record.
    Quiet,
    /// The end for good: an unterminated last line is a record too.
    Finished,
}

/// Tells the tailer where records end, without the tailer knowing any format.
pub trait Framer: Send + Sync {
    /// What a file's first bytes say about the rest: its encoding, header, timestamp spelling.
    type Dialect: Send + Sync;

    /// Reads a file's first bytes. `None` asks for more, and is no answer to
    /// [`Ending::Finished`] or to [`BLOCK_BYTES`] of them. An error leaves the file unread.
    fn sniff(&self, head: &[u8], ending: Ending) -> Result<Option<Self::Dialect>>;

    /// The length of the whole records that `bytes`, which start a record, begin with.
    /// For [`Ending::Finished`] that is all of them.
    fn whole_records(&self, dialect: &Self::Dialect, bytes: &[u8], ending: Ending) -> usize;

    /// Where the first line of `bytes` ends, its terminator included: the end of an oversized record.
    fn first_line_end(&self, dialect: &Self::Dialect, bytes: &[u8]) -> Option<usize>;
}
