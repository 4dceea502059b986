//! The spool's side of a commit: sealed parts, the ledger, and what is owed after publishing.

use std::ops::Bound;

use heed::RwTxn;
use serde::{Deserialize, Serialize};

use super::chunk::ChunkKey;
use super::{BucketId, BucketState, Spool, from_json, to_json};
use crate::model::{Encoding, HOUR, Micros, Result, Totals};

const LEDGER_KEPT: Micros = 30 * 24 * HOUR;
const LEDGER_PAGE_PARTS: usize = 1000;

/// A part, from its seal until it leaves the ledger. Stored by name: rename nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub bucket: BucketId,
    /// It holds the bucket's chunks up to this one.
    pub last_sequence: u64,
    /// The URL that `path` and `staging` are relative to.
    pub root: String,
    pub path: String,
    pub staging: String,
    pub encoding: Encoding,
    pub records: u64,
    /// What a reader counts: more than `records` where those span lines of text.
    pub rows: u64,
    pub length: u64,
    /// CRC-32 of the file, where it is known which attempt's bytes were published.
    pub checksum: Option<u32>,
    /// How many times it was uploaded again after its first seal.
    pub reuploads: u32,
    /// The time of the seal or, in the ledger, of the commit.
    pub at: Micros,
}

impl Part {
    /// Orders the ledger; `Spool::ledger` goes on after it.
    pub fn place(&self) -> (Micros, u64) {
        (self.at, self.last_sequence)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duty {
    /// Add the bucket to the table, as a partition.
    Register = 0,
    /// Write `_SUCCESS` once every host is past the bucket's time span.
    MarkSuccess = 1,
}

/// Something owed to a bucket that has a published part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowUp {
    pub duty: Duty,
    pub root: String,
    pub directory: String,
    pub span_end: Option<Micros>,
    pub oldest_event: Micros,
}

impl FollowUp {
    fn key(&self) -> Vec<u8> {
        let hash = xxhash_rust::xxh3::xxh3_128(&to_json(&(&self.root, &self.directory)));
        [&[self.duty as u8][..], &hash.to_be_bytes()].concat()
    }
}

impl Spool {
    pub fn sealed(&self, bucket: BucketId) -> Result<Option<Part>> {
        self.tables.sealed.get(&*self.env.read_txn()?, &bucket)?.map(from_json).transpose()
    }

    /// Fixes each part's chunks and its URL. Only after this may it become visible.
    pub fn seal(&self, parts: &[&Part]) -> Result<()> {
        if parts.is_empty() {
            return Ok(());
        }
        let mut index = self.index();
        self.write(|txn| {
            let put = |part: &&Part| self.tables.sealed.put(txn, &part.bucket, &to_json(part));
            Ok(parts.iter().try_for_each(put)?)
        })?;
        for part in parts {
            index.buckets.entry(part.bucket).and_modify(|state| state.sealed = true);
        }
        Ok(())
    }

    /// Frees these buckets' chunks for other parts. Any that were published after all are repeated.
    pub fn unseal(&self, buckets: &[BucketId]) -> Result<()> {
        self.change_buckets(
            buckets,
            |id| *id,
            |txn, id, _| {
                self.tables.sealed.delete(txn, id)?;
                Ok(Totals::default())
            },
        )
    }

    /// Trades each published part's chunks for its line in the ledger and the `duties` to its bucket.
    pub fn forget(&self, parts: &[Part], duties: &[Duty]) -> Result<()> {
        self.change_buckets(
            parts,
            |part| part.bucket,
            |txn, part, state| self.forget_one(txn, part, state, duties),
        )
    }

    fn forget_one(
        &self,
        txn: &mut RwTxn,
        part: &Part,
        state: &BucketState,
        duties: &[Duty],
    ) -> Result<Totals> {
        let start = ChunkKey::bound(part.bucket, 0);
        let end = ChunkKey::bound(part.bucket, part.last_sequence + 1);
        self.delete_chunks(txn, (Bound::Included(&start[..]), Bound::Excluded(&end[..])))?;
        self.tables.sealed.delete(txn, &part.bucket)?;

        let expired = ledger_key(((part.at - LEDGER_KEPT).max(0), 0));
        self.tables.ledger.delete_range(txn, &(Bound::Unbounded, Bound::Excluded(&expired[..])))?;
        self.tables.ledger.put(txn, &ledger_key(part.place()), &to_json(part))?;

        let totals = Totals { reuploads: part.reuploads.into(), ..Totals::default() };
        if state.bucket.rejects {
            return Ok(totals);
        }
        duties.iter().try_for_each(|duty| self.owe(txn, *duty, part, state))?;
        Ok(Totals { committed: part.records, parts: 1, part_bytes: part.length, ..totals })
    }

