//! The LMDB databases of a spool. Small values are JSON, so that later releases can add fields.

use std::ops::{Bound, Range};

use heed::byteorder::BigEndian;
use heed::types::{Bytes, I64, Str, U64};
use heed::{CommitOrAbort, Database, Env, MdbError, RoTxn, RwTxn, WithoutTls};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::BucketId;
use super::chunk::ChunkKey;
use crate::model::{Error, Result};

type Number = U64<BigEndian>;

pub(super) struct Tables {
    /// The format version, the id, the totals and the pipeline's own notes.
    pub notes: Database<'static, Str, Bytes>,
    pub cursors: Database<'static, Number, Bytes>,
    pub last_times: Database<'static, Number, I64<BigEndian>>,
    pub layouts: Database<'static, Number, Bytes>,
    pub buckets: Database<'static, Number, Bytes>,
    pub chunks: Database<'static, Bytes, Bytes>,
    /// At most one part for each bucket.
    pub sealed: Database<'static, Number, Bytes>,
    /// Keyed by the time of the commit, then the part's last sequence number.
    pub ledger: Database<'static, Bytes, Bytes>,
    pub follow_ups: Database<'static, Bytes, Bytes>,
}

impl Tables {
    pub const NAMES: [&str; 9] = [
        "notes",
        "cursors",
        "last_times",
        "layouts",
        "buckets",
        "chunks",
        "sealed",
        "ledger",
        "follow_ups",
    ];

    /// Writes nothing if they all exist, so a spool opens on a full disk.
    pub fn open(env: &Env<WithoutTls>) -> Result<Self> {
        let opened = env.create_databases_and_commit(env.write_txn()?, |opener, txn| {
            let mut create = |name| opener.create_database::<Bytes, Bytes>(txn, Some(name));
            let [a, b, c, d, e, f, g, h, i] = Self::NAMES.map(&mut create);
            Ok::<_, heed::Error>(CommitOrAbort::<_, ()>::Commit([
                a?, b?, c?, d?, e?, f?, g?, h?, i?,
            ]))
        })?;
        let [notes, cursors, last_times, layouts, buckets, chunks, sealed, ledger, follow_ups] =
            opened.unwrap_commit();
        Ok(Self {
            notes: notes.remap_types(),
            cursors: cursors.remap_types(),
            last_times: last_times.remap_types(),
            layouts: layouts.remap_types(),
            buckets: buckets.remap_types(),
            chunks,
            sealed: sealed.remap_types(),
            ledger,
            follow_ups,
        })
    }

    /// A bucket's chunks that have these sequence numbers, oldest first.
    pub fn chunks_of<'t>(
        &self,
        txn: &'t RoTxn,
        bucket: BucketId,
        sequences: Range<u64>,
    ) -> Result<impl Iterator<Item = Result<(ChunkKey, &'t [u8])>> + use<'t>> {
        let [start, end] = [sequences.start, sequences.end].map(|at| ChunkKey::bound(bucket, at));
        let range = (Bound::Included(&start[..]), Bound::Excluded(&end[..]));
        Ok(self.chunks.range(txn, &range)?.map(|chunk| {
            let (key, value) = chunk?;
            Ok((ChunkKey::decode(key)?, value))
        }))
    }

    pub fn note<T: DeserializeOwned>(&self, txn: &RoTxn, name: &str) -> Result<Option<T>> {
        self.notes.get(txn, name)?.map(from_json).transpose()
    }

    pub fn set_note(&self, txn: &mut RwTxn, name: &str, value: &impl Serialize) -> Result<()> {
        Ok(self.notes.put(txn, name, &to_json(value))?)
    }

    /// The bytes of the pages in use, in the tables that can grow large.
    pub fn live_bytes(&self, txn: &RoTxn) -> Result<u64> {
        let stats = [
            self.chunks.stat(txn)?,
            self.cursors.stat(txn)?,
            self.buckets.stat(txn)?,
            self.ledger.stat(txn)?,
            self.follow_ups.stat(txn)?,
        ];
        // A note is rewritten whole, and LMDB keeps its last two versions.
        let notes = std::iter::repeat_n(self.notes.stat(txn)?, 3);
        let bytes = stats.into_iter().chain(notes).map(|of| {
            (of.branch_pages + of.leaf_pages + of.overflow_pages) as u64 * u64::from(of.page_size)
        });
        Ok(bytes.sum())
    }
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("stored types have string keys")
}

pub(super) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::suspect(format!("an entry of the spool is damaged: {error}")))
}

impl From<heed::Error> for Error {
    fn from(error: heed::Error) -> Self {
        use MdbError::{Corrupted, Invalid, PageNotFound, VersionMismatch};
        match error {
            heed::Error::Io(error) => error.into(),
            heed::Error::Mdb(Corrupted | Invalid | PageNotFound | VersionMismatch) => {
                Self::suspect(error.to_string())
                    .hint("check the disk; docs/guarantees.md says how to recover")
            }
            other => Self::retry(other.to_string()),
        }
    }
}
