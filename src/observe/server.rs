//! The accept loop that the control socket and the metrics listener share.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use smol::channel::{Sender, bounded};
use smol::future::FutureExt;
use smol::lock::Semaphore;
use smol::stream::{Stream, StreamExt};
use smol::{Task, Timer};

/// More wait in the kernel's queue, so that clients cannot use up our descriptors.
const CONNECTIONS_MAX: usize = 32;
/// For a client to send its request, and again to take its reply.
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);

/// Dropping it closes the listener, and waits a few seconds for the replies that are under way.
pub struct Server {
    stop: Sender<()>,
    task: Task<()>,
}

impl Server {
    pub(super) fn spawn<Connection, Served>(
        incoming: impl Stream<Item = io::Result<Connection>> + Send + 'static,
        serve: impl Fn(Connection) -> Served + Send + 'static,
    ) -> Self
    where
        Connection: Send + 'static,
        Served: Future<Output = io::Result<()>> + Send + 'static,
    {
        let (stop, stopped) = bounded(1);
        let slots = Arc::new(Semaphore::new(CONNECTIONS_MAX));
        let accepting = accept(incoming, serve, Arc::clone(&slots));
        let task = smol::spawn(async move {
            async { stopped.recv().await.unwrap_or(()) }.or(accepting).await;
            let all_replied = async {
                for _ in 0..CONNECTIONS_MAX {
                    slots.acquire().await.forget();
                }
                Ok(())
            };
            let _ = impatiently(all_replied).await;
        });
        Self { stop, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.close();
        smol::block_on(&mut self.task);
    }
}

async fn accept<Connection, Served>(
    incoming: impl Stream<Item = io::Result<Connection>>,
    serve: impl Fn(Connection) -> Served,
    slots: Arc<Semaphore>,
) where
    Served: Future<Output = io::Result<()>> + Send + 'static,
{
    let mut incoming = std::pin::pin!(incoming);
    loop {
        let slot = slots.acquire_arc().await;
        let Some(served) = incoming.next().await.and_then(Result::ok).map(&serve) else {
            // Out of descriptors, most likely. Trying again at once would spin.
            Timer::after(Duration::from_millis(250)).await;
            continue;
        };
        smol::spawn(async move {
            if let Err(error) = served.await {
                log::debug!("answering a client: {error}");
            }
            drop(slot);
        })
        .detach();
    }
}

/// Gives up on a client that neither talks nor listens.
pub(super) async fn impatiently<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    work.or(async {
        Timer::after(CLIENT_PATIENCE).await;
        Err(io::ErrorKind::TimedOut.into())
    })
    .await
}
