//! Reads a bucket's chunks back, checking each, and sets aside any that is damaged.

use std::fs::File;
use std::io::Write;

use super::chunk::{ChunkKey, Layout, checked, is_deflated, read_body};
use super::frame::read_frames;
use super::{BucketId, Spool, from_json};
use crate::model::{Context, Deflated, Error, Payload, Result, Totals, sync_directory};

/// Small chunks are joined up to this size, since encoders have a cost for each call.
const PAYLOAD_BYTES: u64 = 512 << 10;

/// A bucket's oldest chunks, for as long as their layout stays the same.
///
/// No transaction is open between two calls, so the caller may wait on the network.
pub struct Reader<'a> {
    spool: &'a Spool,
    bucket: BucketId,
    /// The sequence numbers not yet read.
    unread: std::ops::Range<u64>,
    pub layout: Layout,
    buffer: Vec<u8>,
    /// Of the payloads handed out so far.
    pub records: u64,
    pub bytes: u64,
    pub last_sequence: u64,
}

#[derive(Default)]
struct Buffered {
    records: u64,
    full_bytes: u64,
    is_deflated: bool,
}

#[derive(Debug, Default)]
pub struct Verification {
    pub chunks: u64,
    pub damaged_chunks: u64,
    pub damaged_records: u64,
}

impl<'a> Reader<'a> {
    /// Reads the chunks numbered below `end`. `None` if none of them is intact.
    pub fn open(spool: &'a Spool, bucket: BucketId, end: u64) -> Result<Option<Self>> {
        // It holds no records yet: many readers may be waiting for their turn to encode.
        Ok(spool.first_layout(bucket, end)?.map(|layout| Self {
            spool,
            bucket,
            unread: 0..end,
            layout,
            buffer: Vec::new(),
            records: 0,
            bytes: 0,
            last_sequence: 0,
        }))
    }

    pub fn next_payload(&mut self) -> Result<Option<Payload<'_>>> {
        self.buffer.clear();
        let mut buffered = Buffered::default();
        while let Some(damaged) = self.fill_until_damage(&mut buffered)? {
            self.spool.quarantine(&damaged)?;
        }
        if buffered.records == 0 {
            return Ok(None);
        }
        self.records += buffered.records;
        self.bytes += buffered.full_bytes;
        self.last_sequence = self.unread.start - 1;
        if buffered.is_deflated {
            let short = || Error::suspect("a deflated chunk has no header");
            return Ok(Some(Payload::Deflated(Deflated::read(&self.buffer).ok_or_else(short)?)));
        }
        if self.layout.holds_lines() {
            return Ok(Some(Payload::Lines(&self.buffer)));
        }
        Ok(Some(Payload::Rows(read_frames(&self.buffer, &self.layout.schema)?)))
    }

    fn fill_until_damage(&mut self, buffered: &mut Buffered) -> Result<Option<ChunkKey>> {
        let txn = self.spool.env.read_txn()?;
        for chunk in self.spool.tables.chunks_of(&txn, self.bucket, self.unread.clone())? {
            let (key, value) = chunk?;
            if key.layout != self.layout.id
                || buffered.full_bytes >= PAYLOAD_BYTES
                || buffered.records > 0 && (buffered.is_deflated || is_deflated(value))
            {
                break;
            }
            if !read_body(&key, value, &mut self.buffer) {
                return Ok(Some(key));
            }
            buffered.records += u64::from(key.records);
            buffered.full_bytes += u64::from(key.bytes);
            buffered.is_deflated = is_deflated(value);
            self.unread.start = key.sequence + 1;
            self.spool.disk.note_read(value);
        }
        Ok(None)
    }
}

impl Spool {
    /// That of the first intact chunk numbered below `end`.
    fn first_layout(&self, bucket: BucketId, end: u64) -> Result<Option<Layout>> {
        loop {
            let txn = self.env.read_txn()?;
            let first = self.tables.chunks_of(&txn, bucket, 0..end)?.next();
            let Some((key, value)) = first.transpose()? else { return Ok(None) };
            if checked(&key, value).is_some() {
                self.disk.release_pages();
                let missing = || Error::suspect("a chunk names a layout that is not in the spool");
                let layout = self.tables.layouts.get(&txn, &key.layout)?.ok_or_else(missing)?;
                return from_json(layout).map(Some);
            }
            drop(txn);
            self.quarantine(&key)?;
        }
    }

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
            self.disk.note_read(value);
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
        self.change_buckets(
            &[key],
            |key| key.bucket,
            |txn, key, state| {
                keep(self.tables.chunks.get(txn, &key.encode())?.unwrap_or_default()).context(
                    || format!("cannot set a damaged chunk aside as {}", path.display()),
                )?;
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
            },
        )
    }
}
