//! Typed rows as bytes. A chunk's body is one or more frames, joined.
//!
//! A frame is a row count, then for each column a byte that says whether a validity bitmap
//! follows, and the values: a bitmap, little-endian numbers, or for strings each one's end and
//! then their bytes. Unlike Arrow IPC it costs a few bytes a column, is filled straight from the
//! chosen rows, and many frames read back as one batch.

use std::ops::Range;

use arrow_array::{RecordBatch, make_array};
use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer, bit_util};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::model::{Error, Result, Schema};

const _: () = assert!(cfg!(target_endian = "little"), "frames copy numbers as they are in memory");

/// Strings up to this long are copied with one fixed-size move, which beats a call to `memcpy`.
const SHORT_BYTES: usize = 48;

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

/// Appends a frame of the given `rows` of `columns`. The rows ascend, and there is at least one.
pub fn write_frame(columns: &[ArrayData], rows: &[u32], out: &mut Vec<u8>) {
    let span = rows[0] as usize..rows[rows.len() - 1] as usize + 1;
    let run = (span.len() == rows.len()).then_some(span);
    out.extend_from_slice(&(rows.len() as u32).to_le_bytes());
    for column in columns {
        let nulls = column.nulls().filter(|nulls| nulls.null_count() > 0);
        out.push(nulls.is_some().into());
        if let Some(nulls) = nulls {
            write_bits(nulls.validity(), nulls.offset(), rows, out);
        }
        let values = column.buffers()[0].as_slice();
        match shape(column.data_type()) {
            Shape::Bits => write_bits(values, column.offset(), rows, out),
            Shape::Strings => write_strings(column, rows, run.clone(), out),
            Shape::Fixed(width) => {
                let values = &values[column.offset() * width..];
                match (&run, width) {
                    (Some(run), _) => {
                        out.extend_from_slice(&values[run.start * width..run.end * width])
                    }
                    (_, 1) => write_numbers::<1>(values, rows, out),
                    (_, 2) => write_numbers::<2>(values, rows, out),
                    (_, 4) => write_numbers::<4>(values, rows, out),
                    (_, 8) => write_numbers::<8>(values, rows, out),
                    _ => write_numbers::<16>(values, rows, out),
                }
            }
        }
    }
}

fn write_bits(bits: &[u8], offset: usize, rows: &[u32], out: &mut Vec<u8>) {
    let bit = |row: &u32| u8::from(bit_util::get_bit(bits, offset + *row as usize));
    out.extend(rows.chunks(8).map(|eight| eight.iter().rfold(0, |byte, row| byte << 1 | bit(row))));
}

/// Appends `count` slots of `WIDTH` bytes, for the caller to fill.
fn grow<const WIDTH: usize>(out: &mut Vec<u8>, count: usize) -> &mut [[u8; WIDTH]] {
    let start = out.len();
    out.resize(start + count * WIDTH, 0);
    out[start..].as_chunks_mut().0
}

fn write_numbers<const WIDTH: usize>(values: &[u8], rows: &[u32], out: &mut Vec<u8>) {
    let values = values.as_chunks::<WIDTH>().0;
    for (slot, row) in grow(out, rows.len()).iter_mut().zip(rows) {
        *slot = values[*row as usize];
    }
}

fn write_strings(column: &ArrayData, rows: &[u32], run: Option<Range<usize>>, out: &mut Vec<u8>) {
    let (offsets, bytes) = (column.buffer::<i32>(0), column.buffers()[1].as_slice());
    let extent = |row: &u32| offsets[*row as usize] as usize..offsets[*row as usize + 1] as usize;
    let mut total = 0;
    for (slot, row) in grow(out, rows.len()).iter_mut().zip(rows) {
        total += extent(row).len();
        *slot = (total as u32).to_le_bytes();
    }
    if let Some(run) = run {
        return out
            .extend_from_slice(&bytes[offsets[run.start] as usize..offsets[run.end] as usize]);
    }
    let mut at = out.len();
    out.resize(at + total + SHORT_BYTES, 0);
    for value in rows.iter().map(extent) {
        match bytes[value.start..].first_chunk::<SHORT_BYTES>() {
            Some(padded) if value.len() <= SHORT_BYTES => {
                out[at..at + SHORT_BYTES].copy_from_slice(padded)
            }
            _ => out[at..at + value.len()].copy_from_slice(&bytes[value.clone()]),
        }
        at += value.len();
    }
    out.truncate(at);
}

/// One column's share of one frame.
struct Slice<'a> {
    rows: usize,
    validity: Option<&'a [u8]>,
    ends: &'a [[u8; 4]],
    values: &'a [u8],
}

