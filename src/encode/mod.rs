//! Turns spooled payloads into the bytes of one part.
//!
//! The work runs on the thread pool while the caller fetches the next payload; only the caller
//! writes to `out`. Memory does not grow with the part. The same payloads give the same bytes,
//! except that a Parquet part has smaller row groups when the scratch directory cannot be written.
//!
//! A new format is one file that defines a [`Definition`], and one line in [`definition`].

mod compress;
mod jsonl;
mod lines;
mod parquet;
mod text;
mod tsv;

use std::fs::File;
use std::io::Write;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;

pub use compress::deflate_ahead;

use crate::model::{Compression, Encoding, Error, Format, Payload, Result, Schema};

pub trait Encoder {
    fn write(&mut self, payload: Payload<'_>) -> Result<()>;

    /// The size of the file, were it finished now.
    fn size_estimate(&self) -> u64;

    fn finish(self: Box<Self>) -> Result<()>;
}

type Out<'a> = &'a mut (dyn Write + Send);
type Open = for<'a> fn(&Encoding, &Schema, &Path, Out<'a>) -> Result<Box<dyn Encoder + 'a>>;

struct Definition {
    extension: &'static str,
    /// Whether the format compresses its own pages, rather than being compressed as a whole.
    compresses_inside: bool,
    open: Open,
    count_rows: fn(&Encoding, File) -> Result<u64>,
}

fn definition(format: Format) -> Definition {
    match format {
        Format::Text => text::DEFINITION,
        Format::Jsonl => jsonl::DEFINITION,
        Format::Tsv => tsv::DEFINITION,
        Format::Parquet => parquet::DEFINITION,
    }
}

pub fn check(encoding: &Encoding) -> Result<()> {
    if encoding.compression == Compression::Snappy && !definition(encoding.format).compresses_inside
    {
        return Err(Error::config("snappy compresses only Parquet")
            .hint("choose gzip, zstd or none, or the format parquet")
            .key("compression"));
    }
    compress::level(encoding).map(drop)
}

/// The end of a part's name, from which Hadoop's readers choose their codec.
pub fn extension(encoding: &Encoding) -> String {
    let Definition { extension, compresses_inside, .. } = definition(encoding.format);
    let codec = match encoding.compression {
        Compression::None => "",
        Compression::Gzip => ".gz",
        Compression::Snappy => ".snappy",
        Compression::Zstd if compresses_inside => ".zstd",
        Compression::Zstd => ".zst",
    };
    if compresses_inside { [codec, extension] } else { [extension, codec] }.concat()
}

/// Starts a part. Call it, and the encoder, from a thread outside the pool.
pub fn encoder<'a>(
    encoding: &Encoding,
    schema: &Schema,
    scratch: &Path,
    out: &'a mut (dyn Write + Send),
) -> Result<Box<dyn Encoder + 'a>> {
    check(encoding)?;
    (definition(encoding.format).open)(encoding, schema, scratch, out)
}

/// Decodes a whole part and counts its rows, or its lines in a line format.
pub fn count_rows(encoding: &Encoding, file: File) -> Result<u64> {
    (definition(encoding.format).count_rows)(encoding, file)
}

fn undecodable(cause: impl std::fmt::Display) -> Error {
    Error::suspect(format!("the part cannot be decoded: {cause}"))
}

/// Guards the encoders, which take each column's type on trust.
fn check_rows(rows: &RecordBatch, schema: &arrow_schema::Schema) -> Result<()> {
    let expected = schema.fields().iter().map(|field| field.data_type());
    let values = rows.columns().iter().map(|column| match column.as_any_dictionary_opt() {
        Some(dictionary) => dictionary.values(),
        None => column,
    });
    if values.map(|column| column.data_type()).eq(expected) {
        return Ok(());
    }
    Err(Error::suspect("spooled rows do not have the columns of their part"))
}

/// The bytes of these rows alone, although their buffers may be shared with others.
fn values_bytes(column: &dyn arrow_array::Array) -> usize {
    column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size())
}

/// Small batches, gathered until they are worth a trip to the pool.
#[derive(Default)]
struct Gathered {
    batches: Vec<RecordBatch>,
    values_bytes: usize,
    arrays: usize,
}

impl Gathered {
    fn push(&mut self, rows: RecordBatch) {
        self.values_bytes += rows.columns().iter().map(|array| values_bytes(array)).sum::<usize>();
        self.arrays += rows.num_columns();
        self.batches.push(rows);
    }

    /// Counts each array's own structures too, which outweigh the values of a trickle.
    fn memory_bytes(&self) -> usize {
        self.values_bytes + self.arrays * 256
    }
}
