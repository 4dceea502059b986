//! Reads one block of one file, and makes sure afterwards that it was still the same file.

use std::io;
use std::sync::Arc;

use super::content::Content;
use super::cursor::{Cursor, PRINT_BYTES, Print, Stamp};
use super::framing::{self, Cut, Sniffed, WINDOW_BYTES_MAX};
use super::gzip::Flaw;
use super::survey::Problem;
use crate::model::{BLOCK_BYTES, Ending, Framer};

const SNIFF_BYTES: usize = 64 << 10;

pub enum Reading {
    /// The buffer holds a block, and `before` is the print of the bytes that end with it.
    Block {
        cut: Cut,
        before: Print,
        last: bool,
    },
    /// NULs, up to this offset.
    Hole(u64),
    /// The last bytes are no whole record yet.
    Held,
    /// Only padding follows the cursor, if anything.
    Drained,
    Refused(Problem),
    Binary(Problem),
    Overwritten,
}

pub struct Reader<'a, F: Framer> {
    pub framer: &'a F,
    pub cursor: &'a Cursor,
    pub content: &'a mut Content,
    /// What the end of the file counts as, if nothing was written since the scan.
    pub ending: Ending,
}

impl<F: Framer> Reader<'_, F> {
    /// Fills in `dialect` first, if it is not known yet.
    pub fn read(
        &mut self,
        dialect: &mut Option<Arc<F::Dialect>>,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Reading> {
        // An archive can be checked only on the way to the cursor.
        let mut earlier = Vec::new();
        if self.content.is_gzip() {
            let Some(bytes) = self.content.bytes_before(self.cursor)? else {
                let short = self.content.bytes(self.cursor.offset, 1)?.is_empty();
                return Ok(self.flawed().filter(|_| short).unwrap_or(Reading::Overwritten));
            };
            earlier = bytes;
        }
        let sniffed = match dialect {
            Some(dialect) => Ok(dialect.clone()),
            None => self.sniff(buffer)?.map(Arc::new),
        };
        let mut reading = match &sniffed {
            Ok(dialect) => self.frame(dialect, buffer)?,
            Err(_) => Reading::Held,
        };
        let opening = self.content.again().opening_at(self.cursor.head.start)?;
        if !self.cursor.head.begins(&opening) {
            return Ok(Reading::Overwritten);
        }
        if !self.content.is_gzip() {
            let Some(bytes) = self.content.bytes_before(self.cursor)? else {
                return Ok(Reading::Overwritten);
            };
            earlier = bytes;
        }
        match sniffed {
            Ok(sniffed) => *dialect = Some(sniffed),
            Err(refusal) => return Ok(refusal),
        }
        self.finish(&mut reading, earlier, buffer);
        Ok(reading)
    }

    /// Cuts the buffer down to its block, and lets an archive keep what the next read needs.
    fn finish(&mut self, reading: &mut Reading, mut earlier: Vec<u8>, buffer: &mut Vec<u8>) {
        let length = match reading {
            Reading::Block { cut, .. } => cut.length,
            Reading::Held => 0,
            _ => return,
        };
        earlier.extend_from_slice(&buffer[length.saturating_sub(PRINT_BYTES)..length]);
        earlier.drain(..earlier.len().saturating_sub(PRINT_BYTES));
        if let Reading::Block { before, .. } = reading {
            *before = Print::of(&earlier);
        }
        if self.content.is_gzip() {
            let start = self.cursor.offset + length as u64 - earlier.len() as u64;
            earlier.extend_from_slice(&buffer[length..]);
            self.content.put_back(start, &earlier);
        }
        buffer.truncate(length);
    }

    fn sniff(&mut self, buffer: &mut Vec<u8>) -> io::Result<Result<F::Dialect, Reading>> {
        let mut content = self.content.again();
        let start = self.cursor.head.start;
        for length in [SNIFF_BYTES, BLOCK_BYTES] {
            buffer.clear();
            let ended = content.read(start, length, buffer)?;
            if buffer.is_empty() || self.cursor.head.is_empty() {
                return Ok(Err(flawed(content.flaw(), self.ending).unwrap_or(Reading::Drained)));
            }
            let ending = match ended {
                // A part of it was shipped, so these bytes were enough before.
                true if self.cursor.offset > start => Ending::Finished,
                true => self.ending_now()?,
                false => Ending::Open,
            };
            return Ok(match framing::sniff(self.framer, buffer, ending) {
                Ok(Sniffed::Dialect(dialect)) => Ok(dialect),
                Ok(Sniffed::NeedsMore) if ended => break,
                Ok(Sniffed::NeedsMore) => continue,
                Ok(Sniffed::Binary(cause)) => Err(Reading::Binary(Problem::harmless(cause))),
                Err(error) => Err(Reading::Refused(Problem::hiding(error))),
            });
        }
        Ok(Err(Reading::Held))
    }

    /// Reads on until the buffer holds a whole record, or the file ends.
    fn frame(&mut self, dialect: &F::Dialect, buffer: &mut Vec<u8>) -> io::Result<Reading> {
        let (framer, offset) = ((self.framer, dialect), self.cursor.offset);
        let wide = framing::is_wide(framer);
        buffer.clear();
        loop {
            let more = (buffer.len() / 4).max(BLOCK_BYTES).min(WINDOW_BYTES_MAX - buffer.len());
            let mut ended = self.content.read(offset + buffer.len() as u64, more, buffer)?;
            let mut ending = if ended { self.ending_now()? } else { Ending::Open };
            let mut bytes = &buffer[..];
            if let Some(hole) = framing::hole_in(bytes, wide, ended) {
                let data = match bytes[hole..].iter().position(|&byte| byte != 0) {
                    Some(at) => Some(offset + (hole + at) as u64),
                    // Looking ahead would cost an archive its place.
                    None if hole > 0 && self.content.is_gzip() => Some(u64::MAX),
                    None => self.content.data_from(offset + bytes.len() as u64)?,
                };
                (ended, ending) = match data {
                    Some(data) if hole == 0 => {
                        self.content.put_back(offset, bytes);
                        return Ok(Reading::Hole(if wide { data & !1 } else { data }));
                    }
                    Some(_) => (false, Ending::Finished),
                    None => (true, self.ending_now()?),
                };
                bytes = &bytes[..hole];
            }
            if let Some(cut) = framing::cut(framer, bytes, ending, self.cursor.oversized) {
                let last = ended && cut.length == bytes.len() && self.content.flaw().is_none();
                return Ok(Reading::Block { cut, before: Print::default(), last });
            }
            if ended || buffer.len() == WINDOW_BYTES_MAX {
                let rest = if bytes.is_empty() { Reading::Drained } else { Reading::Held };
                return Ok(self.flawed().unwrap_or(rest));
            }
        }
    }

    fn ending_now(&self) -> io::Result<Ending> {
        let quiet = self.ending != Ending::Open
            && Stamp::of(&self.content.file.metadata()?).same_writes(&self.content.stamp);
        // A flawed archive may stop in the middle of a line, so it is never finished.
        Ok(match self.content.flaw() {
            Some(Flaw::Damaged) => Ending::Quiet,
            _ if !quiet => Ending::Open,
            Some(Flaw::EndsEarly) => Ending::Quiet,
            None => self.ending,
        })
    }

    fn flawed(&self) -> Option<Reading> {
        flawed(self.content.flaw(), self.ending)
    }
}

fn flawed(flaw: Option<Flaw>, ending: Ending) -> Option<Reading> {
    let text = match flaw? {
        Flaw::EndsEarly if ending == Ending::Open => return Some(Reading::Held),
        Flaw::EndsEarly => "its gzip data ends early; the rest is read if the file is completed",
        Flaw::Damaged => {
            "its gzip data is damaged; the records before the damage were read, so replace or remove it"
        }
    };
    Some(Reading::Refused(Problem::hiding(text)))
}
