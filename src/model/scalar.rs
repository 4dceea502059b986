//! Single values to and from text, as Hive spells them.

use std::io::Write;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use arrow_schema::DataType;
use base64::Engine;
use jiff::{SignedDuration, civil};

use super::{HOUR, Micros};

pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    if let b"true" | b"false" = text {
        return Some(text.len() == 4);
    }
    let among =
        |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if among(["true", "1", "t", "yes", "y", "on"]) {
        Some(true)
    } else {
        among(["false", "0", "f", "no", "n", "off"]).then_some(false)
    }
}

/// The unscaled value, rounded half up, and whether that was exact. `None` if it is no number or too large.
pub fn parse_decimal(text: &[u8], precision: u8, scale: u8) -> Option<(i128, bool)> {
    let text = str::from_utf8(text).ok()?;
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = (whole.len() + fraction.len()) as i64;
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut exact) = (0_i128, true);
    for (place, digit) in (0..).zip(whole.chars().chain(fraction.chars())) {
        let digit = digit.to_digit(10)?;
        if place < kept {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        } else {
            exact &= digit == 0;
            value = value.checked_add((place == kept && digit >= 5).into())?;
        }
    }
    if kept > digits && value != 0 {
        value = value.checked_mul(10_i128.checked_pow((kept - digits) as u32)?)?;
    }
    (digits > 0 && value < 10_i128.pow(precision.into()))
        .then_some((if mantissa.starts_with('-') { -value } else { value }, exact))
}

pub fn write_decimal(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    if unscaled < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

type WriteCell<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Writes a column's values as unescaped text: timestamps in UTC, binary as Base64.
pub struct CellText<'a>(WriteCell<'a>);

impl<'a> CellText<'a> {
    /// `column` has the Arrow type of some `ColumnType`.
    pub fn new(column: &'a dyn Array) -> Self {
        macro_rules! cells {
            ($array:expr, $write:expr) => {{
                let array = $array;
                Box::new(move |row, out| $write(array.value(row), out))
            }};
        }
        Self(match *column.data_type() {
            DataType::Boolean => cells!(column.as_boolean(), write_boolean),
            DataType::Int8 => cells!(column.as_primitive::<Int8Type>(), write_integer),
            DataType::Int16 => cells!(column.as_primitive::<Int16Type>(), write_integer),
            DataType::Int32 => cells!(column.as_primitive::<Int32Type>(), write_integer),
            DataType::Int64 => cells!(column.as_primitive::<Int64Type>(), write_integer),
            DataType::Float32 => cells!(column.as_primitive::<Float32Type>(), write_float),
            DataType::Float64 => cells!(column.as_primitive::<Float64Type>(), write_float),
            DataType::Decimal128(_, scale) => {
                let array = column.as_primitive::<Decimal128Type>();
                Box::new(move |row, out| write_decimal(array.value(row), scale as u8, out))
            }
            DataType::Date32 => cells!(column.as_primitive::<Date32Type>(), write_date),
            DataType::Timestamp(..) => {
                cells!(column.as_primitive::<TimestampMicrosecondType>(), write_timestamp)
            }
            DataType::Binary => cells!(column.as_binary::<i32>(), write_base64),
            _ => cells!(column.as_string::<i32>(), write_string),
        })
    }

    /// Appends the value in `row`, which the caller knows is not null.
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        self.0(row, out);
    }
}

fn write_string(value: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(value.as_bytes());
}

fn write_boolean(value: bool, out: &mut Vec<u8>) {
    write_string(if value { "true" } else { "false" }, out);
}

fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    write_string(itoa::Buffer::new().format(value), out);
}

fn write_float(value: impl zmij::Float, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = match buffer.format(value) {
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        text => text,
    };
    write_string(text, out);
}

fn write_base64(value: &[u8], out: &mut Vec<u8>) {
    write_string(&base64::engine::general_purpose::STANDARD.encode(value), out);
}

/// Not by way of a `Timestamp`, whose range ends before 9999-12-31, a common "no end" value.
fn utc(time: Micros) -> civil::DateTime {
    civil::datetime(1970, 1, 1, 0, 0, 0, 0).saturating_add(SignedDuration::from_micros(time))
}

fn write_date(days: i32, out: &mut Vec<u8>) {
    let _ = write!(out, "{}", utc(i64::from(days).saturating_mul(24 * HOUR)).date());
}

fn write_timestamp(time: i64, out: &mut Vec<u8>) {
    let printer = jiff::fmt::temporal::DateTimePrinter::new().separator(b' ');
    let _ = printer.print_datetime(&utc(time), out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_round_half_up_and_say_so() {
        for (text, expected) in [
            ("12.5", Some((1250, true))),
            ("-.005", Some((-1, false))),
            ("1.2300", Some((123, true))),
            ("1e2", Some((10000, true))),
            ("5e-9", Some((0, false))),
            ("999.995", None),
            ("1e999", None),
            ("1,5", None),
            (".", None),
        ] {
            assert_eq!(parse_decimal(text.as_bytes(), 5, 2), expected, "{text}");
        }
    }

    #[test]
    fn decimals_are_written_with_their_scale() {
        for (unscaled, scale, expected) in [(-5, 2, "-0.05"), (1250, 2, "12.50"), (7, 0, "7")] {
            let mut out = Vec::new();
            write_decimal(unscaled, scale, &mut out);
            assert_eq!(out, expected.as_bytes());
        }
    }
}