    /// LMDB reads a page of each value that it frees, so mapped pages are released along the way.
    fn delete_chunks(&self, txn: &mut RwTxn, range: (Bound<&[u8]>, Bound<&[u8]>)) -> Result<()> {
        let mut chunks = self.tables.chunks.range_mut(txn, &range)?;
        while let Some((_, value)) = chunks.next().transpose()? {
            self.disk.note_read(&value[..0]);
            // SAFETY: no reference to the entry is held.
            unsafe { chunks.del_current() }?;
        }
        Ok(())
    }

    fn owe(&self, txn: &mut RwTxn, duty: Duty, part: &Part, state: &BucketState) -> Result<()> {
        let mut owed = FollowUp {
            duty,
            root: part.root.clone(),
            directory: state.bucket.directory.clone(),
            span_end: state.bucket.span_end,
            oldest_event: state.oldest_event,
        };
        let key = owed.key();
        if let Some(earlier) = self.tables.follow_ups.get(txn, &key)? {
            owed.oldest_event = owed.oldest_event.min(from_json::<FollowUp>(earlier)?.oldest_event);
        }
        Ok(self.tables.follow_ups.put(txn, &key, &to_json(&owed))?)
    }

    /// Runs one transaction in which `change` removes something from each item's bucket, and says
    /// what to add to the totals. No two items have the same bucket.
    pub(super) fn change_buckets<T>(
        &self,
        items: &[T],
        bucket_of: impl Fn(&T) -> BucketId,
        change: impl Fn(&mut RwTxn, &T, &BucketState) -> Result<Totals>,
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let mut index = self.index();
        let (mut changed, mut totals) = (Vec::new(), index.totals);
        self.write(|txn| {
            for item in items {
                let id = bucket_of(item);
                let Some(before) = index.buckets.get(&id) else { continue };
                totals = totals.plus(change(txn, item, before)?);
                let after = BucketState::read((id, &before.bucket), &self.tables, txn, &self.disk)?;
                if after.is_none() {
                    self.tables.buckets.delete(txn, &id)?;
                    self.tables.sealed.delete(txn, &id)?;
                }
                changed.push((id, after));
            }
            self.tables.set_note(txn, "totals", &totals)
        })?;
        changed.into_iter().for_each(|(id, after)| index.replace(id, after));
        index.totals = totals;
        Ok(())
    }

    /// The next committed parts after a [`Part::place`], oldest first; none at the end.
    pub fn ledger(&self, after: Option<(Micros, u64)>) -> Result<Vec<Part>> {
        let txn = self.env.read_txn()?;
        let after = after.map(ledger_key);
        let start = after.as_ref().map_or(Bound::Unbounded, |key| Bound::Excluded(&key[..]));
        let entries = self.tables.ledger.range(&txn, &(start, Bound::Unbounded))?;
        let parts = entries.take(LEDGER_PAGE_PARTS).map(|entry| from_json(entry?.1)).collect();
        self.disk.release_pages();
        parts
    }

    pub fn last_commit_at(&self) -> Result<Option<Micros>> {
        let txn = self.env.read_txn()?;
        let last = self.tables.ledger.last(&txn)?;
        last.map(|(_, part)| Ok(from_json::<Part>(part)?.at)).transpose()
    }

    pub fn follow_ups(&self, duty: Duty) -> Result<Vec<FollowUp>> {
        let txn = self.env.read_txn()?;
        let entries = self.tables.follow_ups.prefix_iter(&txn, &[duty as u8])?;
        entries.map(|entry| from_json(entry?.1)).collect()
    }

    pub fn discharge(&self, done: &[FollowUp]) -> Result<()> {
        self.write(|txn| {
            done.iter().try_for_each(|owed| {
                Ok(self.tables.follow_ups.delete(txn, &owed.key()).map(drop)?)
            })
        })
    }
}

fn ledger_key((at, sequence): (Micros, u64)) -> [u8; 16] {
    (u128::from(at as u64) << 64 | u128::from(sequence)).to_be_bytes()
}
