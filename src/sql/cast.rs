//! CAST, TRY_CAST and the conversions that operators and functions make unasked.

use arrow_array::ArrowPrimitiveType;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType,
};
use jiff::tz::TimeZone;

use super::calendar;
use super::call::{Call, Computed, Miss, Values};
use super::expr::Expr;
use super::types::{digits, is_float, is_number, is_text, is_time, scale_of};
use crate::model::{
    CellText, ColumnType, Micros, Result, SECOND, parse_boolean, parse_decimal, write_decimal,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Misfit {
    Fails,
    IsNull,
}

/// Reads a row's value; `None` if it does not convert.
type Reader<'a, T> = Box<dyn FnMut(usize) -> Option<T> + 'a>;

pub fn cast(value: Expr, to: ColumnType, misfit: Misfit, zone: &TimeZone) -> Result<Expr> {
    use ColumnType::{Binary, Boolean, Timestamp};
    let Some(from) = value.kind else { return Ok(Expr::null(value.place, Some(to))) };
    if from == to || is_text(from) && to == ColumnType::String {
        return Ok(Expr { kind: Some(to), ..value });
    }
    let either =
        |a: fn(ColumnType) -> bool, b: fn(ColumnType) -> bool| a(from) && b(to) || a(to) && b(from);
    let allowed = either(is_text, |_| true)
        || either(is_time, is_time)
        || either(is_number, |other| is_number(other) || matches!(other, Boolean | Timestamp));
    if !allowed {
        return Err(value.place.error(format_args!("cannot cast {from} to {to}")));
    }
    let miss = match misfit {
        Misfit::IsNull => Miss::Null,
        Misfit::Fails if from == Binary => Miss::Fail("the value is not UTF-8"),
        Misfit::Fails => Miss::Fail(misfit_reason(to)),
    };
    let conversion = Conversion { from, to, miss, zone: zone.clone() };
    Expr::call(value.place, to, vec![value], move |call| conversion.run(call))
}

/// A conversion that the query did not spell out. As in Hive, a string that is not of the type
/// is null; a constant one is a mistake in the query.
pub fn coerce(value: Expr, to: ColumnType, zone: &TimeZone) -> Result<Expr> {
    let lenient = is_text(value.kind()) && value.as_constant().is_none();
    cast(value, to, if lenient { Misfit::IsNull } else { Misfit::Fails }, zone)
}

fn misfit_reason(to: ColumnType) -> &'static str {
    match to {
        ColumnType::Boolean => "cannot cast the value to boolean",
        ColumnType::TinyInt => "cannot cast the value to tinyint",
        ColumnType::SmallInt => "cannot cast the value to smallint",
        ColumnType::Int => "cannot cast the value to int",
        ColumnType::BigInt => "cannot cast the value to bigint",
        ColumnType::Float => "cannot cast the value to float",
        ColumnType::Double => "cannot cast the value to double",
        ColumnType::Decimal { .. } => "cannot cast the value to decimal",
        ColumnType::Date => "cannot cast the value to date",
        ColumnType::Timestamp => "cannot cast the value to timestamp",
        _ => "cannot cast the value to string",
    }
}

struct Conversion {
    from: ColumnType,
    to: ColumnType,
    miss: Miss,
    zone: TimeZone,
}

