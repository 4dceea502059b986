//! One row group in the making: a writer for each column, which the pool runs side by side.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::writer::SerializedFileWriter;

use super::spill::Spill;
use super::tuning::{Tuning, tune};
use super::types::{self, Types};

const ROWS_MAX: usize = 1 << 20;
/// An HDFS block.
const BYTES_MAX: usize = 128 << 20;
/// Less than this is encoded sooner than the pool can be woken.
const POOLED_ROWS_MIN: usize = 256;

pub struct RowGroup {
    schema: SchemaRef,
    writers: Vec<ArrowColumnWriter>,
    writers_bytes_max: usize,
    spill: Spill,
    rows: usize,
}

impl RowGroup {
    pub fn new(
        types: &Types,
        codec: Compression,
        scratch: &Path,
        first: &[RecordBatch],
    ) -> Result<Self> {
        let Tuning { properties, writers_bytes_max } = tune(&types.arrow, codec, first);
        let properties = Arc::new(properties);
        // The factory takes its types and properties from a file writer, and from nowhere else.
        let template = SerializedFileWriter::new(io::sink(), types.in_writers.clone(), properties)?;
        let spill = Spill::new(scratch);
        let writers = ArrowRowGroupWriterFactory::try_new(&template, types.arrow.clone())?
            .with_page_store_factory(Arc::new(spill.clone()))
            .create_column_writers(0)?;
        Ok(Self { schema: types.arrow.clone(), writers, writers_bytes_max, spill, rows: 0 })
    }

    pub fn write(&mut self, batches: &[RecordBatch]) -> Result<()> {
        self.rows += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
        let writers = self.writers.iter_mut().map(|writer| (weight(writer), writer)).collect();
        let fields = self.schema.fields();
        let written = map_columns(self.rows, writers, |column, writer| {
            for rows in batches {
                let array = types::for_writer(&fields[column], rows.column(column))?;
                for leaf in compute_leaves(&fields[column], &array)? {
                    writer.write(&leaf)?;
                }
            }
            Ok(())
        });
        written.map(drop)
    }

    /// Counts open pages and dictionaries at their size before compression.
    pub fn bytes_estimate(&self) -> usize {
        self.writers.iter().map(weight).sum()
    }

    pub fn is_full(&self) -> bool {
        let held: usize = self.writers.iter().map(ArrowColumnWriter::memory_size).sum();
        held >= self.writers_bytes_max
            || self.rows >= ROWS_MAX
            || self.bytes_estimate() >= BYTES_MAX
            || self.spill.has_failed()
    }

    pub fn append_to(self, file: &mut SerializedFileWriter<impl Write + Send>) -> Result<()> {
        let writers = self.writers.into_iter().map(|writer| (weight(&writer), writer)).collect();
        let chunks = map_columns(self.rows, writers, |_, writer| writer.close())?;
        let columns = file.schema_descr().columns().to_vec();
        let mut group = file.next_row_group()?;
        for (mut chunk, column) in chunks.into_iter().zip(&columns) {
            types::relabel(&mut chunk, column)?;
            chunk.append_to_row_group(&mut group)?;
        }
        group.close().map(drop)
    }
}

fn weight(writer: &ArrowColumnWriter) -> usize {
    writer.get_estimated_total_bytes()
}

/// Runs a job for each weighted column, the heaviest first so that the threads finish together.
fn map_columns<C: Send, T: Send>(
    rows: usize,
    columns: Vec<(usize, C)>,
    job: impl Fn(usize, C) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<_> = columns.iter().map(|_| None).collect();
    let columns = columns.into_iter().enumerate();
    if rows < POOLED_ROWS_MIN {
        return columns.map(|(index, (_, column))| job(index, column)).collect();
    }
    let mut jobs: Vec<_> = columns.zip(&mut results).collect();
    jobs.sort_by_key(|((_, (weight, _)), _)| Reverse(*weight));
    let job = &job;
    rayon_core::scope_fifo(|scope| {
        for ((index, (_, column)), result) in jobs {
            scope.spawn_fifo(move |_| *result = Some(job(index, column)));
        }
    });
    results.into_iter().flatten().collect()
}
