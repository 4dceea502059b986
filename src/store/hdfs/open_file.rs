//! A file that is open on HDFS: its deadlines, its syncs and the memory that it holds.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::HdfsError;
use hdfs_native::file::FileWriter;
use smol::channel::{Receiver, Sender};

use super::cluster::Session;
use super::fault::Fault;

pub const CHUNK_BYTES: usize = 512 << 10;
/// hdfs-native would queue over 12 MiB for a slow DataNode.
const CHUNKS_MAX: usize = 6;
/// hdfs-native repairs a broken pipeline only inside a call, so we do not wait longer outside one.
const IDLE_WAIT: Duration = Duration::from_secs(1);

/// The buffers of one upload. hdfs-native holds each until the DataNodes have acknowledged it.
pub struct Chunks {
    home: Sender<Vec<u8>>,
    returned: Receiver<Vec<u8>>,
    /// Counts the one that is being filled.
    made: usize,
}

struct Lent {
    bytes: Vec<u8>,
    home: Sender<Vec<u8>>,
}

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let mut bytes = std::mem::take(&mut self.bytes);
        bytes.clear();
        let _ = self.home.try_send(bytes);
    }
}

impl Chunks {
    pub fn new() -> Self {
        let (home, returned) = smol::channel::unbounded();
        Self { home, returned, made: 1 }
    }

    pub fn lend(&self, bytes: Vec<u8>) -> Bytes {
        Bytes::from_owner(Lent { bytes, home: self.home.clone() })
    }

    /// An empty buffer, as soon as the bound allows one.
    pub fn take(&mut self, file: &mut OpenFile) -> Result<Vec<u8>, Fault> {
        if self.returned.is_empty() && self.made < CHUNKS_MAX {
            self.made += 1;
            return Ok(Vec::with_capacity(CHUNK_BYTES));
        }
        if let Ok(Ok(buffer)) = file.session.reactor.run(IDLE_WAIT, self.returned.recv()) {
            return Ok(buffer);
        }
        file.sync(self)?;
        Ok(self.returned.try_recv().unwrap_or_default())
    }
}

pub struct OpenFile {
    writer: FileWriter,
    session: Arc<Session>,
    /// Known once there is more to write than one chunk, which no block is smaller than.
    pub block_bytes: Option<u64>,
    length: u64,
    synced_length: u64,
    /// Tasks are feeding DataNodes, and would go on for ever if the writer were dropped.
    has_pipeline: bool,
}

impl OpenFile {
    pub fn new(writer: FileWriter, session: Arc<Session>) -> Self {
        Self {
            writer,
            session,
            block_bytes: None,
            length: 0,
            synced_length: 0,
            has_pipeline: false,
        }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Sets a pipeline up, and waits at most `patience` for all its DataNodes to sync `head`.
    /// A dead node need not give an error: hdfs-native ignores a refused set-up, then deadlocks.
    pub fn begin(&mut self, mut head: Bytes, patience: Duration) -> Result<(), Fault> {
        let length = head.len() as u64;
        let proof = async {
            self.writer.write_bytes(head.split_to(1)).await?;
            self.has_pipeline = true;
            self.writer.write_bytes(head).await?;
            sync(&mut self.writer).await
        };
        let outcome = Fault::flatten(self.session.reactor.run(patience, proof));
        // The fault may be the NameNode's, or lie in the session's cached data encryption key.
        if outcome.as_ref().is_err_and(Fault::ends_session) {
            self.session.retire();
        }
        outcome?;
        (self.length, self.synced_length) = (length, length);
        Ok(())
    }

    pub fn write(&mut self, mut bytes: Bytes, chunks: &Chunks) -> Result<(), Fault> {
        while !bytes.is_empty() {
            let room = self.block_bytes.map_or(u64::MAX, |block| block - self.length % block);
            // A sync covers the current block only, so each gets one before the next begins.
            if Some(room) == self.block_bytes {
                self.sync(chunks)?;
            }
            let piece = bytes.split_to(room.min(bytes.len() as u64) as usize);
            self.length += piece.len() as u64;
            self.watch(chunks, async |writer| writer.write_bytes(piece).await)?;
        }
        Ok(())
    }

    fn sync(&mut self, chunks: &Chunks) -> Result<(), Fault> {
        if self.synced_length < self.length {
            self.watch(chunks, sync)?;
            self.synced_length = self.length;
        }
        Ok(())
    }

    /// hdfs-native's `close` leaves the bytes in the DataNodes' page caches, hence the sync.
    pub fn close(&mut self, chunks: &Chunks) -> Result<(), Fault> {
        self.sync(chunks)?;
        self.watch(chunks, async |writer| writer.close().await)?;
        self.has_pipeline = false;
        Ok(())
    }

    /// A frozen DataNode would hang a call for ever. Acknowledged chunks count as progress.
    fn watch<T>(
        &mut self,
        chunks: &Chunks,
        call: impl AsyncFnOnce(&mut FileWriter) -> Result<T, HdfsError>,
    ) -> Result<T, Fault> {
        let Session { reactor, patience, .. } = &*self.session;
        let acknowledged = || chunks.returned.len();
        Fault::flatten(reactor.run_watching(2 * *patience, acknowledged, call(&mut self.writer)))
    }
}

async fn sync(writer: &mut FileWriter) -> Result<(), HdfsError> {
    match writer.hsync().await {
        // HDFS has no sync for these; their parity stands in for it.
        Err(HdfsError::OperationFailed(text)) if text.contains("erasure-coded") => Ok(()),
        outcome => outcome,
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if self.has_pipeline {
            self.session.retire();
        }
    }
}
