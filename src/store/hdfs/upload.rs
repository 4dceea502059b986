//! Writes a staging file and renames it.
//!
//! The NameNode offers a dead DataNode for ten minutes, and hdfs-native cannot ask it not to. So
//! the first bytes are kept until a pipeline has taken them, and the file is begun again until one
//! does. When every pipeline includes the dead node, as on a cluster of three, the file is written
//! with two replicas, as Hadoop's own client would, and given its full replication once closed.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hdfs_native::WriteOptions;
use hdfs_native::client::FileStatus;

use super::Hdfs;
use super::fault::Fault;
use super::open_file::{CHUNK_BYTES, Chunks, OpenFile};
use crate::model::{Error, Result, lock};
use crate::store::{Published, Store, Upload};

/// Enough for most small files, and little enough to cross a slow link at once.
const HEAD_BYTES: usize = 64 << 10;
const REDUCED_REPLICATION: u32 = 2;
/// On a cluster with nodes to spare, one of these nearly always misses the dead one.
const FULL_ATTEMPTS: u32 = 3;
/// Past this many in a row an upload gets one try, since the NameNode counts each abandoned block
/// against its DataNodes' free space for up to 20 minutes.
const FAILURES_MAX: u32 = 16;
const SHORTAGE_MEMORY: Duration = Duration::from_secs(60);

/// What recent uploads learned about the DataNodes.
#[derive(Default)]
pub struct Pipelines {
    /// When full ones last kept failing, and the replication that they were for.
    shortage: Option<(Instant, u32)>,
    /// How long the last good one took to set up.
    setup_time: Duration,
    /// How many have failed since.
    failures: u32,
}

impl Pipelines {
    /// Short, since each try of a frozen node costs this much, but growing to suit a slow cluster.
    fn setup_patience(&self, patience: Duration) -> Duration {
        (2 * self.setup_time).clamp(patience / 10, patience) + patience / 40 * self.failures
    }

    fn replication_owed(&self) -> Option<u32> {
        let (since, replication) = self.shortage?;
        (since.elapsed() < SHORTAGE_MEMORY).then_some(replication)
    }
}

pub struct HdfsUpload {
    hdfs: Hdfs,
    staging: String,
    target: String,
    file: OpenFile,
    chunks: Chunks,
    filling: Vec<u8>,
    /// The replication to restore, when the file is written with less.
    replication_owed: Option<u32>,
}

fn create(hdfs: &Hdfs, path: &str, is_reduced: bool) -> Result<OpenFile> {
    // Never `overwrite`: a create that timed out could apply late, and empty a finished file.
    let replication = is_reduced.then_some(REDUCED_REPLICATION);
    let options = WriteOptions { replication, ..WriteOptions::default() };
    let (writer, session) =
        hdfs.cluster.call_in_session(async |client| client.create(path, &options).await)?;
    Ok(OpenFile::new(writer, session))
}

impl HdfsUpload {
    pub fn start(hdfs: &Hdfs, staging: &str, target: &str) -> Result<Self> {
        let replication_owed = lock(&hdfs.pipelines).replication_owed();
        Ok(Self {
            file: create(hdfs, staging, replication_owed.is_some())?,
            hdfs: hdfs.clone(),
            staging: staging.to_owned(),
            target: target.to_owned(),
            chunks: Chunks::new(),
            filling: Vec::new(),
            replication_owed,
        })
    }

    fn send(&mut self) -> Result<()> {
        let mut chunk = self.chunks.lend(std::mem::take(&mut self.filling));
        if self.file.length() == 0 {
            self.begin(&chunk.split_to(chunk.len().min(HEAD_BYTES)))?;
        } else if self.file.block_bytes.is_none() {
            self.file.block_bytes = self.staged()?.blocksize.filter(|&bytes| bytes > 0);
        }
        self.file.write(chunk, &self.chunks).map_err(|fault| self.explain(&fault))
    }

