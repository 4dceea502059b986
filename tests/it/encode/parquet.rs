use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, DictionaryArray, Int64Array, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use logferry::model::{
    Column, ColumnType, Compression, Encoding, Format, ParquetTimestamps, Payload, Schema,
};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::{self, Type};
use parquet::file::metadata::ParquetMetaData;

use super::{EVERY_TYPE, encode_in, encode_rows, encoding, random_rows, seeded};

fn snappy() -> Encoding {
    encoding(Format::Parquet, Compression::Snappy)
}

/// Gives the footer of a file that holds exactly `batches`.
fn assert_holds(file: Vec<u8>, batches: &[RecordBatch]) -> Arc<ParquetMetaData> {
    let schema = batches[0].schema();
    let options = ArrowReaderOptions::new().with_schema(schema.clone());
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(file), options);
    let reader = reader.unwrap();
    let footer = reader.metadata().clone();
    let read: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
    assert!(concat_batches(&schema, &read).unwrap() == concat_batches(&schema, batches).unwrap());
    footer
}

fn round_trip(encoding: &Encoding, schema: &Schema, rows: &[RecordBatch]) -> Arc<ParquetMetaData> {
    assert_holds(encode_rows(encoding, schema, rows), rows)
}

/// Rows of one value each, which no codec can shrink.
fn noise(rows: usize, value_bytes: usize) -> (Schema, Vec<RecordBatch>) {
    let (schema, mut rng): (Schema, _) = ("b binary".parse().unwrap(), seeded());
    let mut value = vec![0; value_bytes];
    let mut row = |_| {
        rng.fill(&mut value);
        let column = Arc::new(BinaryArray::from_iter_values([&value]));
        RecordBatch::try_new(schema.arrow(), vec![column]).unwrap()
    };
    let batches = (0..rows).map(&mut row).collect();
    (schema, batches)
}

#[test]
fn every_type_comes_back_with_and_without_a_dictionary() {
    let (schema, mut rng) = (EVERY_TYPE.parse().unwrap(), seeded());
    for (timestamps, physical) in
        [(ParquetTimestamps::Int96, Type::INT96), (ParquetTimestamps::Int64, Type::INT64)]
    {
        for (distinct, has_dictionary) in [(30, true), (u64::MAX, false)] {
            let rows = random_rows(&schema, 25_000, distinct, &mut rng);
            let batches = [rows.slice(0, 3), rows.slice(3, 15_000), rows.slice(15_003, 9_997)];
            let footer = round_trip(&Encoding { timestamps, ..snappy() }, &schema, &batches);
            let chunk = |name| footer.row_group(0).column(schema.index_of(name).unwrap());
            assert_eq!(chunk("ts").column_type(), physical);
            for name in ["i64", "s", "b"] {
                assert_eq!(chunk(name).dictionary_page_offset().is_some(), has_dictionary);
            }
            assert!(chunk("i64").statistics().is_some() && chunk("s").statistics().is_none());
            assert_eq!(chunk("ts").statistics().is_some(), physical == Type::INT64);
        }
    }
}

#[test]
fn decimals_of_every_precision_are_byte_arrays_as_hive_2_needs() {
    let column = |precision| {
        Column::new(&format!("d{precision}"), ColumnType::Decimal { precision, scale: 1 })
    };
    let schema: Schema = (1..=38).map(column).collect();
    let footer = round_trip(&snappy(), &schema, &[random_rows(&schema, 50, 999, &mut seeded())]);
    for chunk in footer.row_group(0).columns() {
        assert_eq!(chunk.column_type(), Type::FIXED_LEN_BYTE_ARRAY);
    }
}

#[test]
fn every_column_declares_the_sort_order_that_hive_knows() {
    let schema = EVERY_TYPE.parse().unwrap();
    let footer = round_trip(&snappy(), &schema, &[random_rows(&schema, 5, 5, &mut seeded())]);
    for order in footer.file_metadata().column_orders().unwrap() {
        assert!(matches!(order, basic::ColumnOrder::TYPE_DEFINED_ORDER(_)), "{order:?}");
    }
}

