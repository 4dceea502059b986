//! Runs the storage clients, which need tokio, from blocking code and under deadlines.

use std::fmt::{self, Display};
use std::io::{self, Read};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use bytes::Bytes;
use smol::Timer;
use smol::future::FutureExt;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::model::{Context, Result};

/// For name lookups and Kerberos calls. They end when idle.
const BLOCKING_THREADS_MAX: usize = 8;
/// How often progress is looked at within one patience.
const TICKS: u32 = 8;

/// A tokio runtime of one thread. Dropping it closes every socket that its tasks hold.
pub struct Reactor {
    handle: Handle,
    runtime: Option<Runtime>,
}

/// Why a call gave no result.
#[derive(Debug, PartialEq)]
pub enum Cut {
    Stalled(Duration),
    Panicked,
}

impl Reactor {
    pub fn start() -> Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(BLOCKING_THREADS_MAX)
            .thread_keep_alive(Duration::from_secs(1))
            .thread_name("store-io")
            .enable_all()
            .build()
            .context(|| "cannot start a network thread")?;
        Ok(Self { handle: runtime.handle().clone(), runtime: Some(runtime) })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Runs `call` on this thread, for at most `patience`.
    pub fn run<T>(&self, patience: Duration, call: impl Future<Output = T>) -> Result<T, Cut> {
        self.run_watching(patience, || 0, call)
    }

    /// Runs `call` until `progress` has stood still for a whole `patience`.
    pub fn run_watching<T>(
        &self,
        patience: Duration,
        progress: impl Fn() -> usize,
        call: impl Future<Output = T>,
    ) -> Result<T, Cut> {
        let stall = async {
            let (mut seen, mut idle_ticks) = (progress(), 0);
            while idle_ticks < TICKS {
                Timer::after(patience / TICKS).await;
                let latest = progress();
                idle_ticks = if latest == seen { idle_ticks + 1 } else { 0 };
                seen = latest;
            }
            Err(Cut::Stalled(patience))
        };
        // hdfs-native panics on some answers, such as two DataNodes failing at once.
        let call = async { AssertUnwindSafe(call).catch_unwind().await.map_err(|_| Cut::Panicked) };
        let _inside = self.handle.enter();
        smol::block_on(call.or(stall))
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup or a KDC that may never answer.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Display for Cut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stalled(patience) => write!(f, "no answer for {patience:.0?}"),
            Self::Panicked => f.write_str("the client library failed on its answer"),
        }
    }
}

/// Turns a source of chunks, which ends with an empty one, into a reader.
pub struct ChunkReader<F> {
    next_chunk: F,
    chunk: Bytes,
}

impl<F: FnMut() -> Result<Bytes> + Send + 'static> ChunkReader<F> {
    pub fn boxed(next_chunk: F) -> Box<dyn Read + Send> {
        Box::new(Self { next_chunk, chunk: Bytes::new() })
    }
}

impl<F: FnMut() -> Result<Bytes>> Read for ChunkReader<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.is_empty() {
            self.chunk = (self.next_chunk)()?;
        }
        let length = buffer.len().min(self.chunk.len());
        buffer[..length].copy_from_slice(&self.chunk.split_to(length));
        Ok(length)
    }
}
