//! The encode stage, through its own API.

mod every_format;
mod lines;
mod parquet;

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int8Array, Int16Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use logferry::encode;
use logferry::model::{
    ColumnType, Compression, Encoding, Format, ParquetTimestamps, Payload, Schema,
};

const EVERY_TYPE: &str = "ok boolean, i8 tinyint, i16 smallint, i32 int, i64 bigint, f32 float, \
    f64 double, price decimal(5,2), huge decimal(38,0), s string, v varchar(20), c char(20), \
    b binary, day date, ts timestamp";

fn encoding(format: Format, compression: Compression) -> Encoding {
    Encoding { format, compression, level: None, timestamps: ParquetTimestamps::Int96 }
}

fn seeded() -> fastrand::Rng {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    fastrand::Rng::with_seed(seed)
}

/// A tenth of the values are null, and the rest are drawn from about `distinct` for each column.
fn random_rows(
    schema: &Schema,
    rows: usize,
    distinct: u64,
    rng: &mut fastrand::Rng,
) -> RecordBatch {
    let columns = schema.columns.iter().map(|column| -> ArrayRef {
        let draw = |_| (rng.u8(..10) > 0).then(|| fastrand::Rng::with_seed(rng.u64(..distinct)));
        macro_rules! array {
            ($array:ty, $value:expr) => {
                (0..rows).map(draw).map(|rng| rng.map($value)).collect::<$array>()
            };
        }
        match column.kind {
            ColumnType::Boolean => Arc::new(array!(BooleanArray, |mut r| r.bool())),
            ColumnType::TinyInt => Arc::new(array!(Int8Array, |mut r| r.i8(..))),
            ColumnType::SmallInt => Arc::new(array!(Int16Array, |mut r| r.i16(..))),
            ColumnType::Int => Arc::new(array!(Int32Array, |mut r| r.i32(..))),
            ColumnType::BigInt => Arc::new(array!(Int64Array, |mut r| r.i64(..))),
            ColumnType::Float => Arc::new(array!(Float32Array, |mut r| r.f32() - 0.5)),
            ColumnType::Double => Arc::new(array!(Float64Array, |mut r| r.f64() - 0.5)),
            ColumnType::Decimal { precision, .. } => {
                let most = 10_i128.pow(precision.into()) - 1;
                let array = array!(Decimal128Array, |mut r| match r.u8(..4) {
                    0 => most,
                    1 => -most,
                    _ => r.i128(-most..=most),
                });
                Arc::new(array.with_data_type(column.kind.arrow()))
            }
            ColumnType::String | ColumnType::Varchar(_) | ColumnType::Char(_) => {
                Arc::new(array!(StringArray, |mut r| format!("{:x}\t\"é\n", r.u64(..))))
            }
            ColumnType::Binary => Arc::new(array!(BinaryArray, |mut r| r.u128(..).to_le_bytes())),
            ColumnType::Date => Arc::new(array!(Date32Array, |mut r| r.i32(-99_999..99_999))),
            ColumnType::Timestamp => {
                let array = array!(TimestampMicrosecondArray, |mut r| r.i64(-1 << 54..1 << 57));
                Arc::new(array.with_data_type(column.kind.arrow()))
            }
        }
    });
    RecordBatch::try_new(schema.arrow(), columns.collect()).unwrap()
}

fn encode_in<'a>(
    scratch: &Path,
    encoding: &Encoding,
    schema: &Schema,
    payloads: impl IntoIterator<Item = Payload<'a>>,
) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = encode::encoder(encoding, schema, scratch, &mut bytes).unwrap();
    payloads.into_iter().for_each(|payload| encoder.write(payload).unwrap());
    encoder.finish().unwrap();
    bytes
}

fn encode_rows(encoding: &Encoding, schema: &Schema, batches: &[RecordBatch]) -> Vec<u8> {
    let scratch = tempfile::tempdir().unwrap();
    let payloads = batches.iter().cloned().map(Payload::Rows);
    let bytes = encode_in(scratch.path(), encoding, schema, payloads);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0, "scratch is left empty");
    bytes
}

fn file_of(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file.rewind().unwrap();
    file
}
