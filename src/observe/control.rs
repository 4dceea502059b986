//! The control socket in the state directory: one line of JSON in, one JSON reply out.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol::Async;
use smol::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use smol::lock::Semaphore;

use super::server::{Server, impatiently};
use crate::model::{Context, Error, Response, Result};

const SOCKET_NAME: &str = "control.sock";
const REQUEST_BYTES_MAX: u64 = 64 << 10;
/// Flushes pile up during an outage. Past this they are refused, so that `status` still gets in.
const COMMITS_AWAITED_MAX: usize = 16;
/// For the requests that wait for no commit.
const REPLY_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    /// These three name a pipeline, or mean all of them.
    Flush(Option<String>),
    Pause(Option<String>),
    Resume(Option<String>),
    Drain,
    /// A page of a pipeline's ledger, after the given place in it.
    Ledger(String, Option<(i64, u64)>),
}

impl Request {
    fn awaits_commits(&self) -> bool {
        matches!(self, Self::Flush(_) | Self::Drain)
    }
}

/// Runs on a thread of its own for each request, and may block for long.
pub type Handler = Arc<dyn Fn(Request) -> Result<Value> + Send + Sync>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Done(Value),
    Retry(Failure),
    FixConfig(Failure),
    SuspectData(Failure),
}

#[derive(Serialize, Deserialize)]
struct Failure {
    message: String,
    hint: Option<String>,
}

impl Reply {
    fn new(result: Result<Value>) -> Self {
        result.map_or_else(
            |Error { response, message, hint, .. }| match response {
                Response::Retry => Self::Retry(Failure { message, hint }),
                Response::FixConfig => Self::FixConfig(Failure { message, hint }),
                Response::SuspectData => Self::SuspectData(Failure { message, hint }),
            },
            Self::Done,
        )
    }

    fn into_result(self) -> Result<Value> {
        let (response, Failure { message, hint }) = match self {
            Self::Done(value) => return Ok(value),
            Self::Retry(failure) => (Response::Retry, failure),
            Self::FixConfig(failure) => (Response::FixConfig, failure),
            Self::SuspectData(failure) => (Response::SuspectData, failure),
        };
        Err(Error { response, message, hint, key: None })
    }
}

/// The caller holds the state directory's lock, so a socket that is already there is a dead one.
pub fn serve_control(state_dir: &Path, handler: Handler) -> Result<Server> {
    let listener = at_socket(state_dir, |path| {
        let _ = fs::remove_file(path);
        let listener = Async::<UnixListener>::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        // A socket left by root's `drain` must not lock the owner's `status` out.
        let _ = lchown(path, Some(state_dir.metadata()?.uid()), None);
        Ok(listener)
    })
    .context(|| format!("listening on {}", state_dir.join(SOCKET_NAME).display()))?;
    let incoming = smol::stream::unfold(listener, |listener| async {
        Some((listener.accept().await, listener))
    });
    let waiters = Arc::new(Semaphore::new(COMMITS_AWAITED_MAX));
    Ok(Server::spawn(incoming, move |(stream, _)| {
        answer(stream, Arc::clone(&handler), Arc::clone(&waiters))
    }))
}

async fn answer(
    mut stream: Async<UnixStream>,
    handler: Handler,
    waiters: Arc<Semaphore>,
) -> io::Result<()> {
    let mut line = Vec::new();
    let mut reader = BufReader::new((&stream).take(REQUEST_BYTES_MAX));
    impatiently(reader.read_until(b'\n', &mut line)).await?;
    let reply = smol::unblock(move || {
        let result = decode(&line).and_then(|request: Request| {
            let admit = || waiters.try_acquire().ok_or_else(too_many_waiters);
            let _place = request.awaits_commits().then(admit).transpose()?;
            handler(request)
        });
        serde_json::to_vec(&Reply::new(result))
    });
    impatiently(stream.write_all(&reply.await?)).await
}

fn too_many_waiters() -> Error {
    Error::retry(format!("{COMMITS_AWAITED_MAX} earlier flushes are still waiting"))
        .hint("`logferry status` says what holds them up")
}

/// `None` when no service is listening.
pub fn ask(state_dir: &Path, request: &Request) -> Result<Option<Value>> {
    let reply = match at_socket(state_dir, |path| UnixStream::connect(path)) {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        connection => connection.and_then(|stream| exchange(stream, request)),
    };
    let reply = reply
        .map_err(explain)
        .context(|| format!("asking the service at {}", state_dir.join(SOCKET_NAME).display()))?;
    decode::<Reply>(&reply)?.into_result().map(Some)
}

