//! Joins frames into one batch.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{RecordBatch, make_array};
use arrow_buffer::bit_iterator::BitIndexIterator;
use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{DataType, Field};

use super::{HAS_KEYS, HAS_NULLS, IS_SPARSE, Shape, shape};
use crate::model::{Error, Result, Schema};

/// One column's share of one frame.
struct Slice<'a> {
    rows: usize,
    validity: Option<&'a [u8]>,
    keys: Option<&'a [[u8; 2]]>,
    ends: Cow<'a, [[u8; 4]]>,
    values: Cow<'a, [u8]>,
}

impl Slice<'_> {
    /// Gives the null rows of a sparse column their slots.
    fn spread(&mut self, shape: Shape, valid: BitIndexIterator) {
        if let Shape::Fixed(width) = shape {
            let mut values = vec![0; self.rows * width];
            for (row, value) in valid.zip(self.values.chunks_exact(width)) {
                values[row * width..][..width].copy_from_slice(value);
            }
            self.values = values.into();
            return;
        }
        let (mut ends, mut last) = (Vec::with_capacity(self.rows), [0; 4]);
        for (row, end) in valid.zip(self.ends.iter()) {
            ends.resize(row, last);
            last = *end;
        }
        ends.resize(self.rows, last);
        self.ends = ends.into();
    }
}

/// Reads frames that were written for `schema`. A column with keys in any becomes a dictionary.
pub fn read_frames(bytes: &[u8], schema: &Schema) -> Result<RecordBatch> {
    let kinds: Vec<DataType> = schema.columns.iter().map(|column| column.kind.arrow()).collect();
    let malformed = || Error::suspect("a chunk does not match its layout");
    let slices = split_frames(bytes, &kinds).ok_or_else(malformed)?;
    let columns: Vec<_> = kinds
        .into_iter()
        .zip(&slices)
        .map(|(kind, slices)| make_array(join(kind, slices)))
        .collect();
    let fields = schema.names().zip(&columns);
    let fields = fields.map(|(name, column)| Field::new(name, column.data_type().clone(), true));
    let schema = Arc::new(arrow_schema::Schema::new(fields.collect::<Vec<_>>()));
    RecordBatch::try_new(schema, columns).map_err(|_| malformed())
}

fn split_frames<'a>(mut bytes: &'a [u8], kinds: &[DataType]) -> Option<Vec<Vec<Slice<'a>>>> {
    let mut columns: Vec<Vec<Slice>> = kinds.iter().map(|_| Vec::new()).collect();
    let count = |bytes: &[u8]| Some(u32::from_le_bytes(*bytes.last_chunk()?) as usize);
    while !bytes.is_empty() {
        let mut take = |count: usize| bytes.split_off(..count);
        let rows = count(take(4)?)?;
        for (kind, slices) in kinds.iter().zip(&mut columns) {
            let flags = Some(take(1)?[0]).filter(|flags| *flags <= HAS_NULLS | IS_SPARSE)?;
            let validity =
                if flags & HAS_NULLS == 0 { None } else { Some(take(rows.div_ceil(8))?) };
            let sparse = validity.filter(|_| flags & IS_SPARSE != 0);
            let sparse = || sparse.map(|bits| BitIndexIterator::new(bits, 0, rows));
            let (keys, stored) = match flags & HAS_KEYS {
                0 => (None, sparse().map_or(rows, Iterator::count)),
                _ => (Some(take(rows * 2)?.as_chunks().0), count(take(4)?)?),
            };
            let (ends, value_bytes) = match shape(kind) {
                Shape::Bits => (&[][..], rows.div_ceil(8)),
                Shape::Fixed(width) => (&[][..], stored * width),
                Shape::Strings => {
                    let ends = take(stored * 4)?;
                    (ends.as_chunks().0, count(ends).unwrap_or(0))
                }
            };
            let (ends, values) = (ends.into(), take(value_bytes)?.into());
            let mut slice = Slice { rows, validity, keys, ends, values };
            if let Some(valid) = sparse() {
                slice.spread(shape(kind), valid);
            }
            slices.push(slice);
        }
    }
    Some(columns)
}

fn join(kind: DataType, slices: &[Slice]) -> ArrayData {
    let rows = slices.iter().map(|slice| slice.rows).sum();
    let join_bits = |bits_of: for<'a> fn(&'a Slice<'_>) -> Option<&'a [u8]>| {
        let mut joined = BooleanBufferBuilder::new(rows);
        for slice in slices {
            match bits_of(slice) {
                Some(bits) => joined.append_packed_range(0..slice.rows, bits),
                None => joined.append_n(slice.rows, true),
            }
        }
        joined.finish()
    };
    let data = match shape(&kind) {
        Shape::Bits => {
            ArrayData::builder(kind).add_buffer(join_bits(|slice| Some(&slice.values)).into_inner())
        }
        Shape::Fixed(_) => ArrayData::builder(kind).add_buffer(join_values(slices)),
        Shape::Strings if slices.iter().all(|slice| slice.keys.is_none()) => {
            join_strings(kind, slices)
        }
        Shape::Strings => {
            let keyed = DataType::Dictionary(DataType::UInt32.into(), kind.clone().into());
            let strings = trust(join_strings(kind, slices));
            ArrayData::builder(keyed).add_buffer(join_keys(slices, rows)).add_child_data(strings)
        }
    };
    let has_nulls = slices.iter().any(|slice| slice.validity.is_some());
    let nulls = has_nulls.then(|| NullBuffer::new(join_bits(|slice| slice.validity)));
    trust(data.len(rows).nulls(nulls))
}

fn trust(joined: ArrayDataBuilder) -> ArrayData {
    // SAFETY: the buffers have the lengths that their counts need. Keys, offsets and UTF-8 were made
    // from valid arrays of this type, and the chunk's checksum says that they are unchanged.
    unsafe { joined.build_unchecked() }
}

fn join_values(slices: &[Slice]) -> Buffer {
    let mut joined = MutableBuffer::new(slices.iter().map(|slice| slice.values.len()).sum());
    slices.iter().for_each(|slice| joined.extend_from_slice(&slice.values));
    joined.into()
}

fn join_strings(kind: DataType, slices: &[Slice]) -> ArrayDataBuilder {
    let count = slices.iter().map(|slice| slice.ends.len()).sum();
    let mut offsets = Vec::with_capacity(count + 1);
    offsets.push(0_i32);
    for slice in slices {
        let base = offsets[offsets.len() - 1];
        offsets.extend(slice.ends.iter().map(|end| base + i32::from_le_bytes(*end)));
    }
    ArrayData::builder(kind)
        .len(count)
        .buffers(vec![Buffer::from_vec(offsets), join_values(slices)])
}

/// Each row's place among the joined strings.
fn join_keys(slices: &[Slice], rows: usize) -> Buffer {
    let (mut joined, mut base) = (Vec::with_capacity(rows), 0_u32);
    for slice in slices {
        match slice.keys {
            Some(keys) => {
                joined.extend(keys.iter().map(|key| base + u32::from(u16::from_le_bytes(*key))))
            }
            None => joined.extend(base..base + slice.rows as u32),
        }
        base += slice.ends.len() as u32;
    }
    Buffer::from_vec(joined)
}
