//! Chooses a row group's pages, dictionaries and statistics, and shares out its memory.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::ColumnPath;

use super::sample::Sample;

/// For all column writers together: their open pages, dictionaries and compressors.
const WRITERS_BYTES: usize = 14 << 20;
const OPEN_PAGES_BYTES: usize = 2 << 20;
const COMPRESSORS_BYTES_MAX: usize = 8 << 20;
/// Closing a writer copies its open page twice, which matters when that page is the whole chunk.
const UNPAGED_WRITERS_BYTES: usize = 8 << 20;
const PAGE_BYTES_MAX: usize = 120 << 10;
const DICTIONARY_BYTES_MAX: usize = 2 << 20;
/// The table that a dictionary of numbers starts with.
const NUMBER_TABLE_BYTES: usize = 72 << 10;
const NUMBER_DICTIONARIES_MAX: usize = 16;
/// With fewer rows, sampling and a dictionary page cost more than they save.
const SAMPLED_ROWS_MIN: usize = 64;

pub struct Tuning {
    pub properties: WriterProperties,
    /// The row group must end once its writers report this much memory.
    pub writers_bytes_max: usize,
}

/// `schema` is the writers' own, and `first` holds the group's first rows as they were spooled.
pub fn tune(schema: &Schema, codec: Compression, first: &[RecordBatch]) -> Tuning {
    let mut builder = WriterProperties::builder()
        .set_compression(codec)
        .set_dictionary_enabled(false)
        .set_statistics_enabled(EnabledStatistics::None);
    let is_sampled = first.iter().map(RecordBatch::num_rows).sum::<usize>() >= SAMPLED_ROWS_MIN;
    let mut dictionaries = Dictionaries::default();
    for (index, field) in schema.fields().iter().enumerate() {
        if let Some(statistics) = statistics(field.data_type()) {
            builder = builder.set_column_statistics_enabled(path(field), statistics);
        }
        let Some(share_min) = recurring_share_min(field.data_type()).filter(|_| is_sampled) else {
            continue;
        };
        let sample = Sample::of(first, index);
        if sample.recurs(share_min) {
            dictionaries.add(field, sample);
        } else if codec == Compression::SNAPPY && sample.is_noise() {
            builder = builder.set_column_compression(path(field), Compression::UNCOMPRESSED);
        }
    }
    // A writer keeps a compressor from its first page on. A table too wide for that gets one page
    // for each chunk, which is compressed as its writer closes.
    let width = schema.fields().len();
    let compressors_bytes = width * compressor_bytes(codec);
    let (page_bytes, writers_bytes_max, dictionaries_bytes) =
        if compressors_bytes <= COMPRESSORS_BYTES_MAX {
            let left = WRITERS_BYTES - compressors_bytes;
            // An open page's buffer grows by doubling.
            let for_dictionaries = left - 2 * OPEN_PAGES_BYTES;
            (PAGE_BYTES_MAX.min(OPEN_PAGES_BYTES / width), left, Some(for_dictionaries))
        } else {
            (UNPAGED_WRITERS_BYTES, UNPAGED_WRITERS_BYTES, None)
        };
    let properties = (dictionaries.enable(builder, dictionaries_bytes))
        .set_data_page_size_limit(page_bytes)
        // An open page holds 8 bytes for each dictionary index.
        .set_data_page_row_count_limit(page_bytes / 8)
        .build();
    Tuning { properties, writers_bytes_max }
}

fn path(field: &Field) -> ColumnPath {
    ColumnPath::new(vec![field.name().clone()])
}

fn compressor_bytes(codec: Compression) -> usize {
    match codec {
        Compression::ZSTD(level) => level.compression_level() as usize * (300 << 10) + (100 << 10),
        Compression::SNAPPY => 32 << 10,
        _ => 0,
    }
}

/// Only where readers skip by them: times page by page, and integers by row group.
/// A float's bounds leave out NaN, so old readers would skip rows that match.
fn statistics(kind: &DataType) -> Option<EnabledStatistics> {
    match kind {
        DataType::Timestamp(..) => Some(EnabledStatistics::Page),
        DataType::Date32 => Some(EnabledStatistics::Chunk),
        _ => kind.is_integer().then_some(EnabledStatistics::Chunk),
    }
}

/// How much of a sample must be repeats for a dictionary to pay, if it ever does.
fn recurring_share_min(kind: &DataType) -> Option<f64> {
    match kind {
        DataType::Boolean => None,
        // Each entry would keep its whole batch in memory, unseen by the writer's own count.
        DataType::FixedSizeBinary(_) | DataType::Decimal128(..) => None,
        // Old times never come back, so the sample shows all the repetition there will be.
        DataType::Timestamp(..) => Some(0.6),
        _ => Some(0.05),
    }
}

/// A dictionary that outgrows its share is written out and freed, and its column goes on plain.
#[derive(Default)]
struct Dictionaries {
    columns: Vec<Dictionary>,
    of_numbers: usize,
}

struct Dictionary {
    path: ColumnPath,
    entries: usize,
    growth: usize,
    entry_page_bytes: usize,
    entry_memory_bytes: usize,
}

impl Dictionaries {
    fn add(&mut self, field: &Field, sample: Sample) {
        let is_number = field.data_type().is_primitive();
        if is_number && self.of_numbers == NUMBER_DICTIONARIES_MAX {
            return;
        }
        self.of_numbers += usize::from(is_number);
        let (length_bytes, slot_bytes) = if is_number { (0, 15) } else { (4, 43) };
        // A column that is all null so far gets room for short values.
        let entry_page_bytes =
            (sample.distinct_bytes / sample.distinct.max(1)).max(4) + length_bytes;
        self.columns.push(Dictionary {
            path: path(field),
            entries: sample.distinct,
            growth: sample.singles + 16,
            entry_page_bytes,
            entry_memory_bytes: entry_page_bytes * 3 / 2 + slot_bytes,
        });
    }

    /// Shares `budget` in proportion to growth. With none, they grow until the row group ends.
    fn enable(
        self,
        mut builder: WriterPropertiesBuilder,
        budget: Option<usize>,
    ) -> WriterPropertiesBuilder {
        let memory = |entries: fn(&Dictionary) -> usize| -> usize {
            self.columns.iter().map(|column| entries(column) * column.entry_memory_bytes).sum()
        };
        let taken = self.of_numbers * NUMBER_TABLE_BYTES + memory(|column| column.entries);
        let step = memory(|column| column.growth).max(1);
        let steps = budget.map(|budget| budget.saturating_sub(taken) / step);
        for Dictionary { path, entries, growth, entry_page_bytes, .. } in self.columns {
            let limit = steps.map_or(UNPAGED_WRITERS_BYTES, |steps| {
                ((entries + steps * growth + 1) * entry_page_bytes).min(DICTIONARY_BYTES_MAX)
            });
            builder = builder
                .set_column_dictionary_enabled(path.clone(), true)
                .set_column_dictionary_page_size_limit(path, limit);
        }
        builder
    }
}
