//! What the line formats share: the pool renders and deflates pieces, and the caller joins them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::mem;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{ArrowError, Schema, SchemaRef};

use super::compress::{self, Joiner, Piece};
use super::{Encoder, Gathered, Out, check_rows, undecodable};
use crate::model::{Compression, Deflated, Encoding, Error, Payload, Result, Task};

const PIECE_BYTES: usize = 512 << 10;
/// Rows grow as they become text.
const PIECE_ROWS_BYTES: usize = PIECE_BYTES / 2;
const PIECES_IN_FLIGHT_MAX: usize = 4;
/// Small enough that even a null's key and text, in every cell, make a piece of a few MiB at most.
const PIECE_CELLS: usize = 1 << 16;

/// Appends a line for each row.
#[derive(Clone)]
pub struct Renderer {
    pub schema: SchemaRef,
    pub render: fn(&Schema, &RecordBatch, &mut Vec<u8>),
}

/// Without a renderer, the encoder takes only finished lines.
pub fn open<'a>(
    encoding: &Encoding,
    renderer: Option<Renderer>,
    out: Out<'a>,
) -> Result<Box<dyn Encoder + 'a>> {
    Ok(Box::new(LineEncoder {
        joiner: Joiner::new(encoding, out)?,
        renderer,
        filling: Piece::default(),
        rows: Gathered::default(),
        cells: 0,
        in_flight: VecDeque::new(),
        input_bytes_joined: 0,
        ratio_guess: if encoding.compression == Compression::None { 1.0 } else { 0.25 },
    }))
}

pub fn count(encoding: &Encoding, file: File) -> Result<u64> {
    let text = compress::decompressed(encoding.compression, file).map_err(undecodable)?;
    let mut text = BufReader::with_capacity(1 << 17, text);
    let (mut lines, mut last_byte) = (0, b'\n');
    while let bytes @ &[.., last] = text.fill_buf().map_err(undecodable)? {
        lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
        last_byte = last;
        let length = bytes.len();
        text.consume(length);
    }
    if last_byte == b'\n' { Ok(lines) } else { Err(undecodable("it ends in the middle of a line")) }
}

/// Whether any value has a special byte. One vectorised pass spares most columns their escaping.
pub fn holds(text: &StringArray, special: impl Fn(u8) -> bool) -> bool {
    let offsets = text.value_offsets();
    let bytes = &text.value_data()[offsets[0] as usize..offsets[offsets.len() - 1] as usize];
    bytes.chunks(512).any(|chunk| chunk.iter().fold(false, |found, &byte| found | special(byte)))
}

fn without_dictionaries(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let plain = |column: &ArrayRef| match column.as_any_dictionary_opt() {
        Some(dictionary) => arrow_select::take::take(dictionary.values(), dictionary.keys(), None),
        None => Ok(column.clone()),
    };
    let columns = rows.columns().iter().map(plain).collect::<Result<_, _>>()?;
    RecordBatch::try_new(schema.clone(), columns)
}

struct LineEncoder<'a> {
    joiner: Joiner<'a>,
    renderer: Option<Renderer>,
    /// The next piece is this one's text, then `rows`.
    filling: Piece,
    rows: Gathered,
    cells: usize,
    /// Oldest first, each with the size of its input.
    in_flight: VecDeque<(usize, Task<Result<Piece>>)>,
    input_bytes_joined: usize,
    /// File bytes for each input byte, until a piece has shown better.
    ratio_guess: f64,
}

