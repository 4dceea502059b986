//! Reads a bucket's chunks back, checking each, and sets aside any that is damaged.

use std::fs::File;
use std::io::Write;
use std::ops::Bound;

use super::chunk::{ChunkKey, Layout, read_body};
use super::frame::read_frames;
use super::{BucketId, Spool, from_json};
use crate::model::{Context, Error, Payload, Result, Totals, sync_directory};

/// Small chunks are joined up to this size, since encoders have a cost for each call.
const PAYLOAD_BYTES: usize = 512 << 10;
const CHUNKS_PER_RELEASE: usize = 8;

/// A bucket's oldest chunks, for as long as their layout stays the same.
///
/// No transaction is open between two calls, so the caller may wait on the network.
pub struct Reader<'a> {
    spool: &'a Spool,
    bucket: BucketId,
    /// The sequence numbers not yet read.
    unread: std::ops::Range<u64>,
    layout: Option<Layout>,
    buffer: Vec<u8>,
    /// The records in `buffer`.
    buffered: u64,
    /// Of the payloads handed out so far.
    pub records: u64,
    pub bytes: u64,
    pub last_sequence: u64,
}

#[derive(Debug, Default)]
pub struct Verification {
    pub chunks: u64,
    pub damaged_chunks: u64,
    pub damaged_records: u64,
}

impl<'a> Reader<'a> {
    /// Reads the chunks numbered below `end`. `None` if none of them is intact.
    pub fn open(spool: &'a Spool, bucket: BucketId, end: u64) -> Result<Option<(Self, Layout)>> {
        let mut reader = Self {
            spool,
            bucket,
            unread: 0..end,
            layout: None,
            buffer: Vec::new(),
            buffered: 0,
            records: 0,
            bytes: 0,
            last_sequence: 0,
        };
        reader.fill()?;
        Ok(reader.layout.clone().map(|layout| (reader, layout)))
    }

    pub fn next_payload(&mut self) -> Result<Option<Payload<'_>>> {
        if self.buffered == 0 {
            self.buffer.clear();
            self.fill()?;
        }
        let Some(layout) = self.layout.as_ref().filter(|_| self.buffered > 0) else {
            return Ok(None);
        };
        self.records += std::mem::take(&mut self.buffered);
        self.bytes += self.buffer.len() as u64;
        self.last_sequence = self.unread.start - 1;
        if layout.holds_lines() {
            return Ok(Some(Payload::Lines(&self.buffer)));
        }
        Ok(Some(Payload::Rows(read_frames(&self.buffer, &layout.schema)?)))
    }

    fn fill(&mut self) -> Result<()> {
        let mut filled = self.fill_until_damage();
        while let Ok(Some(damaged)) = filled {
            filled = self.spool.quarantine(&damaged).and_then(|()| self.fill_until_damage());
        }
        self.spool.disk.release_pages();
        filled.map(drop)
    }

    fn fill_until_damage(&mut self) -> Result<Option<ChunkKey>> {
        let Spool { env, tables, disk, .. } = self.spool;
        let txn = env.read_txn()?;
        let start = ChunkKey::bound(self.bucket, self.unread.start);
        let end = ChunkKey::bound(self.bucket, self.unread.end);
        let range = (Bound::Included(&start[..]), Bound::Excluded(&end[..]));
        for (count, chunk) in (1..).zip(tables.chunks.range(&txn, &range)?) {
            let (key, value) = chunk?;
            let key = ChunkKey::decode(key)?;
            let other_layout = self.layout.as_ref().is_some_and(|layout| layout.id != key.layout);
            if other_layout || self.buffer.len() >= PAYLOAD_BYTES {
                break;
            }
            if !read_body(&key, value, &mut self.buffer) {
                return Ok(Some(key));
            }
            if self.layout.is_none() {
                let missing = || Error::suspect("a chunk names a layout that is not in the spool");
                self.layout =
                    Some(from_json(tables.layouts.get(&txn, &key.layout)?.ok_or_else(missing)?)?);
            }
            self.buffered += u64::from(key.records);
            self.unread.start = key.sequence + 1;
            if count % CHUNKS_PER_RELEASE == 0 {
                disk.release_pages();
            }
        }
        Ok(None)
    }
}

impl Spool {
    /// Checks every chunk against its checksum, and changes nothing.
    pub fn verify(&self) -> Result<Verification> {
        let txn = self.env.read_txn()?;
        let (mut found, mut body) = (Verification::default(), Vec::new());
        for chunk in self.tables.chunks.iter(&txn)? {
            let (key, value) = chunk?;
            let key = ChunkKey::decode(key)?;
            body.clear();
            found.chunks += 1;
            if !read_body(&key, value, &mut body) {
                found.damaged_chunks += 1;
                found.damaged_records += u64::from(key.records);
            }
            self.disk.release_pages();
        }
        Ok(found)
    }

    fn quarantine(&self, key: &ChunkKey) -> Result<()> {
        let directory = self.directory.join("quarantine");
        let path = directory.join(format!("{}.chunk", key.sequence));
        let keep = |value: &[u8]| {
            std::fs::create_dir_all(&directory)?;
            let mut file = File::create(&path)?;
            file.write_all(&key.encode())?;
            file.write_all(value)?;
            file.sync_all()?;
            sync_directory(&directory)
        };
        self.change_bucket(key.bucket, |txn, state| {
            keep(self.tables.chunks.get(txn, &key.encode())?.unwrap_or_default())
                .context(|| format!("cannot set a damaged chunk aside as {}", path.display()))?;
            self.tables.chunks.delete(txn, &key.encode())?;
            log::error!(
                "a damaged chunk with {} records for {} was set aside as {}; check the disk",
                key.records,
                state.bucket.directory,
                path.display()
            );
            // Rejects were counted when they were read.
            let quarantined = if state.bucket.rejects { 0 } else { key.records.into() };
            Ok(Totals { quarantined, ..Totals::default() })
        })
    }
}
