//! A chunk: some records of one bucket, written in one transaction.
//!
//! All that describes a chunk is in its key, so that the index is built without reading values
//! and a damaged value can still be accounted for. The value is a version byte, a codec byte,
//! a CRC-32 of the key, those two bytes and the body, and the body.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::index::BucketId;
use super::to_json;
use crate::model::{Error, Format, Micros, Result, Schema};

const VERSION: u8 = 1;
const PLAIN: u8 = 0;
const LZ4: u8 = 1;
const DEFLATED: u8 = 2;
const HEADER_BYTES: usize = 6;
const KEY_BYTES: usize = 48;
const PAGE_BYTES: u64 = 4096;

/// What a chunk's bytes mean. Stored once, so that no change of config misreads a chunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub(super) id: u64,
    /// The format that the records were read for.
    pub format: Format,
    /// The columns of the body's frames. With none, the body is finished lines.
    pub schema: Schema,
}

impl Layout {
    pub fn new(format: Format, schema: Schema) -> Self {
        Self { id: xxhash_rust::xxh3::xxh3_64(&to_json(&(format, &schema))), format, schema }
    }

    pub fn holds_lines(&self) -> bool {
        self.schema.columns.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ChunkKey {
    pub bucket: BucketId,
    pub sequence: u64,
    pub layout: u64,
    pub spooled_at: Micros,
    pub oldest_event: Micros,
    pub records: u32,
    /// Of the records, with nothing compressed or shared.
    pub bytes: u32,
}

impl ChunkKey {
    /// Sorts after the bucket's chunks below `sequence`, and before the rest.
    pub fn bound(bucket: BucketId, sequence: u64) -> [u8; 16] {
        (u128::from(bucket) << 64 | u128::from(sequence)).to_be_bytes()
    }

    pub fn encode(&self) -> [u8; KEY_BYTES] {
        let words = [
            self.bucket,
            self.sequence,
            self.layout,
            self.spooled_at as u64,
            self.oldest_event as u64,
            u64::from(self.records) << 32 | u64::from(self.bytes),
        ];
        let mut key = [0; KEY_BYTES];
        key.copy_from_slice(words.map(u64::to_be_bytes).as_flattened());
        key
    }

    pub fn decode(key: &[u8]) -> Result<Self> {
        let (words, []) = key.as_chunks() else { return Err(damaged_key()) };
        let words: [[u8; 8]; 6] = words.try_into().map_err(|_| damaged_key())?;
        let [bucket, sequence, layout, spooled_at, oldest_event, sizes] =
            words.map(u64::from_be_bytes);
        Ok(Self {
            bucket,
            sequence,
            layout,
            spooled_at: spooled_at as Micros,
            oldest_event: oldest_event as Micros,
            records: (sizes >> 32) as u32,
            bytes: sizes as u32,
        })
    }
}

fn damaged_key() -> Error {
    Error::suspect("a chunk's key is damaged")
}

/// What a value of this length takes of the quota.
pub(super) fn footprint(value_bytes: usize) -> u64 {
    let bytes = (KEY_BYTES + value_bytes) as u64;
    // Small values share leaf pages, which are half full after a split.
    if bytes < PAGE_BYTES / 2 { 2 * bytes } else { bytes.next_multiple_of(PAGE_BYTES) }
}

/// A value to be written, still in the pieces that its body comes from.
pub(super) enum Value<'a> {
    Plain(&'a [&'a [u8]]),
    Lz4(Vec<u8>),
    /// A [`Deflated`](crate::model::Deflated).
    Deflated(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn new(pieces: &'a [&'a [u8]], compress: bool) -> Self {
        match pieces {
            _ if !compress => Self::Plain(pieces),
            [whole] => Self::lz4(whole),
            _ => Self::lz4(&pieces.concat()),
        }
    }

    fn lz4(body: &[u8]) -> Self {
        let mut compressed = lz4_flex::block::compress_prepend_size(body);
        compressed.shrink_to_fit();
        Self::Lz4(compressed)
    }

    pub fn stored_bytes(&self) -> usize {
        HEADER_BYTES
            + match self {
                Self::Plain(pieces) => pieces.iter().map(|piece| piece.len()).sum(),
                Self::Lz4(body) => body.len(),
                Self::Deflated(body) => body.len(),
            }
    }

    pub fn write(&self, key: &[u8], out: &mut impl Write) -> io::Result<()> {
        let (codec, body) = match self {
            Self::Plain(pieces) => (PLAIN, *pieces),
            Self::Lz4(body) => (LZ4, &[body.as_slice()][..]),
            Self::Deflated(body) => (DEFLATED, &[*body][..]),
        };
        out.write_all(&[VERSION, codec])?;
        out.write_all(&checksum(key, [VERSION, codec], body))?;
        body.iter().try_for_each(|piece| out.write_all(piece))
    }
}

/// Whether the body stays compressed when it is read, and so cannot be joined to another.
pub(super) fn is_deflated(value: &[u8]) -> bool {
    value.get(1) == Some(&DEFLATED)
}

fn checksum(key: &[u8], tags: [u8; 2], body: &[&[u8]]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    [key, &tags].iter().chain(body).for_each(|piece| hasher.update(piece));
    hasher.finalize().to_le_bytes()
}

/// The codec and the body, unless the chunk is damaged.
pub(super) fn checked<'a>(key: &ChunkKey, value: &'a [u8]) -> Option<(u8, &'a [u8])> {
    let (&[version, codec, ref stored @ ..], body) = value.split_first_chunk::<HEADER_BYTES>()?;
    (version == VERSION
        && codec <= DEFLATED
        && *stored == checksum(&key.encode(), [version, codec], &[body]))
    .then_some((codec, body))
}

/// Appends a chunk's body to `out`. False, with `out` unchanged, if the chunk is damaged.
pub(super) fn read_body(key: &ChunkKey, value: &[u8], out: &mut Vec<u8>) -> bool {
    let Some((codec, body)) = checked(key, value) else { return false };
    if codec != LZ4 {
        out.extend_from_slice(body);
        return true;
    }
    let Ok((length, body)) = lz4_flex::block::uncompressed_size(body) else { return false };
    let start = out.len();
    out.resize(start + length, 0);
    let intact = lz4_flex::block::decompress_into(body, &mut out[start..])
        .is_ok_and(|bytes| bytes == length);
    if !intact {
        out.truncate(start);
    }
    intact
}
