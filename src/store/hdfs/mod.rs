//! HDFS, on hdfs-native directly: opendal's rename deletes the target first.
//!
//! A small part costs seven NameNode calls: create, addBlock, fsync, complete, a stat, mkdirs and
//! rename. A large one adds a stat, a sync, and two calls for each further block.

mod cluster;
mod fault;
mod kerberos;
mod keytab;
mod open_file;
mod settings;
mod upload;

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use hdfs_native::client::{FileStatus, ListStatusIterator};
use hdfs_native::{Client, HdfsError};

use self::cluster::Cluster;
use self::fault::Fault;
use self::settings::Settings;
use self::upload::{HdfsUpload, Pipelines};
use super::reactor::ChunkReader;
use super::{Backend, Entry, Finding, Kind, Store, StoreOptions, Upload};
use crate::model::{Access, HOUR, Micros, Result, now};

pub const KIND: Kind = Kind {
    hadoop_scheme: "hdfs",
    schemes: &["hdfs"],
    options: &[
        "namenodes",
        "user",
        "hadoop_conf",
        "keytab",
        "principal",
        "ticket_cache",
        "properties",
    ],
    configure,
};

const READ_BYTES: usize = 1 << 20;
/// HDFS's own batch, so that each step of a listing is one call under its own deadline.
const LISTING_STEP: usize = 1000;
/// The umask is taken from this.
const DIRECTORY_MODE: u32 = 0o777;
/// Tells `setTimes` to leave a time alone.
const UNCHANGED: u64 = u64::MAX;

fn configure(authority: &str, options: &StoreOptions) -> Result<Arc<dyn Backend>> {
    let cluster = Arc::new(Cluster::new(Settings::resolve(authority, options)?));
    Ok(Arc::new(Hdfs { cluster, pipelines: Arc::default() }))
}

#[derive(Clone)]
struct Hdfs {
    cluster: Arc<Cluster>,
    pipelines: Arc<Mutex<Pipelines>>,
}

impl Hdfs {
    fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        self.cluster.call(async |client| if_present(client.get_file_info(path).await))
    }

    /// False if the target exists and is kept, or if the source is gone. The directory is made
    /// first, since a missing one gives the same error as a missing source.
    fn rename(&self, from: &str, to: &str, overwrite: bool) -> Result<bool> {
        let directory = to.rsplit_once('/').map(|(parent, _)| parent).filter(|p| !p.is_empty());
        if let Some(directory) = directory {
            self.cluster
                .call(async |client| client.mkdirs(directory, DIRECTORY_MODE, true).await)?;
        }
        self.cluster.call(async |client| match client.rename(from, to, overwrite).await {
            Ok(()) => Ok(true),
            Err(HdfsError::AlreadyExists(_) | HdfsError::FileNotFound(_)) => Ok(false),
            Err(error) => Err(error),
        })
    }
}

/// A stat can see a rename that is not yet in the journal, and that a failover would undo. Edits
/// are journalled in order, so one that changes nothing returns only when the rename is safe.
async fn await_journal(client: &Client, file: &FileStatus) -> Result<(), HdfsError> {
    match client.set_times(&file.path, file.modification_time, UNCHANGED).await {
        // Not a file of ours, so we are only looking.
        Err(HdfsError::PermissionDenied(_)) => Ok(()),
        // Entering safe mode syncs the journal.
        Err(HdfsError::RPCError(_, text)) if text.contains("in safe mode") => Ok(()),
        outcome => outcome,
    }
}

fn modified(status: &FileStatus) -> Micros {
    (status.modification_time as Micros).saturating_mul(1000)
}

fn if_present<T>(outcome: Result<T, HdfsError>) -> Result<Option<T>, HdfsError> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Store for Hdfs {
    fn upload(&self, staging: &str, target: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(HdfsUpload::start(self, staging, target)?))
    }

    fn published_length(&self, path: &str) -> Result<Option<u64>> {
        self.cluster.call(async |client| {
            let Some(file) = if_present(client.get_file_info(path).await)? else { return Ok(None) };
            if modified(&file) > now() - HOUR {
                await_journal(client, &file).await?;
            }
            Ok(Some(file.length as u64))
        })
    }

    fn read(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let cluster = Arc::clone(&self.cluster);
        let (file, session) = cluster.call_in_session(async |c| if_present(c.read(path).await))?;
        Ok(file.map(|mut file| {
            ChunkReader::boxed(move || {
                // Each replica but the last may take a whole patience to fail.
                let chunk = session.reactor.run(3 * session.patience, file.read_bytes(READ_BYTES));
                Fault::flatten(chunk).map_err(|fault| {
                    session.retire();
                    cluster.explain(&fault)
                })
            })
        }))
    }

    fn list(&self, directory: &str) -> Result<Vec<Entry>> {
        let step = async |listing: &ListStatusIterator| {
            let mut files = Vec::new();
            while files.len() < LISTING_STEP
                && let Some(file) = listing.next().await
            {
                files.extend(if_present(file)?);
            }
            Ok(files)
        };
        let ((listing, mut files), session) = self.cluster.call_in_session(async |client| {
            let listing = client.list_status_iter(directory, false);
            let files = step(&listing).await?;
            Ok((listing, files))
        })?;
        let mut entries = Vec::new();
        while !files.is_empty() {
            entries.extend(files.iter().map(|file| Entry {
                name: file.path.rsplit('/').next().unwrap_or_default().to_owned(),
                is_directory: file.isdir,
                modified: modified(file),
            }));
            // Not `Session::call`: after an error the iterator ends as if it were complete.
            let next = Fault::flatten(session.reactor.run(session.patience, step(&listing)));
            files = next.map_err(|fault| self.cluster.explain(&fault))?;
        }
        Ok(entries)
    }

    fn replace(&self, staging: &str, path: &str, bytes: &[u8]) -> Result<Micros> {
        let mut upload = HdfsUpload::start(self, staging, path)?;
        upload.write_all(bytes)?;
        let written = upload.close()?;
        if !self.rename(staging, path, true)? {
            return Err(upload.vanished());
        }
        Ok(modified(&written))
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.cluster.call(async |client| client.delete(path, false).await).map(drop)
    }
}

impl Backend for Hdfs {
    fn probe(&self, _root: &str) -> Vec<Finding> {
        self.cluster.probe().unwrap_or_else(|error| vec![("login".to_owned(), Err(error))])
    }

    fn access(&self) -> Result<Access> {
        Ok(self.cluster.settings.access.clone())
    }
}
