//! Standard input, with its first bytes kept for inferring columns.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Head;
use super::stream::decompressed;
use crate::model::{BLOCK_BYTES, Context, Origin, Result, now};

/// A stream that has sent a line and then nothing for this long has shown what it will.
const QUIET: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };

pub struct Input {
    file: File,
    read_ahead: Vec<u8>,
}

impl Input {
    pub fn standard() -> Result<Self> {
        let file =
            io::stdin().as_fd().try_clone_to_owned().context(|| "cannot read standard input")?;
        Ok(Self { file: file.into(), read_ahead: Vec::new() })
    }

    pub fn head(&mut self) -> Result<Head> {
        let complete = self.fill().context(|| "cannot read standard input")?;
        let mut bytes = Vec::new();
        // A gzipped stream is cut short here, so an error is expected.
        let _ = decompressed(&self.read_ahead[..])
            .and_then(|text| text.take(BLOCK_BYTES as u64).read_to_end(&mut bytes));
        let complete = complete && bytes.len() < BLOCK_BYTES;
        Ok(Head {
            origin: Origin { path: "-".to_owned(), captures: Vec::new() },
            bytes,
            complete,
            modified: now(),
        })
    }

    /// Once `closed` is set, it ends after what is already in the pipe.
    pub fn into_reader(self, closed: Arc<AtomicBool>) -> impl Read + Send + 'static {
        Cursor::new(self.read_ahead).chain(Closable {
            file: self.file,
            closed,
            grace_bytes: BLOCK_BYTES,
        })
    }

    /// True at the end of the stream.
    fn fill(&mut self) -> io::Result<bool> {
        let mut buffer = vec![0; 64 << 10];
        while self.read_ahead.len() < BLOCK_BYTES {
            let has_line = memchr::memchr(b'\n', &self.read_ahead).is_some();
            if has_line && stays_quiet(&self.file) {
                break;
            }
            match self.file.read(&mut buffer)? {
                0 => return Ok(true),
                count => self.read_ahead.extend_from_slice(&buffer[..count]),
            }
        }
        Ok(false)
    }
}

struct Closable {
    file: File,
    closed: Arc<AtomicBool>,
    grace_bytes: usize,
}

impl Read for Closable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (closed, quiet) = (self.closed.load(Ordering::Relaxed), stays_quiet(&self.file));
            if closed && (quiet || self.grace_bytes == 0) {
                return Ok(0);
            }
            if !quiet {
                let count = self.file.read(buffer)?;
                self.grace_bytes = self.grace_bytes.saturating_sub(if closed { count } else { 0 });
                return Ok(count);
            }
        }
    }
}

/// A signal that cuts the wait short counts as quiet too, since a read could then block.
fn stays_quiet(file: &File) -> bool {
    !poll(&mut [PollFd::new(file, PollFlags::IN)], Some(&QUIET)).is_ok_and(|ready| ready > 0)
}
