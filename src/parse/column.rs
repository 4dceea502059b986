//! One column's Arrow buffers, written by row number so that a null costs nothing.

use std::sync::Arc;

use arrow_array::types::{
    ArrowPrimitiveType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use super::scan::onward_from;
use crate::model::{ColumnType, SHORT_BYTES, append_from, parse_boolean, parse_decimal};

pub struct ColumnBuilder {
    pub kind: ColumnType,
    is_set: Vec<bool>,
    /// Every type of up to 64 bits, floats as their bits. It is narrowed at the end.
    numbers: Vec<i64>,
    decimals: Vec<i128>,
    /// A leading zero, then where each row's text ends: zero again for a null, until the end.
    ends: Vec<i32>,
    /// Whole strings, end to end.
    text: Vec<u8>,
    last_start: usize,
}

impl ColumnBuilder {
    pub fn new(kind: ColumnType, rows_max: usize) -> Self {
        use ColumnType::{Binary, Char, Decimal, String, Varchar};
        let (numbers, decimals, ends) = match kind {
            String | Varchar(_) | Char(_) | Binary => (0, 0, rows_max + 1),
            Decimal { .. } => (0, rows_max, 0),
            _ => (rows_max, 0, 0),
        };
        Self {
            kind,
            is_set: vec![false; rows_max],
            numbers: vec![0; numbers],
            decimals: vec![0; decimals],
            ends: vec![0; ends],
            text: Default::default(),
            last_start: 0,
        }
    }

    #[inline(always)]
    pub fn is_set(&self, row: usize) -> bool {
        self.is_set[row]
    }

    /// It is quicker if `text` is a part of `block`, which it need not be.
    #[inline(always)]
    pub fn set_text(&mut self, row: usize, text: &str, block: &[u8]) {
        self.last_start = self.text.len();
        append_from(&mut self.text, onward_from(text, block), text.len());
        self.ends[row + 1] = self.text.len() as i32;
        self.is_set[row] = true;
    }

    #[inline(always)]
    pub fn set_number(&mut self, row: usize, number: i64) {
        self.numbers[row] = number;
        self.is_set[row] = true;
    }

    /// Converts to any type but a date or a timestamp. `None` if the value does not fit.
    #[inline(always)]
    pub fn set_parsed(&mut self, row: usize, text: &str) -> Option<()> {
        let bare = text.as_bytes().trim_ascii();
        let number = match self.kind {
            ColumnType::BigInt => integer(bare)?,
            ColumnType::Int => i32::try_from(integer(bare)?).ok()?.into(),
            ColumnType::SmallInt => i16::try_from(integer(bare)?).ok()?.into(),
            ColumnType::TinyInt => i8::try_from(integer(bare)?).ok()?.into(),
            ColumnType::Double => float(bare, f64::is_finite)?.to_bits() as i64,
            ColumnType::Float => float(bare, f32::is_finite)?.to_bits().into(),

            ColumnType::Boolean => parse_boolean(bare)?.into(),
            ColumnType::Decimal { precision, scale } => {
                self.decimals[row] = parse_decimal(bare, precision, scale)?.0;
                self.is_set[row] = true;
                return Some(());
            }
            ColumnType::Varchar(length) => return self.set_within(row, text, length.into()),
            ColumnType::Char(length) => {
                return self.set_within(row, text.trim_end_matches(' '), length.into());
            }
            ColumnType::String | ColumnType::Binary => {
                return self.set_within(row, text, usize::MAX);
            }
            ColumnType::Date | ColumnType::Timestamp => return None,
        };
        self.set_number(row, number);
        Some(())
    }

    fn set_within(&mut self, row: usize, text: &str, chars_max: usize) -> Option<()> {
        (text.len() <= chars_max || text.chars().count() <= chars_max)
            .then(|| self.set_text(row, text, &[]))
    }

    /// Takes back the last row.
    pub fn unset(&mut self, row: usize) {
        if !std::mem::take(&mut self.is_set[row]) {
            return;
        }
        if let Some(end) = self.ends.get_mut(row + 1) {
            *end = 0;
            self.text.truncate(self.last_start);
        } else if let Some(number) = self.numbers.get_mut(row) {
            *number = 0;
        } else {
            self.decimals[row] = 0;
        }
    }

    /// Makes room for text at the rate so far, `done` bytes into a block of `total`.
    pub fn extrapolate(&mut self, done: usize, total: usize) {
        let expected = self.text.len() * total / done.max(1);
        self.text.reserve_exact((expected + expected / 8).min(total) + SHORT_BYTES);
    }

    pub fn finish(mut self, rows: usize) -> ArrayRef {
        let is_set = &self.is_set[..rows];
        let nulls = match is_set.iter().map(|set| u32::from(*set)).sum::<u32>() as usize {
            count if count == rows => None,
            0 => Some(NullBuffer::new_null(rows)),
            _ => Some(BooleanBuffer::collect_bool(rows, |row| is_set[row]).into()),
        };
        self.numbers.truncate(rows);
        self.decimals.truncate(rows);
        let (numbers, kind) = (self.numbers, self.kind);
        match kind {
            ColumnType::Boolean => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(rows, |row| numbers[row] != 0),
                nulls,
            )),
            ColumnType::TinyInt => narrowed::<Int8Type>(kind, &numbers, nulls, |n| n as i8),
            ColumnType::SmallInt => narrowed::<Int16Type>(kind, &numbers, nulls, |n| n as i16),
            ColumnType::Int => narrowed::<Int32Type>(kind, &numbers, nulls, |n| n as i32),
            ColumnType::Date => narrowed::<Date32Type>(kind, &numbers, nulls, |n| n as i32),
            ColumnType::Float => {
                narrowed::<Float32Type>(kind, &numbers, nulls, |n| f32::from_bits(n as u32))
            }
            ColumnType::Double => {
                narrowed::<Float64Type>(kind, &numbers, nulls, |n| f64::from_bits(n as u64))
            }
            ColumnType::BigInt => primitive::<Int64Type>(kind, numbers, nulls),
            ColumnType::Timestamp => primitive::<TimestampMicrosecondType>(kind, numbers, nulls),
            ColumnType::Decimal { .. } => primitive::<Decimal128Type>(kind, self.decimals, nulls),
            ColumnType::String
            | ColumnType::Varchar(_)
            | ColumnType::Char(_)
            | ColumnType::Binary => {
                self.ends.truncate(rows + 1);
                texts(kind, self.ends, self.text, nulls)
            }
        }
    }
}

