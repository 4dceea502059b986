//! Parquet with version 1 pages, plain or dictionary-encoded: what old readers take too.
//!
//! Rows are encoded in rounds. While the pool runs one, the caller gathers the next.

mod footer;
mod group;
mod sample;
mod spill;
mod tuning;
mod types;

use std::fs::File;
use std::io;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::basic::{self, GzipLevel, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;

use self::footer::Gate;
use self::group::RowGroup;
use self::types::Types;
use super::{Definition, Encoder, Gathered, Out, check_rows, compress, undecodable};
use crate::model::{Compression, Encoding, Error, Payload, Result, Schema, Task};

pub const DEFINITION: Definition =
    Definition { extension: ".parquet", compresses_inside: true, open, count_rows };

const ROUND_BYTES: usize = 3 << 20;

fn open<'a>(
    encoding: &Encoding,
    schema: &Schema,
    scratch: &Path,
    out: Out<'a>,
) -> Result<Box<dyn Encoder + 'a>> {
    if schema.columns.is_empty() {
        return Err(Error::config("a Parquet file needs at least one column")
            .hint("keep a column that is not a partition key")
            .key("columns"));
    }
    let level = compress::level(encoding)?;
    let codec = match encoding.compression {
        Compression::None => Ok(basic::Compression::UNCOMPRESSED),
        Compression::Snappy => Ok(basic::Compression::SNAPPY),
        Compression::Gzip => GzipLevel::try_new(level as u32).map(basic::Compression::GZIP),
        Compression::Zstd => ZstdLevel::try_new(level).map(basic::Compression::ZSTD),
    };
    let types = Types::new(schema, encoding.timestamps).map_err(classify)?;
    let properties = Arc::new(WriterProperties::default());
    let file = SerializedFileWriter::new(Gate::new(out), types.in_file.clone(), properties);
    Ok(Box::new(ParquetEncoder {
        file: file.map_err(classify)?,
        codec: codec.map_err(classify)?,
        types,
        spooled: schema.arrow(),
        scratch: scratch.to_owned(),
        gathered: Gathered::default(),
        running: None,
        input_bytes: 0,
        measured: None,
    }))
}

/// Decompresses every page but decodes no value: the Arrow reader would add megabytes to the binary.
fn count_rows(_: &Encoding, file: File) -> Result<u64> {
    let reader = SerializedFileReader::new(file).map_err(undecodable)?;
    let mut rows = 0;
    for index in 0..reader.num_row_groups() {
        let group = reader.get_row_group(index).map_err(undecodable)?;
        let stated = group.metadata().num_rows() as u64;
        for column in 0..group.num_columns() {
            let mut values = 0;
            for page in group.get_column_page_reader(column).map_err(undecodable)? {
                let page = page.map_err(undecodable)?;
                values += if page.is_data_page() { u64::from(page.num_values()) } else { 0 };
            }
            if values != stated {
                return Err(Error::suspect(format!("a column has {values} rows of {stated}")));
            }
        }
        rows += stated;
    }
    Ok(rows)
}

/// An error from `out` keeps its class.
fn classify(error: ParquetError) -> Error {
    let cause: Box<dyn std::error::Error> = match error {
        ParquetError::External(cause) => cause,
        other => other.into(),
    };
    match cause.downcast::<io::Error>() {
        Ok(error) => Error::from(*error),
        Err(cause) => Error::suspect(format!("encoding Parquet: {cause}")),
    }
}

struct ParquetEncoder<'a> {
    file: SerializedFileWriter<Gate<'a>>,
    codec: basic::Compression,
    types: Types,
    spooled: SchemaRef,
    scratch: PathBuf,
    gathered: Gathered,
    /// The round on the pool, which owns the open row group.
    running: Option<Task<Result<RowGroup>>>,
    /// The values of all rounds that were started.
    input_bytes: usize,
    /// Input bytes and the file bytes that they made, as of the last round that ended.
    measured: Option<(usize, usize)>,
}

impl ParquetEncoder<'_> {
    /// Waits for the running round, and gives the row group that `next` belongs in.
    fn group_for(&mut self, next: &[RecordBatch]) -> Result<RowGroup> {
        if let Some(round) = self.running.take() {
            let group = round.wait()?;
            let file_bytes = self.file.bytes_written() + group.bytes_estimate();
            self.measured = Some((self.input_bytes, file_bytes));
            if next.is_empty() || !group.is_full() {
                return Ok(group);
            }
            group.append_to(&mut self.file).map_err(classify)?;
        }
        RowGroup::new(&self.types, self.codec, &self.scratch, next).map_err(classify)
    }
}

impl Encoder for ParquetEncoder<'_> {
    fn write(&mut self, payload: Payload<'_>) -> Result<()> {
        let Payload::Rows(rows) = payload else {
            return Err(Error::suspect("spooled lines cannot go into a Parquet part"));
        };
        check_rows(&rows, &self.spooled)?;
        if rows.num_rows() > 0 {
            self.gathered.push(rows);
        }
        if self.gathered.memory_bytes() >= ROUND_BYTES {
            let Gathered { batches, values_bytes, .. } = mem::take(&mut self.gathered);
            let mut group = self.group_for(&batches)?;
            self.input_bytes += values_bytes;
            let round = move || group.write(&batches).map(|()| group).map_err(classify);
            self.running = Some(Task::spawn(round));
        }
        Ok(())
    }

    fn size_estimate(&self) -> u64 {
        let ratio = self.measured.map_or(0.4, |(input, file)| file as f64 / input as f64);
        ((self.input_bytes + self.gathered.values_bytes) as f64 * ratio) as u64
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let batches = mem::take(&mut self.gathered).batches;
        if self.running.is_some() || !batches.is_empty() {
            let mut group = self.group_for(&batches)?;
            group.write(&batches).map_err(classify)?;
            drop(batches);
            group.append_to(&mut self.file).map_err(classify)?;
        }
        footer::finish(self.file).map_err(classify)
    }
}
