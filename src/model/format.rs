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
    /// Such lines, already compressed for a gzip part.
    Deflated(Deflated<'a>),
    /// A column of strings may come as a dictionary, with 32-bit keys.
    Rows(RecordBatch),
}

impl Payload<'_> {
    /// As a reader of the part will count them.
    pub fn rows(&self) -> usize {
        match self {
            Self::Lines(lines) => memchr::memchr_iter(b'\n', lines).count(),
            Self::Deflated(deflated) => deflated.lines as usize,
            Self::Rows(batch) => batch.num_rows(),
        }
    }
}

/// Deflate blocks that refer to nothing before them, end on a byte and are not final. Joined with
/// others, they make one gzip member.
#[derive(Clone, Copy, Debug)]
pub struct Deflated<'a> {
    pub blocks: &'a [u8],
    pub text_bytes: u32,
    pub text_crc: u32,
    pub lines: u32,
}

impl<'a> Deflated<'a> {
    /// As it is spooled: the three numbers, little-endian, and then the blocks.
    pub fn write(&self, out: &mut Vec<u8>) {
        let numbers = [self.text_bytes, self.text_crc, self.lines].map(u32::to_le_bytes);
        out.extend_from_slice(numbers.as_flattened());
        out.extend_from_slice(self.blocks);
    }

    pub fn read(spooled: &'a [u8]) -> Option<Self> {
        let (numbers, blocks) = spooled.split_first_chunk::<12>()?;
        let number = |index: usize| u32::from_le_bytes(numbers.as_chunks().0[index]);
        Some(Self { blocks, text_bytes: number(0), text_crc: number(1), lines: number(2) })
    }
}
