//! Which types meet, and in which type, after Hive.

use crate::model::ColumnType::{self, *};

pub const PRECISION_MAX: u8 = 38;

pub fn is_text(kind: ColumnType) -> bool {
    matches!(kind, String | Varchar(_) | Char(_))
}

pub fn is_integer(kind: ColumnType) -> bool {
    matches!(kind, TinyInt | SmallInt | Int | BigInt)
}

pub fn is_float(kind: ColumnType) -> bool {
    matches!(kind, Float | Double)
}

pub fn is_number(kind: ColumnType) -> bool {
    is_float(kind) || digits(kind).is_some()
}

pub fn is_time(kind: ColumnType) -> bool {
    matches!(kind, Date | Timestamp)
}

/// The digits before and after the point, for integers and decimals.
pub fn digits(kind: ColumnType) -> Option<(u8, u8)> {
    match kind {
        TinyInt => Some((3, 0)),
        SmallInt => Some((5, 0)),
        Int => Some((10, 0)),
        BigInt => Some((19, 0)),
        Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    }
}

pub fn scale_of(kind: ColumnType) -> u8 {
    digits(kind).map_or(0, |(_, scale)| scale)
}

/// Gives up whole digits past the limit: a value that needs them fails, and none is rounded.
pub fn decimal(whole: u8, scale: u8) -> ColumnType {
    Decimal { precision: (whole + scale).clamp(1, PRECISION_MAX), scale }
}

/// The type of an expression that may give either.
pub fn common(a: ColumnType, b: ColumnType) -> Option<ColumnType> {
    if a == b {
        return Some(a);
    }
    if is_text(a) || is_text(b) {
        return (a != Binary && b != Binary).then_some(String);
    }
    match (digits(a), digits(b)) {
        (Some(x), Some(y)) if is_integer(a) && is_integer(b) => Some(if x > y { a } else { b }),
        (Some(x), Some(y)) => Some(decimal(x.0.max(y.0), x.1.max(y.1))),
        _ if is_number(a) && is_number(b) => {
            Some(if a == Double || b == Double { Double } else { Float })
        }
        _ => (is_time(a) && is_time(b)).then_some(Timestamp),
    }
}

/// The type in which two values are compared: a string is read as what it is compared with.
pub fn compared_as(a: ColumnType, b: ColumnType) -> Option<ColumnType> {
    match if is_text(a) { (a, b) } else { (b, a) } {
        (first, other) if !is_text(first) || is_text(other) => common(a, b),
        // A double would take neighbouring 64-bit ids for the same.
        (_, BigInt) => Some(decimal(26, 12)),
        (_, other) if digits(other).is_some() => Some(Double),
        (_, other) => Some(other),
    }
}
