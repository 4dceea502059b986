//! What the parser makes of a block, and where its records go.

use std::ops::Range;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::Micros;

/// A record that could not be parsed, typed, dated or placed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    /// Where it starts in its file, in source bytes.
    pub offset: u64,
    pub reason: String,
    /// The whole record: UTF-8 if it could be decoded, else its source bytes.
    pub record: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordSpan {
    /// The record as written, within [`Parsed::text`], without its last line end.
    pub text: Range<u32>,
    /// Where it starts in the block, in source bytes.
    pub offset: u32,
}

/// The accepted records of a block, in file order, and its rejects.
#[derive(Debug)]
pub struct Parsed {
    /// One row for each record; it may have no columns.
    pub rows: RecordBatch,
    /// One event time for each record; the time of reading where none is wanted.
    pub times: Vec<Micros>,
    /// One span for each record.
    pub spans: Vec<RecordSpan>,
    /// The block's own buffer or, where it had to be decoded or unwrapped, the result.
    pub text: Vec<u8>,
    pub rejects: Vec<Reject>,
}

/// Where records are filed. The spool stores this type by name: rename nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Bucket {
    /// Relative to the destination's root, or to that of the rejects.
    pub directory: String,
    pub rejects: bool,
    /// The end of the time span that the directory names, if it names one.
    pub span_end: Option<Micros>,
}
