//! A TCP stream with one deadline for a whole exchange, so that a trickle cannot prolong it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::settings::Server;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Socket {
    stream: TcpStream,
    timeout: Duration,
    deadline: Instant,
}

impl Socket {
    pub fn connect(server: &Server, timeout: Duration) -> io::Result<Self> {
        let mut failure = io::Error::other("the host has no address");
        for address in (server.host.trim_matches(['[', ']']), server.port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, timeout.min(CONNECT_TIMEOUT)) {
                Ok(stream) => {
                    stream.set_nodelay(true)?;
                    return Ok(Self { stream, timeout, deadline: Instant::now() + timeout });
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Sends a request and starts the clock for it and its reply.
    pub fn send(&mut self, request: &[u8]) -> io::Result<()> {
        self.deadline = Instant::now() + self.timeout;
        self.write_all(request)
    }

    fn in_time(
        &mut self,
        transfer: impl FnOnce(&mut TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let late = || io::Error::other(format!("no answer within {:?}", self.timeout));
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(late());
        }
        self.stream.set_read_timeout(Some(left))?;
        self.stream.set_write_timeout(Some(left))?;
        // This is also all that a server does when we disagree with it about SASL or TLS.
        let closed = "the server closed the connection (if it always does, \
                      compare hive.metastore.sasl.enabled here and there)";
        match transfer(&mut self.stream) {
            Ok(0) => Err(io::Error::other(closed)),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => {
                Err(io::Error::other(closed))
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(late()),
            other => other,
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
