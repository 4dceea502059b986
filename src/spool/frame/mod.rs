//! Typed rows as bytes. A chunk's body is one or more frames, joined.
//!
//! A frame is a row count, then for each column a byte of flags, a validity bitmap if it has nulls,
//! and the values: a bitmap, little-endian numbers, or for strings each one's end and then their
//! bytes. Strings that recur are stored once: a 16-bit key for each row and the count of distinct
//! strings come before them. A sparse column has values only for the rows that are not null.
//!
//! Unlike Arrow IPC it costs a few bytes a column, is filled straight from the chosen rows, and many
//! frames read back as one batch.

mod read;
mod write;

use arrow_schema::DataType;

pub(super) use read::read_frames;
pub use write::FrameWriter;

const _: () = assert!(cfg!(target_endian = "little"), "frames copy numbers as they are in memory");

const HAS_NULLS: u8 = 1;
const HAS_KEYS: u8 = 2;
const IS_SPARSE: u8 = 4;

enum Shape {
    Bits,
    Fixed(usize),
    Strings,
}

fn shape(kind: &DataType) -> Shape {
    match kind.primitive_width() {
        Some(width) => Shape::Fixed(width),
        None if *kind == DataType::Boolean => Shape::Bits,
        None => Shape::Strings,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{
        ArrayRef, BooleanArray, Decimal128Array, Int16Array, StringArray, UInt32Array,
    };

    use arrow_array::RecordBatch;
    use arrow_array::cast::AsArray;
    use arrow_select::take::{take, take_record_batch};

    use super::*;
    use crate::model::Schema;

    #[test]
    fn any_choice_of_rows_reads_back_the_same() {
        let schema: Schema = "a string, b boolean, c smallint, d decimal(9,2)".parse().unwrap();
        let mut keyed = 0;
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (nulls, distinct) = (random.u8(..9), random.i16(1..300));
            let values: Vec<Option<i16>> = (0..600)
                .map(|_| (random.u8(..8) >= nulls).then(|| random.i16(0..distinct)))
                .collect();
            let each = || values.iter().copied();
            let columns: Vec<ArrayRef> = vec![
                Arc::new(
                    each().map(|n| n.map(|n| "é".repeat(n as usize))).collect::<StringArray>(),
                ),
                Arc::new(each().map(|n| n.map(|n| n % 2 == 0)).collect::<BooleanArray>()),
                Arc::new(each().collect::<Int16Array>()),
                Arc::new(
                    each()
                        .map(|n| n.map(i128::from))
                        .collect::<Decimal128Array>()
                        .with_precision_and_scale(9, 2)
                        .unwrap(),
                ),
            ];
            let batch = RecordBatch::try_new(schema.arrow(), columns).unwrap().slice(3, 500);
            let share = random.u8(1..10);
            let scattered: Vec<u32> =
                (0..500).filter(|row| *row == 7 || random.u8(..share) == 0).collect();
            let run: Vec<u32> = (random.u32(..200)..random.u32(200..=500)).collect();

            let (mut writer, mut bytes) = (FrameWriter::new(batch.columns(), true), Vec::new());
            let full_bytes = writer.write(&scattered, &mut bytes) + writer.write(&run, &mut bytes);
            let (mut unkeyed, mut other) = (FrameWriter::new(batch.columns(), false), Vec::new());
            let same = unkeyed.write(&scattered, &mut other) + unkeyed.write(&run, &mut other);
            assert_eq!(full_bytes, same, "seed {seed}");
            let is_sparse = batch.column(0).null_count() > 375;
            assert_eq!(other.len() < full_bytes, is_sparse, "seed {seed}");

            let chosen = UInt32Array::from([scattered, run].concat());
            let expected = take_record_batch(&batch, &chosen).unwrap();
            let mut read = read_frames(&bytes, &schema).unwrap().columns().to_vec();
            read.iter().for_each(|column| column.to_data().validate_full().unwrap());
            if let Some(strings) = read[0].as_any_dictionary_opt() {
                read[0] = take(strings.values(), strings.keys(), None).unwrap();
                keyed += 1;
            }
            assert_eq!(read, expected.columns(), "seed {seed}");
        }
        assert!((20..190).contains(&keyed), "{keyed}");
    }
}