impl LineEncoder<'_> {
    fn write_lines(&mut self, mut lines: &[u8]) -> Result<()> {
        while !lines.is_empty() {
            if self.filling.text.len() == PIECE_BYTES || self.cells > 0 {
                self.dispatch()?;
            }
            let fits = lines.len().min(PIECE_BYTES - self.filling.text.len());
            self.filling.text.extend_from_slice(&lines[..fits]);
            lines = &lines[fits..];
        }
        Ok(())
    }

    fn write_deflated(&mut self, deflated: &Deflated) -> Result<()> {
        if self.joiner.deflate_level().is_none() {
            return self.write_lines(&compress::inflate(deflated)?);
        }
        if self.filling_bytes() > 0 {
            self.dispatch()?;
        }
        while self.join_oldest()?.is_some() {}
        self.input_bytes_joined += deflated.text_bytes as usize;
        let Deflated { blocks, text_bytes, text_crc, .. } = *deflated;
        Ok(self.joiner.append_blocks(blocks, text_bytes.into(), text_crc)?)
    }

    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        let Some(renderer) = &self.renderer else {
            return Err(Error::suspect("spooled rows cannot go into a text part"));
        };
        check_rows(rows, &renderer.schema)?;
        let rows = without_dictionaries(rows, &renderer.schema)
            .map_err(|error| Error::suspect(format!("spooled rows are malformed: {error}")))?;
        let width = rows.num_columns().max(1);
        let step = PIECE_CELLS.div_ceil(width);
        for start in (0..rows.num_rows()).step_by(step) {
            let length = step.min(rows.num_rows() - start);
            self.rows.push(rows.slice(start, length));
            self.cells += length * width;
            if self.rows.memory_bytes() >= PIECE_ROWS_BYTES || self.cells >= PIECE_CELLS {
                self.dispatch()?;
            }
        }
        Ok(())
    }

    fn filling_bytes(&self) -> usize {
        self.filling.text.len() + self.rows.values_bytes
    }

    /// The job that completes the piece being filled.
    fn take_job(&mut self) -> impl FnOnce() -> Result<Piece> + Send + use<> {
        let (mut piece, rows) = (mem::take(&mut self.filling), mem::take(&mut self.rows));
        let (renderer, level) = (self.renderer.clone(), self.joiner.deflate_level());
        self.cells = 0;
        move || {
            if let Some(Renderer { schema, render }) = renderer {
                rows.batches.into_iter().for_each(|rows| render(&schema, &rows, &mut piece.text));
            }
            level.map_or(Ok(()), |level| piece.deflate(level))?;
            Ok(piece)
        }
    }

    fn dispatch(&mut self) -> Result<()> {
        let input_bytes = self.filling_bytes();
        let task = Task::spawn(self.take_job());
        self.in_flight.push_back((input_bytes, task));
        // The first piece is awaited, so that the size estimate rests on a measured ratio.
        let allowed = if self.input_bytes_joined == 0 { 0 } else { PIECES_IN_FLIGHT_MAX };
        if self.in_flight.len() > allowed {
            self.filling = self.join_oldest()?.unwrap_or_default();
            self.filling.text.clear();
        }
        Ok(())
    }

    /// Gives the piece back, for its buffers.
    fn join_oldest(&mut self) -> Result<Option<Piece>> {
        let Some((input_bytes, task)) = self.in_flight.pop_front() else { return Ok(None) };
        let piece = task.wait()?;
        self.joiner.append(&piece)?;
        self.input_bytes_joined += input_bytes;
        Ok(Some(piece))
    }
}

impl Encoder for LineEncoder<'_> {
    fn write(&mut self, payload: Payload<'_>) -> Result<()> {
        match payload {
            Payload::Lines(lines) => self.write_lines(lines),
            Payload::Deflated(deflated) => self.write_deflated(&deflated),
            Payload::Rows(rows) => self.write_rows(&rows),
        }
    }

    fn size_estimate(&self) -> u64 {
        let ratio = match self.input_bytes_joined {
            0 => self.ratio_guess,
            joined => self.joiner.file_bytes as f64 / joined as f64,
        };
        let in_flight: usize = self.in_flight.iter().map(|(input_bytes, _)| input_bytes).sum();
        self.joiner.file_bytes + ((in_flight + self.filling_bytes()) as f64 * ratio) as u64
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        // The last piece is made right here, so a small part never waits for the pool.
        self.filling.is_last = true;
        let last = self.take_job()()?;
        while self.join_oldest()?.is_some() {}
        Ok(self.joiner.append(&last)?)
    }
}
