//! Comparisons and tests, in three-valued logic.

use std::sync::Arc;

use arrow_arith::boolean;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, BooleanArray, Datum};
use arrow_buffer::NullBuffer;
use arrow_ord::cmp;
use arrow_schema::{ArrowError, DataType};
use foldhash::HashSet;

use super::Site;
use crate::model::{ColumnType, Result};
use crate::sql::call::{Call, Computed, Miss, Values, filled};
use crate::sql::expr::{Expr, pick};
use crate::sql::types::{common, compared_as, is_integer, is_text};

/// Up to this many, comparing with each item of an IN list beats hashing.
const SHORT_LIST: usize = 4;

type Comparison = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;
type Meet = fn(ColumnType, ColumnType) -> Option<ColumnType>;

/// `None` if all are bare NULLs.
pub fn meeting_type<'a>(
    values: impl IntoIterator<Item = &'a Expr>,
    meet: Meet,
) -> Result<Option<ColumnType>> {
    let mut met = None;
    for value in values {
        let Some(kind) = value.kind else { continue };
        let so_far = met.unwrap_or(kind);
        let misfit = || value.place.error(format_args!("{kind} does not go with {so_far}"));
        met = Some(meet(so_far, kind).ok_or_else(|| misfit().hint("CAST one of them"))?);
    }
    Ok(met)
}

fn unify(site: &mut Site, meet: Meet) -> Result<ColumnType> {
    let kind = meeting_type(&site.arguments, meet)?.unwrap_or(ColumnType::String);
    site.convert_all(kind)?;
    Ok(kind)
}

/// Arrow orders floats by their bits; in SQL, -0 is 0 and every NaN is the greatest value.
fn canonical(values: &Values) -> Values {
    let array: ArrayRef = match values.array.data_type() {
        DataType::Float64 => Arc::new(
            (values.array.as_primitive::<Float64Type>())
                .unary::<_, Float64Type>(|it| if it.is_nan() { f64::NAN } else { it + 0.0 }),
        ),
        DataType::Float32 => Arc::new(
            (values.array.as_primitive::<Float32Type>())
                .unary::<_, Float32Type>(|it| if it.is_nan() { f32::NAN } else { it + 0.0 }),
        ),
        _ => values.array.clone(),
    };
    Values { array, constant: values.constant }
}

fn compare(test: Comparison, left: &Values, right: &Values) -> Result<Values, ArrowError> {
    let array = Arc::new(test(&canonical(left), &canonical(right))?);
    Ok(Values { array, constant: left.constant && right.constant })
}

/// The AND (decided by false) or OR (by true) of tests that cannot fail.
fn combine(
    decided_by: bool,
    rows: usize,
    tests: impl IntoIterator<Item = Result<Values, ArrowError>>,
) -> Computed {
    let (mut decided, mut known) = (filled(false, rows), filled(true, rows));
    for test in tests {
        let test = test?;
        decided = &decided | &test.rows_that_are(decided_by, rows);
        known = &known & &test.valid(rows);
    }
    let nulls = NullBuffer::new(&decided | &known);
    Ok(Arc::new(BooleanArray::new(if decided_by { decided } else { !&decided }, Some(nulls))))
}

pub fn comparison(mut site: Site) -> Result<Expr> {
    let test: Comparison = match site.name {
        "=" => cmp::eq,
        "<>" => cmp::neq,
        "<" => cmp::lt,
        "<=" => cmp::lt_eq,
        ">" => cmp::gt,
        ">=" => cmp::gt_eq,
        _ => cmp::not_distinct,
    };
    unify(&mut site, compared_as)?;
    site.call(ColumnType::Boolean, move |call| {
        Ok(compare(test, &call.arguments[0], &call.arguments[1])?.array)
    })
}

pub fn between(mut site: Site) -> Result<Expr> {
    unify(&mut site, compared_as)?;
    site.call(ColumnType::Boolean, |call| {
        let bound = |test, index: usize| compare(test, &call.arguments[0], &call.arguments[index]);
        combine(false, call.rows(), [bound(cmp::gt_eq, 1), bound(cmp::lt_eq, 2)])
    })
}

pub fn among(mut site: Site) -> Result<Expr> {
    let kind = unify(&mut site, compared_as)?;
    let constants: Option<Vec<_>> = site.arguments[1..].iter().map(Expr::as_constant).collect();
    let hashable = is_text(kind) || is_integer(kind);
    if !(hashable && constants.is_some_and(|list| list.len() > SHORT_LIST)) {
        return site.call(ColumnType::Boolean, |call| {
            let equals = |item| compare(cmp::eq, &call.arguments[0], item);
            combine(true, call.rows(), call.arguments[1..].iter().map(equals))
        });
    }
    site.convert_all(if is_text(kind) { ColumnType::String } else { ColumnType::BigInt })?;
    let list = site.arguments.drain(1..).filter_map(|item| item.as_constant());
    let (nulls, list): (Vec<_>, Vec<_>) = list.partition(|item| item.array.is_null(0));
    let absent = if nulls.is_empty() { Ok(false) } else { Err(Miss::Null) };
    if is_text(kind) {
        let set: HashSet<String> = list.iter().map(|item| item.text()(0).to_owned()).collect();
        return site.call(ColumnType::Boolean, move |call| {
            let text = call.arguments[0].text();
            call.booleans(|row| if set.contains(text(row)) { Ok(true) } else { absent })
        });
    }
    let set: HashSet<i64> = list.iter().map(|item| item.integer()(0)).collect();
    site.call(ColumnType::Boolean, move |call| {
        let number = call.arguments[0].integer();
        call.booleans(|row| if set.contains(&number(row)) { Ok(true) } else { absent })
    })
}

/// As in Hive, null if any argument is.
pub fn extreme(mut site: Site) -> Result<Expr> {
    let beats: Comparison = if site.name == "greatest" { cmp::gt } else { cmp::lt };
    let kind = unify(&mut site, common)?;
    site.call(kind, move |call| {
        let (rows, mut best) = (call.rows(), call.arguments[0].clone());
        for other in &call.arguments[1..] {
            let wins =
                &compare(beats, other, &best)?.rows_that_are(true, rows) | &!&other.valid(rows);
            let choices: Vec<_> = wins.iter().map(usize::from).collect();
            let (arguments, wanted) = (&[best, other.clone()], call.wanted.clone());
            let mut pair = Call { arguments, wanted, failures: call.failures, ..*call };
            best = Values { array: pick(&mut pair, &choices)?, constant: false };
        }
        Ok(best.array)
    })
}

pub fn not(call: &mut Call) -> Computed {
    Ok(Arc::new(boolean::not(call.arguments[0].array.as_boolean())?))
}

pub fn is<const WANTED: bool>(call: &mut Call) -> Computed {
    Ok(Arc::new(BooleanArray::new(call.arguments[0].rows_that_are(WANTED, call.rows()), None)))
}

pub fn is_null(call: &mut Call) -> Computed {
    Ok(Arc::new(boolean::is_null(&call.arguments[0].array)?))
}

pub fn is_not_null(call: &mut Call) -> Computed {
    Ok(Arc::new(boolean::is_not_null(&call.arguments[0].array)?))
}
