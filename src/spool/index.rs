//! What each bucket holds, kept in memory and rebuilt from the chunks' keys at every start.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use heed::RoTxn;

use super::chunk::{ChunkKey, footprint};
use super::{Disk, Tables, from_json};
use crate::model::{Bucket, Micros, Result, Totals};

/// The sequence number of the bucket's first chunk, so never used twice.
pub type BucketId = u64;

#[derive(Clone, Debug)]
pub struct BucketState {
    pub id: BucketId,
    pub bucket: Arc<Bucket>,
    pub records: u64,
    /// Uncompressed.
    pub bytes: u64,
    pub first_sequence: u64,
    pub first_spooled_at: Micros,
    pub last_spooled_at: Micros,
    pub oldest_event: Micros,
    /// A part of it was sealed and may have been published.
    pub sealed: bool,
    footprint: u64,
}

impl BucketState {
    fn empty(first: &ChunkKey, bucket: Arc<Bucket>) -> Self {
        Self {
            id: first.bucket,
            bucket,
            records: 0,
            bytes: 0,
            first_sequence: first.sequence,
            first_spooled_at: first.spooled_at,
            last_spooled_at: first.spooled_at,
            oldest_event: first.oldest_event,
            sealed: false,
            footprint: 0,
        }
    }

    fn add(&mut self, key: &ChunkKey, value_bytes: usize) {
        self.records += u64::from(key.records);
        self.bytes += u64::from(key.bytes);
        self.last_spooled_at = key.spooled_at;
        self.oldest_event = self.oldest_event.min(key.oldest_event);
        self.footprint += footprint(value_bytes);
    }

    /// Sums up a bucket's chunks as `txn` sees them; `None` if it has none.
    pub(super) fn read(
        (id, bucket): (BucketId, &Arc<Bucket>),
        tables: &Tables,
        txn: &RoTxn,
        disk: &Disk,
    ) -> Result<Option<Self>> {
        let mut state = None;
        for chunk in tables.chunks_of(txn, id, 0..u64::MAX)? {
            let (key, value) = chunk?;
            state.get_or_insert_with(|| Self::empty(&key, bucket.clone())).add(&key, value.len());
            // A key lies near its value, which is not read.
            disk.note_read(&value[..0]);
        }
        let sealed = tables.sealed.get(txn, &id)?.is_some();
        Ok(state.map(|state| Self { sealed, ..state }))
    }
}

#[derive(Default)]
pub(super) struct Index {
    pub buckets: BTreeMap<BucketId, BucketState>,
    pub ids: HashMap<Arc<Bucket>, BucketId>,
    pub footprint: u64,
    pub totals: Totals,
    pub next_sequence: u64,
    /// The last append failed.
    pub out_of_disk: bool,
}

impl Index {
    pub fn load(tables: &Tables, txn: &RoTxn, disk: &Disk) -> Result<Self> {
        let mut index = Self {
            totals: tables.note(txn, "totals")?.unwrap_or_default(),
            next_sequence: tables.note(txn, "next_sequence")?.unwrap_or_default(),
            ..Self::default()
        };
        for stored in tables.buckets.iter(txn)? {
            let (id, bucket) = stored?;
            let state = BucketState::read((id, &from_json(bucket)?), tables, txn, disk)?;
            index.replace(id, state);
            disk.release_pages();
        }
        Ok(index)
    }

    pub fn add_chunk(&mut self, bucket: &Arc<Bucket>, key: &ChunkKey, value_bytes: usize) {
        let state = self.buckets.entry(key.bucket).or_insert_with(|| {
            self.ids.insert(bucket.clone(), key.bucket);
            BucketState::empty(key, bucket.clone())
        });
        state.add(key, value_bytes);
        self.footprint += footprint(value_bytes);
    }

    pub fn replace(&mut self, id: BucketId, state: Option<BucketState>) {
        if let Some(old) = self.buckets.remove(&id) {
            self.footprint -= old.footprint;
            self.ids.remove(&old.bucket);
        }
        if let Some(new) = state {
            self.footprint += new.footprint;
            self.ids.insert(new.bucket.clone(), id);
            self.buckets.insert(id, new);
        }
    }
}