fn primitive<T: ArrowPrimitiveType>(
    kind: ColumnType,
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(kind.arrow()))
}

fn narrowed<T: ArrowPrimitiveType>(
    kind: ColumnType,
    numbers: &[i64],
    nulls: Option<NullBuffer>,
    narrow: impl Fn(i64) -> T::Native,
) -> ArrayRef {
    primitive::<T>(kind, numbers.iter().copied().map(narrow).collect(), nulls)
}

fn texts(
    kind: ColumnType,
    mut ends: Vec<i32>,
    text: Vec<u8>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    if nulls.is_some() && !text.is_empty() {
        let mut last = 0;
        for end in &mut ends {
            last = last.max(*end);
            *end = last;
        }
    }
    let (offsets, values) = (OffsetBuffer::new(ends.into()), text.into());
    if kind == ColumnType::Binary {
        return Arc::new(BinaryArray::new(offsets, values, nulls));
    }
    // SAFETY: the values are whole strings and each offset was the end of one, so every
    // value is UTF-8 and in bounds. There are as many nulls as rows.
    Arc::new(unsafe { StringArray::new_unchecked(offsets, values, nulls) })
}

/// Takes `12.0` and `1e3` too, which are whole numbers.
#[inline(always)]
fn integer(text: &[u8]) -> Option<i64> {
    if let Some(usual) = four_to_eight_digits(text) {
        return Some(usual);
    }
    let digit =
        |sum: i64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0'));
    if (1..=18).contains(&text.len())
        && let Some(plain) = text.iter().try_fold(0, digit)
    {
        return Some(plain);
    }
    let (value, is_exact) = parse_decimal(text, 19, 0)?;
    value.try_into().ok().filter(|_| is_exact)
}

/// With no branch on the length, which ids and sizes make hard to predict.
#[inline(always)]
fn four_to_eight_digits(text: &[u8]) -> Option<i64> {
    let missing = 8_usize.checked_sub(text.len())?;
    let [head, tail] = [text.first_chunk()?, text.last_chunk()?]
        .map(|four| u64::from(u32::from_le_bytes(*four) ^ u32::from_le_bytes(*b"0000")));
    let digits = head << (8 * missing) | tail << 32;
    // A byte overflows into its top bit unless it is a digit.
    if (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some(((fours & 0xffff) * 10_000 + (fours >> 32)) as i64)
}

/// Infinity is taken only where it is spelled out, not where a number overflows.
#[inline]
fn float<T: fast_float2::FastFloat>(text: &[u8], is_finite: fn(T) -> bool) -> Option<T> {
    let value = fast_float2::parse(text).ok()?;
    (is_finite(value) || !text.iter().any(u8::is_ascii_digit)).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_to_an_integer_takes_just_digits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let length = random.usize(..11);
            let byte =
                |_| if random.u8(..12) == 0 { random.u8(..) } else { random.u8(b'0'..=b'9') };
            let text: Vec<u8> = (0..length).map(byte).collect();
            let is_usual = (4..=8).contains(&length) && text.iter().all(u8::is_ascii_digit);
            let expected = is_usual.then(|| str::from_utf8(&text).unwrap().parse().unwrap());
            assert_eq!(four_to_eight_digits(&text), expected, "{text:?}");
        }
    }
}