#[test]
fn a_dictionary_that_stops_paying_loses_no_value() {
    let (schema, mut rng) = ("s string, ts timestamp".parse().unwrap(), seeded());
    let batches = [(3000, 5), (220_000, u64::MAX)]
        .map(|(rows, distinct)| random_rows(&schema, rows, distinct, &mut rng));
    round_trip(&snappy(), &schema, &batches);
}

#[test]
fn strings_may_come_as_dictionaries_in_some_batches() {
    let (schema, mut rng): (Schema, _) = ("s string, b binary".parse().unwrap(), seeded());
    for distinct in [20, u64::MAX] {
        let batches = [0; 3].map(|_| random_rows(&schema, 3000, distinct, &mut rng));
        let keyed = |rows: &RecordBatch| {
            let column = |(name, values): (&str, &ArrayRef)| {
                let keys = UInt32Array::new((0..3000).collect(), values.nulls().cloned());
                (name.to_owned(), Arc::new(DictionaryArray::new(keys, values.clone())) as ArrayRef)
            };
            RecordBatch::try_from_iter(schema.names().zip(rows.columns()).map(column)).unwrap()
        };
        let mixed = [keyed(&batches[0]), batches[1].clone(), keyed(&batches[2])];
        let footer = assert_holds(encode_rows(&snappy(), &schema, &mixed), &batches);
        assert_eq!(
            footer.row_group(0).column(0).dictionary_page_offset().is_some(),
            distinct == 20
        );
    }
}

#[test]
fn snappy_is_spared_only_the_columns_that_it_cannot_shrink() {
    let schema = "random binary, ordinary bigint".parse().unwrap();
    let random = random_rows(&schema, 5000, u64::MAX, &mut seeded()).column(0).clone();
    let ordinary = Arc::new(Int64Array::from_iter_values(0..5000));
    let rows = RecordBatch::try_new(schema.arrow(), vec![random, ordinary]).unwrap();
    let footer = round_trip(&snappy(), &schema, &[rows]);
    let codecs = footer.row_group(0).columns().iter().map(|chunk| chunk.compression());
    assert!(codecs.eq([basic::Compression::UNCOMPRESSED, basic::Compression::SNAPPY]));
}

#[test]
fn a_row_group_outgrows_memory_by_way_of_scratch() {
    let (schema, batches) = noise(300, 100_000);
    assert_eq!(round_trip(&snappy(), &schema, &batches).num_row_groups(), 1);
}

#[test]
fn scratch_that_cannot_be_written_only_makes_row_groups_smaller() {
    let (schema, batches) = noise(300, 100_000);
    let payloads = batches.iter().cloned().map(Payload::Rows);
    let file = encode_in(Path::new("/dev/null/scratch"), &snappy(), &schema, payloads);
    for group in assert_holds(file, &batches).row_groups() {
        assert!(group.compressed_size() < 8 << 20);
    }
}

#[test]
fn the_largest_record_fits() {
    let (schema, batches) = noise(2, logferry::model::RECORD_BYTES_MAX);
    round_trip(&snappy(), &schema, &batches);
}

#[test]
fn two_hundred_columns_come_back_with_each_codec() {
    let kinds = [ColumnType::String, ColumnType::BigInt, ColumnType::Timestamp];
    let schema: Schema = (0..200).map(|i| Column::new(&format!("c{i}"), kinds[i % 3])).collect();
    let batches = vec![random_rows(&schema, 500, 200, &mut seeded()); 6];
    assert_eq!(round_trip(&snappy(), &schema, &batches).num_row_groups(), 1);
    for compression in [Compression::Gzip, Compression::Zstd] {
        round_trip(&encoding(Format::Parquet, compression), &schema, &batches);
    }
}