/// Reads the frames that [`write_frame`] wrote for `schema` as one batch.
pub(super) fn read_frames(bytes: &[u8], schema: &Schema) -> Result<RecordBatch> {
    let schema = schema.arrow();
    let kinds: Vec<&DataType> = schema.fields().iter().map(|field| field.data_type()).collect();
    let malformed = || Error::suspect("a chunk does not match its layout");
    let slices = split_frames(bytes, &kinds).ok_or_else(malformed)?;
    let columns = kinds.iter().zip(&slices).map(|(kind, slices)| make_array(join(kind, slices)));
    RecordBatch::try_new(schema.clone(), columns.collect()).map_err(|_| malformed())
}

fn split_frames<'a>(mut bytes: &'a [u8], kinds: &[&DataType]) -> Option<Vec<Vec<Slice<'a>>>> {
    let mut columns: Vec<Vec<Slice>> = kinds.iter().map(|_| Vec::new()).collect();
    while !bytes.is_empty() {
        let mut take = |count: usize| bytes.split_off(..count);
        let rows = u32::from_le_bytes(take(4)?.try_into().ok()?) as usize;
        for (kind, slices) in kinds.iter().zip(&mut columns) {
            let validity = if take(1)? == [0] { None } else { Some(take(rows.div_ceil(8))?) };
            let (ends, value_bytes) = match shape(kind) {
                Shape::Bits => (&[][..], rows.div_ceil(8)),
                Shape::Fixed(width) => (&[][..], rows * width),
                Shape::Strings => {
                    let ends = take(rows * 4)?.as_chunks().0;
                    (ends, u32::from_le_bytes(*ends.last()?) as usize)
                }
            };
            slices.push(Slice { rows, validity, ends, values: take(value_bytes)? });
        }
    }
    Some(columns)
}

fn join(kind: &DataType, slices: &[Slice]) -> ArrayData {
    let rows = slices.iter().map(|slice| slice.rows).sum();
    let join_bits = |bits_of: for<'a> fn(&Slice<'a>) -> Option<&'a [u8]>| {
        let mut joined = BooleanBufferBuilder::new(rows);
        for slice in slices {
            match bits_of(slice) {
                Some(bits) => joined.append_packed_range(0..slice.rows, bits),
                None => joined.append_n(slice.rows, true),
            }
        }
        joined.finish()
    };
    let join_values = || {
        let mut joined = MutableBuffer::new(slices.iter().map(|slice| slice.values.len()).sum());
        slices.iter().for_each(|slice| joined.extend_from_slice(slice.values));
        Buffer::from(joined)
    };
    let buffers = match shape(kind) {
        Shape::Bits => vec![join_bits(|slice| Some(slice.values)).into_inner()],
        Shape::Fixed(_) => vec![join_values()],
        Shape::Strings => {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0_i32);
            for slice in slices {
                let base = offsets[offsets.len() - 1];
                offsets.extend(slice.ends.iter().map(|end| base + i32::from_le_bytes(*end)));
            }
            vec![Buffer::from_vec(offsets), join_values()]
        }
    };
    let has_nulls = slices.iter().any(|slice| slice.validity.is_some());
    let nulls = has_nulls.then(|| NullBuffer::new(join_bits(|slice| slice.validity)));
    let data = ArrayData::builder(kind.clone()).len(rows).buffers(buffers).nulls(nulls);
    // SAFETY: the buffers have the lengths that `rows` needs. Their offsets and UTF-8 were copied
    // from valid arrays of this type, and the chunk's checksum says that they are unchanged.
    unsafe { data.build_unchecked() }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{
        ArrayRef, BooleanArray, Decimal128Array, Int16Array, StringArray, UInt32Array,
    };

    use super::*;

    #[test]
    fn any_choice_of_rows_reads_back_the_same() {
        let schema: Schema = "a string, b boolean, c smallint, d decimal(9,2)".parse().unwrap();
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let nulls = random.u8(..3);
            let values: Vec<Option<i16>> =
                (0..60).map(|_| (random.u8(..4) >= nulls).then(|| random.i16(0..40))).collect();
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
            let batch = RecordBatch::try_new(schema.arrow(), columns).unwrap().slice(3, 50);
            let data: Vec<ArrayData> =
                batch.columns().iter().map(|column| column.to_data()).collect();
            let scattered: Vec<u32> = (0..50).filter(|row| *row == 7 || random.bool()).collect();
            let run: Vec<u32> = (random.u32(..20)..random.u32(20..=50)).collect();

            let mut bytes = Vec::new();
            write_frame(&data, &scattered, &mut bytes);
            write_frame(&data, &run, &mut bytes);

            let chosen = UInt32Array::from([scattered, run].concat());
            let expected = arrow_select::take::take_record_batch(&batch, &chosen).unwrap();
            assert_eq!(read_frames(&bytes, &schema).unwrap(), expected, "seed {seed}");
        }
    }
}
