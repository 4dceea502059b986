//! How a part is written. The spool stores these types by name: rename nothing.

use arrow_array::RecordBatch;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
pub enum Format {
    Text,
    Jsonl,
    Tsv,
    Parquet,
}

impl Format {
    pub fn default_compression(self) -> Compression {
        if self == Self::Parquet { Compression::Snappy } else { Compression::Gzip }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Snappy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ValueEnum)]
pub enum ParquetTimestamps {
    Int96,
    Int64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    pub format: Format,
    pub compression: Compression,
    /// `None` is the compression's default.
    pub level: Option<i32>,
    pub timestamps: ParquetTimestamps,
}

/// Spooled records on their way into a part.
#[derive(Debug)]
pub enum Payload<'a> {
    /// Finished lines, each with its newline: `text` records, or rejects as JSON.
    Lines(&'a [u8]),
    Rows(RecordBatch),
}