impl Conversion {
    fn run(&self, call: &mut Call) -> Computed {
        let values = &call.arguments[0];
        match self.to {
            ColumnType::TinyInt => self.integers::<Int8Type>(call),
            ColumnType::SmallInt => self.integers::<Int16Type>(call),
            ColumnType::Int => self.integers::<Int32Type>(call),
            ColumnType::BigInt => self.integers::<Int64Type>(call),
            ColumnType::Decimal { precision, scale } => {
                let (mut read, limit) = (self.unscaled(values, Some(scale)), power(precision));
                self.fill::<Decimal128Type>(call, |row| read(row).filter(|it| it.abs() < limit))
            }
            ColumnType::Double => self.fill::<Float64Type>(call, self.doubles(values)),
            ColumnType::Float => {
                let mut read = self.doubles(values);
                let narrow = |wide: f64| {
                    Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite())
                };
                self.fill::<Float32Type>(call, |row| narrow(read(row)?))
            }
            ColumnType::Boolean if is_text(self.from) => {
                let text = values.bytes();
                call.booleans(|row| parse_boolean(text(row).trim_ascii()).ok_or(self.miss))
            }
            ColumnType::Boolean => {
                let mut read = self.doubles(values);
                call.booleans(|row| Ok(read(row).ok_or(self.miss)? != 0.0))
            }
            ColumnType::Timestamp => {
                self.fill::<TimestampMicrosecondType>(call, self.times(values))
            }
            ColumnType::Date => {
                let mut read = self.times(values);
                self.fill::<Date32Type>(call, |row| Some(calendar::day_of(read(row)?, &self.zone)))
            }
            ColumnType::String | ColumnType::Binary => self.strings(call, usize::MAX),
            ColumnType::Varchar(length) => self.strings(call, length.into()),
            ColumnType::Char(length) => self.strings(call, length.into()),
        }
    }

    fn fill<T: ArrowPrimitiveType>(
        &self,
        call: &mut Call,
        mut read: impl FnMut(usize) -> Option<T::Native>,
    ) -> Computed {
        call.primitives::<T>(|row| read(row).ok_or(self.miss))
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(&self, call: &mut Call) -> Computed {
        let mut read = self.unscaled(&call.arguments[0], None);
        self.fill::<T>(call, |row| read(row)?.try_into().ok())
    }

    /// The value rounded to `scale` places or, without one, cut to a whole number.
    fn unscaled<'a>(&self, values: &'a Values, scale: Option<u8>) -> Reader<'a, i128> {
        if is_text(self.from) {
            let text = values.text();
            return Box::new(move |row| match scale {
                Some(scale) => Some(parse_decimal(text(row).trim_ascii().as_bytes(), 38, scale)?.0),
                None => parse_whole(text(row).trim_ascii()),
            });
        }
        if is_float(self.from) {
            let mut read = self.doubles(values);
            return Box::new(move |row| match scale {
                Some(scale) => unscaled_double(read(row)?, scale),
                None => read(row).filter(|it| it.is_finite()).map(|it| it as i128),
            });
        }
        let (mut read, from) = exact(values, self.from);
        match scale {
            Some(to) if to != from => Box::new(move |row| rescale(read(row)?, from, to)),
            None if from > 0 => Box::new(move |row| Some(read(row)? / power(from))),
            _ => read,
        }
    }

    fn doubles<'a>(&self, values: &'a Values) -> Reader<'a, f64> {
        match self.from {
            ColumnType::Double => widened::<Float64Type, _>(values),
            ColumnType::Float => widened::<Float32Type, _>(values),
            ColumnType::Int => widened::<Int32Type, _>(values),
            ColumnType::BigInt => Box::new(move |row| Some(values.integer()(row) as f64)),
            text if is_text(text) => {
                let text = values.bytes();
                Box::new(move |row| fast_float2::parse(text(row).trim_ascii()).ok())
            }
            other => {
                let ((mut read, scale), mut digits) = (exact(values, other), Vec::new());
                Box::new(move |row| double_of(read(row)?, scale, &mut digits))
            }
        }
    }

    fn times<'a>(&'a self, values: &'a Values) -> Reader<'a, Micros> {
        match self.from {
            ColumnType::Timestamp => widened::<TimestampMicrosecondType, _>(values),
            ColumnType::Date => {
                let days = values.primitive::<Date32Type>();
                Box::new(move |row| calendar::midnight(days(row), &self.zone))
            }
            text if is_text(text) => {
                let text = values.text();
                Box::new(move |row| calendar::parse(text(row), &self.zone))
            }
            _ => {
                let mut read = self.unscaled(values, Some(SECOND.ilog10() as u8));
                Box::new(move |row| calendar::checked(read(row)?.try_into().ok()?))
            }
        }
    }

    fn strings(&self, call: &mut Call, length: usize) -> Computed {
        let values = &call.arguments[0];
        let cells = CellText::new(values.array.as_ref());
        call.strings(|row, out| {
            let start = out.bytes.len();
            match self.from {
                ColumnType::Timestamp => calendar::write(values.time()(row), &self.zone, out)?,
                ColumnType::Binary => {
                    out.push(str::from_utf8(values.bytes()(row)).map_err(|_| self.miss)?)?;
                }
                _ => cells.write(values.index(row), &mut out.bytes),
            }
            if out.bytes.len() - start > length {
                let text = str::from_utf8(&out.bytes[start..]).map_err(|_| self.miss)?;
                let end = text.char_indices().nth(length).map_or(text.len(), |(end, _)| end);
                out.bytes.truncate(start + end);
            }
            Ok(())
        })
    }
}

fn widened<'a, T: ArrowPrimitiveType<Native: Into<W>>, W>(values: &'a Values) -> Reader<'a, W> {
    let read = values.primitive::<T>();
    Box::new(move |row| Some(read(row).into()))
}

/// The unscaled values of an integer, decimal, boolean or timestamp (in seconds), and their scale.
fn exact(values: &Values, kind: ColumnType) -> (Reader<'_, i128>, u8) {
    let read = match kind {
        ColumnType::TinyInt => widened::<Int8Type, _>(values),
        ColumnType::SmallInt => widened::<Int16Type, _>(values),
        ColumnType::Int => widened::<Int32Type, _>(values),
        ColumnType::BigInt => widened::<Int64Type, _>(values),
        ColumnType::Timestamp => return (widened::<TimestampMicrosecondType, _>(values), 6),
        _ if digits(kind).is_some() => widened::<Decimal128Type, _>(values),
        _ => Box::new(|row| Some(values.array.as_boolean().value(values.index(row)).into())),
    };
    (read, scale_of(kind))
}

/// As in Hive, `'12.9'` is 12.
fn parse_whole(text: &str) -> Option<i128> {
    if let Ok(whole) = text.parse::<i64>() {
        return Some(whole.into());
    }
    Some(parse_decimal(text.as_bytes(), 38, 18)?.0 / power(18))
}

pub fn power(exponent: u8) -> i128 {
    10_i128.pow(exponent.into())
}

/// Rounds half away from zero.
pub fn rescale(unscaled: i128, from: u8, to: u8) -> Option<i128> {
    if to >= from {
        return unscaled.checked_mul(power(to - from));
    }
    let Some(unit) = 10_i128.checked_pow((from - to).into()) else { return Some(0) };
    Some(unscaled / unit + i128::from((unscaled % unit).abs() >= unit / 2) * unscaled.signum())
}

/// Rounds the digits that the double is printed with, so 1.005 goes up to 1.01.
pub fn unscaled_double(value: f64, scale: u8) -> Option<i128> {
    Some(parse_decimal(zmij::Buffer::new().format(value).as_bytes(), 38, scale)?.0)
}

/// The nearest double. `digits` is scratch space.
pub fn double_of(unscaled: i128, scale: u8, digits: &mut Vec<u8>) -> Option<f64> {
    if unscaled.abs() < 1 << f64::MANTISSA_DIGITS && scale <= 18 {
        return Some(unscaled as i64 as f64 / 10_i64.pow(scale.into()) as f64);
    }
    digits.clear();
    write_decimal(unscaled, scale, digits);
    fast_float2::parse(digits).ok()
}