fn exchange(mut stream: UnixStream, request: &Request) -> io::Result<Vec<u8>> {
    stream.set_read_timeout((!request.awaits_commits()).then_some(REPLY_PATIENCE))?;
    stream.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
    let mut reply = Vec::new();
    match stream.read_to_end(&mut reply)? {
        0 => Err(ErrorKind::ConnectionReset.into()),
        _ => Ok(reply),
    }
}

fn explain(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied => {
            Error::retry(error.to_string()).hint("run this with sudo, or as the service's user")
        }
        ErrorKind::WouldBlock => Error::retry(format!("no answer in {REPLY_PATIENCE:?}"))
            .hint("it may be suspended, or stuck on its disk"),
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            Error::retry("it stopped before it answered").hint("its log says why")
        }
        _ => error.into(),
    }
}

fn decode<T: for<'a> Deserialize<'a>>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        Error::retry(format!("the service and this command do not understand each other: {error}"))
            .hint("after an upgrade, restart the service")
    })
}

/// A socket's address holds about 100 bytes, so a longer path goes through a descriptor.
fn at_socket<T>(state_dir: &Path, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = state_dir.join(SOCKET_NAME);
    if SocketAddr::from_pathname(&path).is_ok() {
        return action(&path);
    }
    let directory = File::open(state_dir)?;
    action(Path::new(&format!("/proc/self/fd/{}/{SOCKET_NAME}", directory.as_raw_fd())))
}

#[cfg(test)]
mod tests {
    use std::thread;

    use serde_json::json;
    use smol::channel::unbounded;

    use super::*;

    fn echo() -> Handler {
        Arc::new(|request| match request {
            Request::Drain => Err(Error::config("no").hint("try this")),
            request => Ok(json!(request)),
        })
    }

    #[test]
    fn replies_and_errors_cross_a_private_socket_at_a_long_path() {
        let scratch = tempfile::tempdir().unwrap();
        let state = scratch.path().join("long".repeat(50));
        assert!(ask(&state, &Request::Status).unwrap().is_none());
        fs::create_dir(&state).unwrap();
        for _over_a_dead_socket in 0..2 {
            let server = serve_control(&state, echo()).unwrap();
            let mode = fs::metadata(state.join(SOCKET_NAME)).unwrap().permissions().mode();
            assert_eq!(mode & 0o777, 0o600);
            let reply = ask(&state, &Request::Pause(Some("a\nb".into()))).unwrap();
            assert_eq!(reply, Some(json!({"pause": "a\nb"})));
            let error = ask(&state, &Request::Drain).unwrap_err();
            assert_eq!(
                (error.response, &*error.to_string()),
                (Response::FixConfig, "no; try this")
            );
            drop(server);
            assert!(ask(&state, &Request::Status).unwrap().is_none());
        }
    }

    #[test]
    fn an_unknown_request_is_told_to_restart_the_service() {
        let state = tempfile::tempdir().unwrap();
        let _server = serve_control(state.path(), echo()).unwrap();
        let mut stream = UnixStream::connect(state.path().join(SOCKET_NAME)).unwrap();
        stream.write_all(b"\"from_a_later_version\"\n").unwrap();
        assert!(io::read_to_string(stream).unwrap().contains("restart the service"));
    }

    #[test]
    fn stuck_flushes_leave_room_for_status_and_are_answered_after_a_stop() {
        let state = tempfile::tempdir().unwrap();
        let ((enter, entered), (release, released)) = (unbounded(), unbounded::<()>());
        let handler: Handler = Arc::new(move |request| {
            if request != Request::Status {
                enter.send_blocking(()).unwrap();
                released.recv_blocking().unwrap_err();
            }
            Ok(Value::Null)
        });
        let server = serve_control(state.path(), handler).unwrap();
        let flush = || ask(state.path(), &Request::Flush(None));
        thread::scope(|scope| {
            let flushes: Vec<_> = (0..COMMITS_AWAITED_MAX).map(|_| scope.spawn(flush)).collect();
            flushes.iter().for_each(|_| entered.recv_blocking().unwrap());
            let (refused, status) = (flush(), ask(state.path(), &Request::Status));
            drop((release, server));
            assert!(refused.unwrap_err().message.contains("still waiting"));
            assert_eq!(status.unwrap(), Some(Value::Null));
            assert!(flushes.into_iter().all(|flush| flush.join().unwrap().unwrap().is_some()));
        });
    }
}
