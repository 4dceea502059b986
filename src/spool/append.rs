//! The transaction that takes in records together with the cursors that cover them.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use heed::RwTxn;

use super::chunk::{ChunkKey, Layout, Value, footprint};
use super::{Index, Spool, to_json};
use crate::model::{Bucket, CursorChange, CursorKey, Micros, Result, Totals};

/// A chunk grows past this only to keep one block's records together.
const CHUNK_BYTES: u32 = 1 << 20;
/// Each bucket's chunk goes beside its last one, in a page that has to be mapped to be copied.
const CHUNKS_PER_RELEASE: usize = 64;

/// All that one step of the tailer adds to the spool. It is never split across transactions.
#[derive(Debug, Default)]
pub struct Entry {
    pub cursors: Vec<CursorChange>,
    pub last_time: Option<(CursorKey, Micros)>,
    pub totals: Totals,
    pub bytes: Vec<u8>,
    pub portions: Vec<Portion>,
}

/// An entry's records for one bucket.
#[derive(Debug)]
pub struct Portion {
    pub bucket: Arc<Bucket>,
    pub layout: Arc<Layout>,
    /// Lines or a frame, within [`Entry::bytes`].
    pub bytes: Range<usize>,
    /// What those would take with nothing compressed or shared.
    pub full_bytes: u32,
    /// The lines are a [`Deflated`](crate::model::Deflated).
    pub is_deflated: bool,
    pub records: u32,
    pub oldest_event: Micros,
}

/// Portions of one bucket and layout that will share a chunk.
struct Draft<'a> {
    key: ChunkKey,
    first: &'a Portion,
    pieces: Vec<&'a [u8]>,
}

impl Draft<'_> {
    fn value(&self, compress: bool) -> Value<'_> {
        if self.first.is_deflated {
            return Value::Deflated(self.pieces[0]);
        }
        Value::new(&self.pieces, compress)
    }

    fn can_take(&self, portion: &Portion) -> bool {
        self.key.layout == portion.layout.id
            && self.key.bytes + portion.full_bytes <= CHUNK_BYTES
            && !(self.first.is_deflated || portion.is_deflated)
    }
}

impl Spool {
    /// Spools all of `entries` or none. The quota is the caller's to keep: see [`Spool::is_full`].
    pub fn append(&self, entries: &[Entry], now: Micros) -> Result<()> {
        let mut index = self.index();
        let drafts = draft_chunks(entries, &index, now);
        // Compression costs more than the rest of spooling, so it waits for a backlog.
        let compress = index.footprint > self.quota / 4 || index.out_of_disk;
        let values: Vec<Value> = drafts.iter().map(|draft| draft.value(compress)).collect();
        let totals = entries.iter().fold(index.totals, |sum, entry| sum.plus(entry.totals));
        let next_sequence = index.next_sequence + drafts.len() as u64;

        let written = self.write(|txn| {
            let added: u64 = values.iter().map(|value| footprint(value.stored_bytes())).sum();
            self.disk.reserve(self.tables.live_bytes(txn)? + added)?;
            for (count, (draft, value)) in (1..).zip(drafts.iter().zip(&values)) {
                self.put_chunk(txn, draft, value)?;
                if count % CHUNKS_PER_RELEASE == 0 {
                    self.disk.release_pages();
                }
            }
            entries.iter().try_for_each(|entry| self.put_cursors(txn, entry))?;
            self.tables.set_note(txn, "next_sequence", &next_sequence)?;
            self.tables.set_note(txn, "totals", &totals)
        });
        index.out_of_disk = written.is_err();
        if written.is_err() {
            // LMDB reuses freed pages only after a further commit, and no other may be coming.
            let _ = self.write(|txn| self.tables.set_note(txn, "totals", &index.totals));
            return written;
        }
        for (draft, value) in drafts.iter().zip(&values) {
            index.add_chunk(&draft.first.bucket, &draft.key, value.stored_bytes());
        }
        (index.totals, index.next_sequence) = (totals, next_sequence);
        Ok(())
    }

    fn put_chunk(&self, txn: &mut RwTxn, draft: &Draft, value: &Value) -> Result<()> {
        let Draft { key, first, .. } = draft;
        if key.bucket == key.sequence {
            self.tables.buckets.put(txn, &key.bucket, &to_json(&first.bucket))?;
        }
        if self.tables.layouts.get(txn, &key.layout)?.is_none() {
            self.tables.layouts.put(txn, &key.layout, &to_json(&first.layout))?;
        }
        let key = key.encode();
        let write = |space: &mut heed::ReservedSpace| value.write(&key, space);
        Ok(self.tables.chunks.put_reserved(txn, &key, value.stored_bytes(), write)?)
    }

    fn put_cursors(&self, txn: &mut RwTxn, entry: &Entry) -> Result<()> {
        if let Some((cursor, time)) = entry.last_time {
            self.tables.last_times.put(txn, &cursor, &time)?;
        }
        for CursorChange { key, value } in &entry.cursors {
            if let Some(value) = value {
                self.tables.cursors.put(txn, key, value)?;
            } else {
                self.tables.cursors.delete(txn, key)?;
                self.tables.last_times.delete(txn, key)?;
            }
        }
        Ok(())
    }
}

fn draft_chunks<'a>(entries: &'a [Entry], index: &Index, now: Micros) -> Vec<Draft<'a>> {
    let mut drafts: Vec<Draft> = Vec::new();
    let mut latest: HashMap<&Bucket, usize> = HashMap::default();
    for entry in entries {
        for portion in &entry.portions {
            let piece = &entry.bytes[portion.bytes.clone()];
            let open = latest.get(&*portion.bucket).copied();
            let place = open.filter(|open| drafts[*open].can_take(portion)).unwrap_or_else(|| {
                let sequence = index.next_sequence + drafts.len() as u64;
                let known = open.map(|open| drafts[open].key.bucket);
                let key = ChunkKey {
                    bucket: known.or(index.ids.get(&portion.bucket).copied()).unwrap_or(sequence),
                    sequence,
                    layout: portion.layout.id,
                    spooled_at: now,
                    oldest_event: portion.oldest_event,
                    ..ChunkKey::default()
                };
                latest.insert(&portion.bucket, drafts.len());
                drafts.push(Draft { key, first: portion, pieces: Vec::new() });
                drafts.len() - 1
            });
            let Draft { key, pieces, .. } = &mut drafts[place];
            key.records += portion.records;
            key.bytes += portion.full_bytes;
            key.oldest_event = key.oldest_event.min(portion.oldest_event);
            pieces.push(piece);
        }
    }
    drafts
}
