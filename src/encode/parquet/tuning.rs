//! Chooses a row group's page sizes, dictionaries and statistics from its first rows.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, Schema};
use foldhash::fast::FixedState;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

/// A row group ends when its column writers hold this much in open pages and dictionaries.
pub const WRITERS_BYTES_MAX: usize = 10 << 20;
const OPEN_PAGES_BYTES: usize = 2 << 20;
const PAGE_BYTES_MAX: usize = 120 << 10;
const DICTIONARIES_BYTES: usize = 12 << 20;
const DICTIONARY_BYTES_MAX: usize = 2 << 20;
/// Each dictionary of numbers starts with a table of 72 KiB.
const NUMBER_DICTIONARIES_MAX: usize = 48;
const SAMPLE_VALUES: usize = 2048;
/// With fewer rows, a dictionary page costs more than it saves.
const DICTIONARY_ROWS_MIN: usize = 64;

/// `schema` is the writers' own, and `sample` holds the rows as they were spooled.
pub fn properties(schema: &Schema, codec: Compression, sample: &[RecordBatch]) -> WriterProperties {
    let width = schema.fields().len();
    let rows: usize = sample.iter().map(RecordBatch::num_rows).sum();
    let mut builder = WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None);
    let (mut dictionaries, mut number_dictionaries) = (0, 0);
    for (index, field) in schema.fields().iter().enumerate() {
        let path = || ColumnPath::new(vec![field.name().clone()]);
        if let Some(statistics) = statistics(field.data_type()) {
            builder = builder.set_column_statistics_enabled(path(), statistics);
        }
        let is_number = !matches!(field.data_type(), DataType::Utf8 | DataType::Binary);
        let has_room = !is_number || number_dictionaries < NUMBER_DICTIONARIES_MAX;
        if rows >= DICTIONARY_ROWS_MIN && has_room && repeats(sample, index) {
            builder = builder.set_column_dictionary_enabled(path(), true);
            dictionaries += 1;
            number_dictionaries += usize::from(is_number);
        }
    }
    let (page_bytes, dictionary_bytes) = if width <= paged_width_max(codec) {
        let dictionary_bytes = DICTIONARIES_BYTES / dictionaries.max(1);
        (PAGE_BYTES_MAX.min(OPEN_PAGES_BYTES / width), DICTIONARY_BYTES_MAX.min(dictionary_bytes))
    } else {
        (WRITERS_BYTES_MAX, WRITERS_BYTES_MAX)
    };
    builder
        .set_data_page_size_limit(page_bytes)
        // An open page holds 8 bytes for each dictionary index.
        .set_data_page_row_count_limit(page_bytes / 8)
        .set_dictionary_page_size_limit(dictionary_bytes)
        .build()
}

/// A column's writer keeps its own compressor from its first page on. A table too wide for so many
/// compressors gets one page for each chunk, compressed only as its writer closes.
fn paged_width_max(codec: Compression) -> usize {
    match codec {
        Compression::ZSTD(level) if level.compression_level() <= 2 => 16,
        Compression::ZSTD(_) => 4,
        _ => 256,
    }
}

/// Only where readers skip by them: times page by page, and numbers by row group.
fn statistics(kind: &DataType) -> Option<EnabledStatistics> {
    match kind {
        DataType::Timestamp(..) => Some(EnabledStatistics::Page),
        DataType::Date32 => Some(EnabledStatistics::Chunk),
        _ => (kind.is_integer() || kind.is_floating()).then_some(EnabledStatistics::Chunk),
    }
}

/// Whether a column's values recur often enough to pay for a dictionary.
fn repeats(sample: &[RecordBatch], column: usize) -> bool {
    let mut hashes = Vec::with_capacity(SAMPLE_VALUES);
    let mut recurring_share_min = 0.05;
    for array in sample.iter().map(|rows| rows.column(column)) {
        match array.data_type() {
            DataType::Boolean => return false,
            // Old times never come back, so the sample shows all the repetition there will be.
            DataType::Timestamp(..) => recurring_share_min = 0.6,
            _ => {}
        }
        hash_values(array, &mut hashes);
    }
    let values = hashes.len();
    hashes.sort_unstable();
    hashes.dedup();
    (values - hashes.len()) as f64 >= values as f64 * recurring_share_min
}

fn hash_values(array: &dyn Array, hashes: &mut Vec<u64>) {
    let data = array.to_data();
    let value = |row: usize| match (array.data_type(), array.data_type().primitive_width()) {
        (_, Some(width)) => &data.buffers()[0][(data.offset() + row) * width..][..width],
        (DataType::Binary, _) => array.as_binary::<i32>().value(row),
        _ => array.as_string::<i32>().value(row).as_bytes(),
    };
    let rows = (0..array.len()).filter(|&row| data.is_valid(row));
    let room = SAMPLE_VALUES - hashes.len();
    hashes.extend(rows.take(room).map(|row| FixedState::default().hash_one(value(row))));
}
