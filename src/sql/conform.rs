//! Fits rows to a table's columns: by name, and without changing any value.

use arrow_array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_ord::cmp;
use jiff::tz::TimeZone;

use super::Selected;
use super::call::filled;
use super::cast::{Misfit, cast};
use super::expr::{Batch, Expr, Form};
use super::place::Place;
use super::types::{is_number, is_text};
use crate::model::{Column, ColumnType, Error, Result, Schema};

/// Refuses a pair of types for which few values would come through whole.
pub fn check_conform(from: &Schema, to: &Schema) -> Result<()> {
    for Column { name, kind: wanted } in &to.columns {
        let Some(given) = from.index_of(name).map(|index| from.columns[index].kind) else {
            continue;
        };
        let narrows = (given, *wanted) == (ColumnType::Double, ColumnType::Float);
        let numbers = is_number(given) && is_number(*wanted) && !narrows;
        let bytes = is_text(given) && *wanted == ColumnType::Binary;
        if !(given == *wanted || is_text(*wanted) || numbers || bytes) {
            return Err(Error::config(format!(
                "column `{name}` is {given}, but {wanted} in the table"
            ))
            .hint(format!("write CAST(... AS {wanted}) AS {name} in `sql`"))
            .key("table"));
        }
    }
    Ok(())
}

/// A missing column is null. A row with a value that its column cannot hold fails.
pub fn conform(rows: &RecordBatch, from: &Schema, to: &Schema) -> Selected {
    let count = rows.num_rows();
    let (mut columns, mut failed) = (Vec::new(), Vec::new());
    for Column { name, kind } in &to.columns {
        let Some(index) = from.index_of(name) else {
            columns.push(new_null_array(&kind.arrow(), count));
            continue;
        };
        let (column, changed) = convert(rows, index, from.columns[index].kind, *kind)
            .unwrap_or_else(|| (new_null_array(&kind.arrow(), count), filled(true, count)));
        let reason = || format!("column `{name}`: the value does not fit the table's {kind}");
        failed.extend(changed.set_indices().map(|row| (row as u32, reason())));
        columns.push(column);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(count));
    let rows = RecordBatch::try_new_with_options(to.arrow(), columns, &options);
    Selected::without(rows.expect("each column was cast to its type"), failed)
}

/// The converted column, and the rows whose value does not survive the way back.
fn convert(
    rows: &RecordBatch,
    index: usize,
    from: ColumnType,
    to: ColumnType,
) -> Option<(arrow_array::ArrayRef, BooleanBuffer)> {
    let count = rows.num_rows();
    let through = |kinds: &[ColumnType]| {
        let column = Expr { place: Place::START, kind: Some(from), form: Form::Column(index) };
        let step = |value, kind: &ColumnType| cast(value, *kind, Misfit::IsNull, &TimeZone::UTC);
        Some(Batch::new(rows.columns(), count).column(&kinds.iter().try_fold(column, step).ok()?))
    };
    let converted = through(&[to])?;
    let changed = match to {
        _ if from == to => return Some((converted, filled(false, count))),
        ColumnType::String if from != ColumnType::Binary => {
            return Some((converted, filled(false, count)));
        }
        ColumnType::Varchar(_) | ColumnType::Char(_) if from != ColumnType::Binary => {
            cmp::distinct(&converted, &through(&[ColumnType::String])?)
        }
        _ => cmp::distinct(rows.column(index), &through(&[to, from])?),
    };
    Some((converted, changed.ok()?.into_parts().0))
}
