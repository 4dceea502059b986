//! Reads a gzip file by offset. It may have many members, and may still be growing.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use flate2::{Decompress, FlushDecompress, Status};

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
const WINDOW_BITS: u8 = 15;
const CHUNK_BYTES: usize = 64 << 10;

/// Whether a member can start with these bytes, however few they are.
pub fn may_start(bytes: &[u8]) -> bool {
    !bytes.is_empty() && MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())])
}

/// Why a gzip file ended where it should not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    EndsEarly,
    Damaged,
}

/// Going forward is cheap. Going back, past what was put back, starts again from the top.
#[derive(Default)]
pub struct Inflater {
    member: Option<Decompress>,
    damaged: bool,
    junk_follows: bool,
    input: Vec<u8>,
    input_used: usize,
    /// In the file, of the end of `input`.
    input_end: u64,
    /// In the content, of the next byte to be inflated.
    position: u64,
    /// The content just before `position`.
    kept: Vec<u8>,
}

impl Inflater {
    /// Appends the content at `offset` to `buffer`, using the file's first `size` bytes.
    pub fn read(
        &mut self,
        (file, size): (&File, u64),
        offset: u64,
        length: usize,
        buffer: &mut Vec<u8>,
    ) -> io::Result<()> {
        if offset < self.position - self.kept.len() as u64 {
            *self = Self::default();
        }
        let end = buffer.len() + length;
        if offset < self.position {
            let kept = &self.kept[self.kept.len() - (self.position - offset) as usize..];
            buffer.extend_from_slice(&kept[..length.min(kept.len())]);
        } else if !self.skip_to((file, size), offset)? {
            return Ok(());
        }
        let filled = buffer.len();
        buffer.resize(end, 0);
        let inflated = self.inflate((file, size), &mut buffer[filled..])?;
        buffer.truncate(filled + inflated);
        Ok(())
    }

    /// Whether the content reaches `offset`.
    pub fn skip_to(&mut self, source: (&File, u64), offset: u64) -> io::Result<bool> {
        let mut scratch = Vec::new();
        while self.position < offset {
            scratch.resize((offset - self.position).min(CHUNK_BYTES as u64) as usize, 0);
            if self.inflate(source, &mut scratch)? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Keeps `bytes`, which were just read at `offset`, for the next read.
    pub fn put_back(&mut self, offset: u64, bytes: &[u8]) {
        if offset + bytes.len() as u64 == self.position {
            self.kept = bytes.to_vec();
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn file_bytes_used(&self) -> u64 {
        self.input_end - (self.input.len() - self.input_used) as u64
    }

    /// Meaningful once a read came up short.
    pub fn flaw(&self) -> Option<Flaw> {
        if self.damaged {
            Some(Flaw::Damaged)
        } else {
            self.member.as_ref().map(|_| Flaw::EndsEarly)
        }
    }

    /// Whether the last member is followed by something else. As for gzip, that is the end.
    pub fn junk_follows(&self) -> bool {
        self.junk_follows
    }

    fn inflate(&mut self, source: (&File, u64), output: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < output.len() && !self.damaged && !self.junk_follows {
            if self.input_used == self.input.len() {
                self.refill(source)?;
            }
            let input = &self.input[self.input_used..];
            let member = match (&mut self.member, input.first()) {
                (Some(member), _) => member,
                (None, None) => break,
                // Tapes and some tools pad an archive with NULs.
                (None, Some(0)) => {
                    self.input_used += input.iter().take_while(|&&byte| byte == 0).count();
                    continue;
                }
                (None, Some(_)) if !may_start(input) => {
                    self.junk_follows = true;
                    break;
                }
                (none, Some(_)) => none.insert(Decompress::new_gzip(WINDOW_BITS)),
            };
            let before = (member.total_in(), member.total_out());
            let status = member.decompress(input, &mut output[filled..], FlushDecompress::None);
            let (used, made) = (member.total_in() - before.0, member.total_out() - before.1);
            self.input_used += used as usize;
            self.position += made;
            filled += made as usize;
            if made > 0 {
                self.kept = Vec::new();
            }
            match status {
                Ok(Status::StreamEnd) => self.member = None,
                Ok(_) if used + made == 0 => break,
                Ok(_) => {}
                Err(_) => self.damaged = true,
            }
        }
        Ok(filled)
    }

    fn refill(&mut self, (file, size): (&File, u64)) -> io::Result<()> {
        // A look at the head needs little, so the reads start small.
        let chunk = self.input_end.clamp(4096, CHUNK_BYTES as u64);
        self.input.resize(size.saturating_sub(self.input_end).min(chunk) as usize, 0);
        self.input_used = 0;
        let read = file.read_at(&mut self.input, self.input_end);
        self.input.truncate(*read.as_ref().unwrap_or(&0));
        self.input_end += read? as u64;
        Ok(())
    }
}