    fn begin(&mut self, head: &Bytes) -> Result<()> {
        let patience = self.hdfs.cluster.settings.patience;
        let give_up = Instant::now() + 3 * patience;
        loop {
            let setup_patience = lock(&self.hdfs.pipelines).setup_patience(patience);
            let started = Instant::now();
            let outcome = self.file.begin(head.clone(), setup_patience);
            let mut pipelines = lock(&self.hdfs.pipelines);
            let fault = match outcome {
                Ok(()) => {
                    (pipelines.setup_time, pipelines.failures) = (started.elapsed(), 0);
                    return Ok(());
                }
                Err(fault) if fault.ends_session() || fault.is_retriable() => fault,
                Err(fault) => return Err(self.explain(&fault)),
            };
            pipelines.failures = FAILURES_MAX.min(pipelines.failures + 1);
            let failures = pipelines.failures;
            drop(pipelines);
            if failures >= FULL_ATTEMPTS && self.replication_owed.is_none() {
                self.note_shortage()?;
            }
            if failures == FAILURES_MAX || Instant::now() > give_up {
                return Err(self.explain(&fault));
            }
            self.hdfs.remove(&self.staging)?;
            self.file = create(&self.hdfs, &self.staging, self.replication_owed.is_some())?;
        }
    }

    fn note_shortage(&mut self) -> Result<()> {
        self.replication_owed = self.staged()?.replication.filter(|&n| n > REDUCED_REPLICATION);
        let mut pipelines = lock(&self.hdfs.pipelines);
        if let (Some(wanted), None) = (self.replication_owed, pipelines.replication_owed()) {
            log::warn!(
                "DataNodes are failing: writing {REDUCED_REPLICATION} replicas for now, \
                 and leaving it to HDFS to make {wanted} of them"
            );
            pipelines.shortage = Some((Instant::now(), wanted));
        }
        Ok(())
    }

    pub fn close(&mut self) -> Result<FileStatus> {
        if !self.filling.is_empty() {
            self.send()?;
        }
        self.file.close(&self.chunks).map_err(|fault| self.explain(&fault))?;
        // `close` can succeed on a short file, and even an open file can be renamed.
        let (staged, sent) = (self.staged()?, self.file.length());
        if staged.length as u64 != sent {
            return Err(Error::retry(format!("HDFS kept {} bytes of {sent}", staged.length)));
        }
        if let Some(replication) = self.replication_owed {
            let path = &self.staging;
            self.hdfs
                .cluster
                .call(async |client| client.set_replication(path, replication).await)?;
        }
        Ok(staged)
    }

    fn staged(&self) -> Result<FileStatus> {
        self.hdfs.status(&self.staging)?.ok_or_else(|| self.vanished())
    }

    pub fn vanished(&self) -> Error {
        Error::retry(format!("the staging file {} has gone", self.staging))
    }

    fn explain(&self, fault: &Fault) -> Error {
        let error = self.hdfs.cluster.explain(fault);
        if !fault.is_transport() {
            return error;
        }
        Error::retry(format!("a DataNode or the NameNode failed in mid-write: {}", error.message))
            .hint("if it lasts, check that this host reaches every DataNode")
    }
}

impl Write for HdfsUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == CHUNK_BYTES {
            self.send()?;
            self.filling =
                self.chunks.take(&mut self.file).map_err(|fault| self.explain(&fault))?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.filling.len());
        self.filling.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for HdfsUpload {
    fn finish(&mut self) -> Result<()> {
        self.close().map(drop)
    }

    fn publish(self: Box<Self>) -> Result<Published> {
        if self.hdfs.rename(&self.staging, &self.target, false)? {
            return Ok(Published::Now);
        }
        // A rename that timed out, in this attempt or an earlier one, may have applied late.
        if self.hdfs.published_length(&self.target)?.is_none() {
            return Err(self.vanished());
        }
        // The part is safe whatever comes of this, and the next sweep is a second chance.
        let _ = self.hdfs.remove(&self.staging);
        Ok(Published::Already)
    }
}
