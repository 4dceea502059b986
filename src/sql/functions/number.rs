//! Arithmetic. Integers and decimals are exact or fail; dividing by zero gives null, as in Hive.

use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};

use super::Site;
use crate::model::ColumnType::{self, BigInt, Double};
use crate::model::Result;
use crate::sql::call::{Call, Computed, Miss, Outcome, Values};
use crate::sql::cast::{coerce, double_of, power, rescale, unscaled_double};
use crate::sql::expr::Expr;
use crate::sql::types::{PRECISION_MAX, decimal, digits, scale_of};

const OVERFLOW: Miss = Miss::Fail("the number is too large for its type");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Remainder,
    /// The remainder with the sign of the divisor.
    Modulus,
}

impl Operation {
    fn exact(self, a: i128, b: i128) -> Outcome<i128> {
        match self {
            Self::Add => a.checked_add(b).ok_or(OVERFLOW),
            Self::Subtract => a.checked_sub(b).ok_or(OVERFLOW),
            Self::Multiply => a.checked_mul(b).ok_or(OVERFLOW),
            Self::Remainder => a.checked_rem(b).ok_or(Miss::Null),
            Self::Modulus => {
                let rest = a.checked_rem(b).ok_or(Miss::Null)?;
                Ok(if rest != 0 && (rest < 0) != (b < 0) { rest + b } else { rest })
            }
        }
    }

    fn double(self, a: f64, b: f64) -> Outcome<f64> {
        match self {
            Self::Add => Ok(a + b),
            Self::Subtract => Ok(a - b),
            Self::Multiply => Ok(a * b),
            _ if b == 0.0 => Err(Miss::Null),
            Self::Remainder => Ok(a % b),
            Self::Modulus => Ok((a % b + b) % b),
        }
    }
}

/// Reads a bigint, or a decimal without its point.
fn unscaled(values: &Values, kind: ColumnType) -> impl Fn(usize) -> i128 {
    let integer = (kind == BigInt).then(|| values.integer());
    move |row| match integer {
        Some(integer) => integer(row).into(),
        None => values.primitive::<Decimal128Type>()(row),
    }
}

/// Builds a bigint or a decimal, whichever the call gives.
fn exact_results(call: &mut Call, value: impl Fn(usize) -> Outcome<i128>) -> Computed {
    let ColumnType::Decimal { precision, .. } = call.kind else {
        return call.primitives::<Int64Type>(|row| value(row)?.try_into().map_err(|_| OVERFLOW));
    };
    let limit = power(precision).unsigned_abs();
    call.primitives::<Decimal128Type>(|row| {
        Some(value(row)?).filter(|it| it.unsigned_abs() < limit).ok_or(OVERFLOW)
    })
}

fn double_results(call: &mut Call, value: impl Fn(f64, f64) -> Outcome<f64>) -> Computed {
    let (a, b) = (call.arguments[0].double(), call.arguments[1].double());
    call.primitives::<Float64Type>(|row| value(a(row), b(row)))
}

pub fn arithmetic(mut site: Site) -> Result<Expr> {
    let operation = match site.name {
        "+" => Operation::Add,
        "-" => Operation::Subtract,
        "*" => Operation::Multiply,
        "pmod" => Operation::Modulus,
        _ => Operation::Remainder,
    };
    let (left, right) = (site.arguments[0].kind(), site.arguments[1].kind());
    let shape = digits(left).zip(digits(right)).map(|(a, b)| match operation {
        Operation::Multiply => (a.0 + b.0, a.1 + b.1),
        _ => (a.0.max(b.0) + 1, a.1.max(b.1)),
    });
    let Some((whole, scale)) = shape.filter(|shape| shape.1 <= PRECISION_MAX) else {
        site.convert_all(Double)?;
        return site.call(Double, move |call| double_results(call, |a, b| operation.double(a, b)));
    };
    let result = if (left, right) == (BigInt, BigInt) { BigInt } else { decimal(whole, scale) };
    let factor =
        |kind| if operation == Operation::Multiply { 1 } else { power(scale - scale_of(kind)) };
    let factors = [factor(left), factor(right)];
    site.call(result, move |call| {
        let (a, b) = (unscaled(&call.arguments[0], left), unscaled(&call.arguments[1], right));
        let aligned = |value: i128, factor| match factor {
            1 => Ok(value),
            _ => value.checked_mul(factor).ok_or(OVERFLOW),
        };
        exact_results(call, |row| {
            operation.exact(aligned(a(row), factors[0])?, aligned(b(row), factors[1])?)
        })
    })
}

