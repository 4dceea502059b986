//! The durable buffer of one pipeline: an LMDB environment.
//!
//! Two invariants carry the promise. A block's records and the cursor that covers them are
//! written in one transaction ([`Spool::append`]), and a chunk is deleted only in the transaction
//! that records its published part ([`Spool::forget`]). Every transaction is synced.
//! `docs/architecture.md` has the stored layout.

mod append;
mod chunk;
mod disk;
mod frame;
mod index;
mod mapping;
mod parts;
mod reader;
mod tables;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use heed::{Env, EnvOpenOptions, RwTxn, WithoutTls};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use append::{Entry, Portion};
pub use chunk::Layout;
pub use frame::FrameWriter;
pub use index::{BucketId, BucketState};
pub use mapping::Mapping;
pub use parts::{Duty, FollowUp, Part};
pub use reader::{Reader, Verification};

use crate::model::{Context, CursorKey, Error, Micros, Result, Totals, lock, sync_ancestor};
use disk::Disk;
use index::Index;
use tables::{Tables, from_json, to_json};

const FORMAT_VERSION: u32 = 1;
/// Address space beyond the quota, for the ledger, the cursors and pages not yet reusable.
const MAP_HEADROOM_BYTES: u64 = 4 << 30;

pub struct Spool {
    directory: PathBuf,
    quota: u64,
    id: String,
    env: Env<WithoutTls>,
    tables: Tables,
    disk: Disk,
    /// Held through every transaction that changes what it holds, so that the two never disagree.
    index: Mutex<Index>,
}

/// The spool at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub totals: Totals,
    /// What counts against the quota.
    pub bytes: u64,
    /// Rejects are not among them.
    pub records: u64,
    pub buckets: u64,
    pub oldest_spooled_at: Option<Micros>,
    pub oldest_event: Option<Micros>,
}

impl Spool {
    /// Opens or creates the spool. The caller holds the state directory's lock.
    pub fn open(directory: &Path, quota: u64) -> Result<Self> {
        Self::open_unexplained(directory, quota)
            .context(|| format!("cannot open the spool in {}", directory.display()))
    }

    fn open_unexplained(directory: &Path, quota: u64) -> Result<Self> {
        std::fs::create_dir_all(directory)?;
        let stored = directory.join("data.mdb").metadata().map_or(0, |file| file.len());
        let map_bytes = (stored.max(2 * quota) + MAP_HEADROOM_BYTES).next_multiple_of(1 << 20);
        let mut options = EnvOpenOptions::new().read_txn_without_tls();
        options.map_size(map_bytes as usize).max_dbs(Tables::NAMES.len() as u32);
        // SAFETY: the state directory's lock keeps other processes from changing the mapped file.
        let env = unsafe { options.open(directory) }?;

        let tables = Tables::open(&env)?;
        let mut txn = env.write_txn()?;
        let version = tables.note::<u32>(&txn, "version")?;
        match version {
            Some(FORMAT_VERSION) => {}
            Some(other) => {
                return Err(Error::config(format!("its format is version {other}"))
                    .hint("use the release of logferry that wrote it, or a later one"));
            }
            None => {
                tables.set_note(&mut txn, "version", &FORMAT_VERSION)?;
                tables.set_note(&mut txn, "id", &uuid::Uuid::new_v4().simple().to_string())?;
            }
        }
        txn.commit()?;
        if version.is_none() {
            // Were a new spool lost to a power cut, every file would be shipped again. Its own
            // directory, `pipelines`, the state directory and the two above that can all be new.
            std::path::absolute(directory)?.ancestors().take(5).try_for_each(sync_ancestor)?;
        }

        let txn = env.read_txn()?;
        let disk = Disk::new(&env, tables.notes.get(&txn, "version")?.unwrap_or_default())?;
        let id = tables.note(&txn, "id")?.ok_or_else(|| Error::suspect("it has lost its id"))?;
        let index = Mutex::new(Index::load(&tables, &txn, &disk)?);
        drop(txn);
        Ok(Self { directory: directory.to_owned(), quota, id, env, tables, disk, index })
    }

    pub fn exists_in(directory: &Path) -> bool {
        directory.join("data.mdb").exists()
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Random, and fixed when the spool was created.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn quota(&self) -> u64 {
        self.quota
    }

    pub fn is_full(&self) -> bool {
        self.index().footprint >= self.quota
    }

    /// Whether room should be made before any bucket is otherwise due.
    pub fn is_under_pressure(&self) -> bool {
        let index = self.index();
        index.footprint > self.quota / 2 || index.out_of_disk
    }

    pub fn usage(&self) -> Usage {
        let index = self.index();
        let all = || index.buckets.values();
        let of_records = || all().filter(|state| !state.bucket.rejects);
        Usage {
            totals: index.totals,
            bytes: index.footprint,
            records: of_records().map(|state| state.records).sum(),
            buckets: index.buckets.len() as u64,
            oldest_spooled_at: all().map(|state| state.first_spooled_at).min(),
            oldest_event: of_records().map(|state| state.oldest_event).min(),
        }
    }

    /// Every bucket that holds records, oldest first.
    pub fn buckets(&self) -> Vec<BucketState> {
        self.index().buckets.values().cloned().collect()
    }

    pub fn bucket(&self, id: BucketId) -> Option<BucketState> {
        self.index().buckets.get(&id).cloned()
    }

    /// Every chunk spooled so far has a lower sequence number.
    pub fn next_sequence(&self) -> u64 {
        self.index().next_sequence
    }

    pub fn holds_chunks_before(&self, sequence: u64) -> bool {
        self.index().buckets.values().any(|state| state.first_sequence < sequence)
    }

    pub fn cursors(&self) -> Result<Vec<(CursorKey, Vec<u8>)>> {
        let txn = self.env.read_txn()?;
        let cursors = self.tables.cursors.iter(&txn)?;
        cursors.map(|cursor| Ok(cursor.map(|(key, value)| (key, value.to_vec()))?)).collect()
    }

    /// The event time of the last record spooled from a file.
    pub fn last_time(&self, cursor: CursorKey) -> Result<Option<Micros>> {
        Ok(self.tables.last_times.get(&*self.env.read_txn()?, &cursor)?)
    }

    /// A small named value that the pipeline keeps with its records.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.tables.note(&*self.env.read_txn()?, name)
    }

    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(|txn| self.tables.set_note(txn, name, value))
    }

    /// For a note that can be large, and must not take the room that is kept for draining.
    pub fn set_note_if_room(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(|txn| {
            self.tables.set_note(txn, name, value)?;
            Ok(self.disk.reserve(self.tables.live_bytes(txn)?)?)
        })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        lock(&self.index)
    }

    fn write<T>(&self, change: impl FnOnce(&mut RwTxn) -> Result<T>) -> Result<T> {
        let attempt = || -> Result<T> {
            let mut txn = self.env.write_txn()?;
            let result = change(&mut txn)?;
            txn.commit()?;
            Ok(result)
        };
        let result = attempt();
        self.disk.release_pages();
        result.context(|| format!("cannot write the spool in {}", self.directory.display()))
    }
}
