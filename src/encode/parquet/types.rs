//! How each column type is stored, in the forms that Hive 2.3 and every later reader take.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{Array, ArrayRef, FixedSizeBinaryArray};
use arrow_schema::{DataType, Field, SchemaRef};
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

use crate::model::{Column, ColumnType, HOUR, Micros, ParquetTimestamps, Schema};

const INT96_BYTES: i32 = 12;
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;

/// The crate's Arrow writers cannot write INT96. They are given 12-byte strings instead, whose
/// pages are identical, and each chunk is relabelled as it goes into the file.
pub struct Types {
    /// What the footer says.
    pub in_file: TypePtr,
    /// What the column writers are told, in Parquet's terms and in Arrow's.
    pub in_writers: TypePtr,
    pub arrow: SchemaRef,
}

impl Types {
    pub fn new(schema: &Schema, timestamps: ParquetTimestamps) -> Result<Self> {
        let (mut in_file, mut in_writers, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for Column { name, kind } in &schema.columns {
            let (stored, written, arrow) = match (kind, timestamps) {
                (ColumnType::Timestamp, ParquetTimestamps::Int96) => (
                    Arc::new(optional(name, Physical::INT96).build()?),
                    Arc::new(fixed(name, INT96_BYTES).build()?),
                    DataType::FixedSizeBinary(INT96_BYTES),
                ),
                _ => {
                    let stored = Arc::new(column_type(name, *kind)?);
                    (stored.clone(), stored, kind.arrow())
                }
            };
            in_file.push(stored);
            in_writers.push(written);
            fields.push(Field::new(name, arrow, true));
        }
        let message = |fields| Type::group_type_builder("schema").with_fields(fields).build();
        Ok(Self {
            in_file: Arc::new(message(in_file)?),
            in_writers: Arc::new(message(in_writers)?),
            arrow: Arc::new(arrow_schema::Schema::new(fields)),
        })
    }
}

type Builder<'a> = parquet::schema::types::PrimitiveTypeBuilder<'a>;

fn optional(name: &str, physical: Physical) -> Builder<'_> {
    Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL)
}

fn fixed(name: &str, bytes: i32) -> Builder<'_> {
    optional(name, Physical::FIXED_LEN_BYTE_ARRAY).with_length(bytes)
}

fn column_type(name: &str, kind: ColumnType) -> Result<Type> {
    let annotated = |physical, logical| optional(name, physical).with_logical_type(Some(logical));
    match kind {
        ColumnType::Boolean => optional(name, Physical::BOOLEAN),
        ColumnType::TinyInt => annotated(Physical::INT32, LogicalType::integer(8, true)),
        ColumnType::SmallInt => annotated(Physical::INT32, LogicalType::integer(16, true)),
        ColumnType::Int => optional(name, Physical::INT32),
        ColumnType::BigInt => optional(name, Physical::INT64),
        ColumnType::Float => optional(name, Physical::FLOAT),
        ColumnType::Double => optional(name, Physical::DOUBLE),
        // Hive 2.3 reads no decimal that is stored as an integer, however few its digits.
        ColumnType::Decimal { precision, scale } => fixed(name, decimal_bytes(precision))
            .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
            .with_precision(precision.into())
            .with_scale(scale.into()),
        ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_) => {
            annotated(Physical::BYTE_ARRAY, LogicalType::String)
        }
        ColumnType::Binary => optional(name, Physical::BYTE_ARRAY),
        ColumnType::Date => annotated(Physical::INT32, LogicalType::Date),
        ColumnType::Timestamp => {
            annotated(Physical::INT64, LogicalType::timestamp(true, TimeUnit::MICROS))
        }
    }
    .build()
}

/// The fewest bytes that hold so many digits and a sign.
fn decimal_bytes(precision: u8) -> i32 {
    let bits = 10_u128.pow(precision.into()).ilog2() + 2;
    bits.div_ceil(8) as i32
}

/// The array as the writer of `field` takes it.
pub fn for_writer(field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    if *field.data_type() != DataType::FixedSizeBinary(INT96_BYTES) {
        return Ok(array.clone());
    }
    let times = array.as_primitive::<TimestampMicrosecondType>();
    let bytes: Vec<_> = times.values().iter().map(|&time| int96(time)).collect();
    let (bytes, nulls) = (bytes.into_flattened().into(), times.nulls().cloned());
    Ok(Arc::new(FixedSizeBinaryArray::try_new(INT96_BYTES, bytes, nulls)?))
}

/// The nanosecond of the day, then the Julian day.
fn int96(time: Micros) -> [u8; INT96_BYTES as usize] {
    let (day, micros) = (time.div_euclid(24 * HOUR), time.rem_euclid(24 * HOUR));
    let mut bytes = [0; INT96_BYTES as usize];
    bytes[..8].copy_from_slice(&(micros * 1000).to_le_bytes());
    bytes[8..].copy_from_slice(&((day + JULIAN_DAY_OF_EPOCH) as i32).to_le_bytes());
    bytes
}

/// Gives a chunk of 12-byte strings its true type.
pub fn relabel(chunk: &mut ArrowColumnChunk, column: &ColumnDescPtr) -> Result<()> {
    if column.physical_type() != Physical::INT96 {
        return Ok(());
    }
    let written = &mut chunk.close_mut().metadata;
    *written = ColumnChunkMetaData::builder(column.clone())
        .set_compression_codec(written.compression_codec())
        .set_encodings_mask(*written.encodings_mask())
        .set_page_encoding_stats(written.page_encoding_stats().cloned().unwrap_or_default())
        .set_total_compressed_size(written.compressed_size())
        .set_total_uncompressed_size(written.uncompressed_size())
        .set_num_values(written.num_values())
        .set_data_page_offset(written.data_page_offset())
        .set_dictionary_page_offset(written.dictionary_page_offset())
        .build()?;
    Ok(())
}