pub fn divide(call: &mut Call) -> Computed {
    double_results(call, |a, b| if b == 0.0 { Err(Miss::Null) } else { Ok(a / b) })
}

pub fn div(mut site: Site) -> Result<Expr> {
    if site.arguments.iter().any(|argument| argument.kind() != BigInt) {
        let zone = site.zone;
        site.convert_all(Double)?;
        return coerce(site.call(Double, divide)?, BigInt, zone);
    }
    site.call(BigInt, |call| {
        let (a, b) = (call.arguments[0].integer(), call.arguments[1].integer());
        call.primitives::<Int64Type>(|row| match b(row) {
            0 => Err(Miss::Null),
            divisor => a(row).checked_div(divisor).ok_or(OVERFLOW),
        })
    })
}

/// A function of one number, for doubles and for unscaled values.
fn unary(
    site: Site,
    exact_result: ColumnType,
    exact: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
    double: impl Fn(f64, &mut Vec<u8>) -> f64 + Send + Sync + 'static,
) -> Result<Expr> {
    let kind = site.arguments[0].kind();
    if kind == Double {
        return site.call(Double, move |call| {
            let (value, mut scratch) = (call.arguments[0].double(), Vec::new());
            call.primitives::<Float64Type>(|row| Ok(double(value(row), &mut scratch)))
        });
    }
    site.call(exact_result, move |call| {
        let value = unscaled(&call.arguments[0], kind);
        exact_results(call, |row| exact(value(row)).ok_or(OVERFLOW))
    })
}

pub fn abs(site: Site) -> Result<Expr> {
    let kind = site.arguments[0].kind();
    unary(site, kind, i128::checked_abs, |value, _| value.abs())
}

pub fn negative(site: Site) -> Result<Expr> {
    let kind = site.arguments[0].kind();
    unary(site, kind, i128::checked_neg, |value, _| -value)
}

/// `floor` and `ceil`, which give a bigint.
pub fn whole(site: Site) -> Result<Expr> {
    let (zone, unit) = (site.zone, power(scale_of(site.arguments[0].kind())));
    let rounded = if site.name == "floor" {
        unary(site, BigInt, move |it| Some(it.div_euclid(unit)), |it, _| it.floor())
    } else {
        unary(site, BigInt, move |it| Some(-(-it).div_euclid(unit)), |it, _| it.ceil())
    };
    coerce(rounded?, BigInt, zone)
}

pub fn round(site: Site) -> Result<Expr> {
    let limit = i64::from(PRECISION_MAX);
    let places = site.constant_integer_or(1, 0)?.clamp(-limit, limit);
    let (kept, zeros) = (places.max(0) as u8, (-places).max(0) as u8);
    let kind = site.arguments[0].kind();
    let (whole, from) = digits(kind).unwrap_or_default();
    let to = from.min(kept);
    let result = if kind == BigInt { BigInt } else { decimal(whole + 1, to) };
    let rounded = move |value, from: u8, to| rescale(rescale(value, from + zeros, to)?, 0, zeros);
    let double = move |value: f64, scratch: &mut Vec<u8>| {
        let unscaled = unscaled_double(if zeros > 0 { value.trunc() } else { value }, kept);
        // A double too large for this has no digits left to round.
        unscaled.and_then(|it| double_of(rounded(it, 0, 0)?, kept, scratch)).unwrap_or(value)
    };
    unary(site, result, move |value| rounded(value, from, to), double)
}
