//! Lays chosen rows of a batch out as a frame.

use std::collections::hash_map::Entry;
use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::bit_iterator::BitIndexIterator;
use arrow_buffer::{NullBuffer, bit_util};
use arrow_data::ArrayData;
use foldhash::{HashMap, HashSet};

use super::{HAS_KEYS, HAS_NULLS, IS_SPARSE, Shape, shape};
use crate::model::{SHORT_BYTES, append_from};

/// So many values show whether a column's strings recur, and a shorter frame is not worth keys.
const PROBED_ROWS: usize = 128;

pub struct FrameWriter {
    columns: Vec<(ArrayData, Packing)>,
}

#[derive(Clone, Copy)]
enum Packing {
    Plain,
    Keyed,
    Sparse,
}

impl FrameWriter {
    /// Keys pay only if the encoder takes them as they are, so they are the caller's to allow.
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>, may_key: bool) -> Self {
        let column = |array: &ArrayRef| {
            let data = array.to_data();
            let packing = match shape(data.data_type()) {
                Shape::Bits => Packing::Plain,
                _ if data.null_count() > data.len() / 4 * 3 => Packing::Sparse,
                Shape::Strings if may_key && recurs(&data) => Packing::Keyed,
                _ => Packing::Plain,
            };
            (data, packing)
        };
        Self { columns: columns.into_iter().map(column).collect() }
    }

    /// Appends a frame, and gives the size that it would have with every column plain. The rows
    /// ascend, and there is at least one.
    pub fn write(&mut self, rows: &[u32], out: &mut Vec<u8>) -> usize {
        let span = rows[0] as usize..rows[rows.len() - 1] as usize + 1;
        let run = (span.len() == rows.len()).then_some(span);
        let (start, mut saved) = (out.len(), 0);
        out.extend_from_slice(&(rows.len() as u32).to_le_bytes());
        for (column, packing) in &mut self.columns {
            let (flags, nulls) = (out.len(), column.nulls().filter(|it| it.null_count() > 0));
            out.push(if nulls.is_some() { HAS_NULLS } else { 0 });
            if let Some(nulls) = nulls {
                write_validity(nulls, rows, run.clone(), out);
            }
            match packing {
                Packing::Sparse => {
                    let valid = BitIndexIterator::new(&out[flags + 1..], 0, rows.len());
                    let present: Vec<u32> = valid.map(|index| rows[index]).collect();
                    write_values(column, &present, None, out);
                    out[flags] |= IS_SPARSE;
                    let width = column.data_type().primitive_width().unwrap_or(size_of::<u32>());
                    saved += (rows.len() - present.len()) * width;
                    continue;
                }
                Packing::Keyed if rows.len() >= PROBED_ROWS => {
                    if let Some(bytes) = write_keyed(column, rows, out) {
                        out[flags] |= HAS_KEYS;
                        saved += bytes;
                        continue;
                    }
                    *packing = Packing::Plain;
                }
                _ => {}
            }
            write_values(column, rows, run.clone(), out);
        }
        out.len() - start + saved
    }
}

fn write_validity(nulls: &NullBuffer, rows: &[u32], run: Option<Range<usize>>, out: &mut Vec<u8>) {
    let bytes = rows.len().div_ceil(8);
    match run {
        Some(run) => {
            out.extend_from_slice(&nulls.inner().slice(run.start, run.len()).sliced()[..bytes])
        }
        None if nulls.null_count() == nulls.len() => out.resize(out.len() + bytes, 0),
        None => write_bits(nulls.validity(), nulls.offset(), rows, out),
    }
}

fn write_values(column: &ArrayData, rows: &[u32], run: Option<Range<usize>>, out: &mut Vec<u8>) {
    let values = column.buffers()[0].as_slice();
    match shape(column.data_type()) {
        Shape::Bits => write_bits(values, column.offset(), rows, out),
        Shape::Strings => write_strings(column, rows, run, out),
        Shape::Fixed(width) => {
            let values = &values[column.offset() * width..];
            match (run, width) {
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

fn strings<'a>(column: &'a ArrayData) -> impl Fn(usize) -> &'a [u8] {
    let (offsets, bytes) = (column.buffer::<i32>(0), column.buffers()[1].as_slice());
    move |row| &bytes[offsets[row] as usize..offsets[row + 1] as usize]
}

/// Whether a fifth of a column's first strings are repeats, or it has next to none.
fn recurs(column: &ArrayData) -> bool {
    if column.len() < PROBED_ROWS {
        return false;
    }
    let mut values = 0;
    let filled = (0..PROBED_ROWS).map(strings(column)).filter(|value| !value.is_empty());
    let mut distinct = HashSet::with_capacity_and_hasher(PROBED_ROWS, Default::default());
    distinct.extend(filled.inspect(|_| values += 1));
    distinct.len() <= (values * 4 / 5).max(4)
}

/// Gives the bytes that the keys saved. If they save none, it writes nothing.
fn write_keyed(column: &ArrayData, rows: &[u32], out: &mut Vec<u8>) -> Option<usize> {
    let (string, start) = (strings(column), out.len());
    let distinct_max = (rows.len() / 2).min(u16::MAX.into());
    let mut keys: HashMap<&[u8], u16> = HashMap::default();
    let mut first_rows = Vec::new();
    let mut plain_bytes = 0;
    let (mut last, mut key) = (None, 0);
    for (slot, &row) in grow(out, rows.len()).iter_mut().zip(rows) {
        let value = string(row as usize);
        plain_bytes += size_of::<u32>() + value.len();
        if last != Some(value) {
            key = match keys.entry(value) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(_) if first_rows.len() == distinct_max => {
                    out.truncate(start);
                    return None;
                }
                Entry::Vacant(new) => {
                    first_rows.push(row);
                    *new.insert(first_rows.len() as u16 - 1)
                }
            };
            last = Some(value);
        }
        *slot = key.to_le_bytes();
    }
    out.extend_from_slice(&(first_rows.len() as u32).to_le_bytes());
    write_strings(column, &first_rows, None, out);
    let saved = plain_bytes.checked_sub(out.len() - start);
    saved.or_else(|| {
        out.truncate(start);
        None
    })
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
    out.reserve(total + SHORT_BYTES);
    for value in rows.iter().map(extent) {
        append_from(out, &bytes[value.start..], value.len());
    }
}
