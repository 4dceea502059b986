//! Standard input, which has no cursor: it cannot be read again.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use flate2::bufread::GzDecoder;
use smol::channel::{Receiver, Sender};

use super::framing::{self, QUIET, Sniffed, WINDOW_BYTES_MAX};
use super::gzip;
use crate::model::{self, BLOCK_BYTES, Block, Context, Ending, Error, Framer, Origin, Result};

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 16;
/// How long whole records wait for their block to fill.
const LINGER: Duration = Duration::from_millis(500);

/// Cuts `input`, plain or gzipped, into blocks. The channel closes at its end or after an error.
pub fn read_stream<F: Framer + 'static>(
    input: impl Read + Send + 'static,
    framer: Arc<F>,
) -> Receiver<Result<Block<F::Dialect>>> {
    let (blocks, receiver) = smol::channel::bounded(2);
    let (chunk_sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
    // A read cannot time out, so another thread watches the clock.
    thread::spawn(move || {
        if let Err(error) = pump(input, &chunk_sender) {
            let _ = chunk_sender.send(Err(error));
        }
    });
    thread::spawn(move || {
        let origin = Arc::new(Origin { path: "-".to_owned(), captures: Vec::new() });
        let mut stream = Stream {
            framer,
            blocks,
            origin,
            dialect: None,
            bytes: Vec::new(),
            offset: 0,
            in_piece: false,
        };
        if let Err(error) = stream.run(&chunks).context(|| "cannot read standard input") {
            let _ = stream.blocks.send_blocking(Err(error));
        }
    });
    receiver
}

pub(super) fn decompressed<'a>(mut input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    input.by_ref().take(gzip::MAGIC.len() as u64).read_to_end(&mut magic)?;
    let is_gzip = magic == gzip::MAGIC;
    let input = io::Cursor::new(magic).chain(input);
    if !is_gzip {
        return Ok(Box::new(input));
    }
    Ok(Box::new(Members(Some(GzDecoder::new(BufReader::with_capacity(CHUNK_BYTES, input))))))
}

/// Gzip members, end to end. Unlike flate2's own reader of them it allows padding and a tail of
/// other bytes, as we do in a file.
struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let input = member.get_mut();
            while input.fill_buf()?.first() == Some(&0) {
                input.consume(1);
            }
            let next = input.fill_buf()?;
            let goes_on = gzip::may_start(next);
            if !goes_on && !next.is_empty() {
                log::warn!("standard input has other bytes after its gzip data; they are left out");
            }
            self.0 =
                self.0.take().filter(|_| goes_on).map(|done| GzDecoder::new(done.into_inner()));
        }
        Ok(0)
    }
}

fn pump(input: impl Read, chunks: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let mut input = decompressed(input)?;
    let mut chunk = vec![0; CHUNK_BYTES];
    loop {
        match input.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Ok(length) if chunks.send(Ok(chunk[..length].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

struct Stream<F: Framer> {
    framer: Arc<F>,
    blocks: Sender<Result<Block<F::Dialect>>>,
    origin: Arc<Origin>,
    dialect: Option<Arc<F::Dialect>>,
    bytes: Vec<u8>,
    offset: u64,
    in_piece: bool,
}

impl<F: Framer> Stream<F> {
    fn run(&mut self, chunks: &mpsc::Receiver<io::Result<Vec<u8>>>) -> Result<()> {
        let (mut written_at, mut cut_at, mut full) = (Instant::now(), Instant::now(), BLOCK_BYTES);
        while !self.blocks.is_closed() {
            match chunks.recv_timeout(LINGER.saturating_sub(cut_at.elapsed())) {
                Ok(Ok(chunk)) => {
                    self.bytes.extend_from_slice(&chunk);
                    written_at = Instant::now();
                }
                Ok(Err(error)) => return self.send(Ending::Quiet).and(Err(error.into())),
                Err(RecvTimeoutError::Disconnected) => return self.send(Ending::Finished),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if self.bytes.len() + CHUNK_BYTES > full || cut_at.elapsed() >= LINGER {
                let quiet = written_at.elapsed() >= Duration::from_micros(QUIET as u64);
                self.send(if quiet { Ending::Quiet } else { Ending::Open })?;
                cut_at = Instant::now();
                let waiting = self.bytes.len() / BLOCK_BYTES * BLOCK_BYTES;
                full = (waiting + BLOCK_BYTES).min(WINDOW_BYTES_MAX);
            }
        }
        Ok(())
    }

    fn send(&mut self, ending: Ending) -> Result<()> {
        while !self.bytes.is_empty() {
            let dialect = match &self.dialect {
                Some(dialect) => dialect.clone(),
                None => match framing::sniff(&*self.framer, &self.bytes, ending) {
                    Ok(Sniffed::Dialect(dialect)) => self.dialect.insert(Arc::new(dialect)).clone(),
                    Ok(Sniffed::Binary(cause)) => return Err(Error::suspect(cause)),
                    // A program may pause between its banner and its first record.
                    Err(error) if ending != Ending::Quiet => return Err(error),
                    Ok(Sniffed::NeedsMore) | Err(_) => break,
                },
            };
            let framer = (&*self.framer, &*dialect);
            let Some(cut) = framing::cut(framer, &self.bytes, ending, self.in_piece) else { break };
            let bytes = if cut.piece {
                self.bytes.drain(..cut.length).collect()
            } else {
                let rest = self.bytes.split_off(cut.length);
                std::mem::replace(&mut self.bytes, rest)
            };
            let now = model::now();
            let block = Block {
                cursor: 0,
                origin: self.origin.clone(),
                dialect,
                offset: self.offset,
                bytes,
                oversized: cut.piece,
                modified: now,
                read_at: now,
            };
            self.offset += cut.length as u64;
            self.in_piece = cut.continues;
            if self.blocks.send_blocking(Ok(block)).is_err() {
                break;
            }
        }
        Ok(())
    }
}
