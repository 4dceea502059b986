//! `SELECT ... FROM logs WHERE ...`, planned once and run on whole batches.
//!
//! `syntax` reads the text, `bind` and `projection` type it, `expr` runs it, and `functions` holds
//! the table of all that can be called. Three things always hold, and `tests/it/sql` has a module
//! for each:
//!
//! - `secrets`: the text may hold a key, so no error, name or `Debug` output shows a literal.
//! - `failures`: a row fails alone, and only for a value that its result needs.
//! - `masking`: a field that is left out or masked does not come back through `*` or `_extra`.

mod bind;
mod calendar;
mod call;
mod cast;
mod conform;
mod expr;
mod extra;
mod functions;
mod place;
mod projection;
mod syntax;
mod types;

use std::fmt;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use arrow_select::filter::{FilterBuilder, filter_record_batch};
use jiff::tz::TimeZone;

use self::bind::Binder;
use self::call::{Failure, filled};
pub use self::conform::{check_conform, conform};
use self::expr::{Batch, Expr};
use self::place::Place;
use self::projection::Projection;
use self::syntax::Item;
use crate::model::{Result, Schema};

pub struct Query {
    filter: Option<Expr>,
    projection: Projection,
    arrow: SchemaRef,
    /// For each input column, whether the select list reads it.
    projected: Vec<bool>,
    only_filters: bool,
}

#[derive(Debug)]
pub struct Selected {
    pub rows: RecordBatch,
    /// The input row of each output row; `None` if all were kept.
    pub kept: Option<Vec<u32>>,
    /// Input rows in order, each once, with a reason that shows no value.
    pub failed: Vec<(u32, String)>,
}

impl Query {
    /// The columns of `available` that the query needs, in that order.
    pub fn fields_read(sql: &str, stars: &Schema, available: &Schema) -> Result<Vec<String>> {
        let query = Self::plan(sql, stars, available, TimeZone::UTC)?;
        let mut read = query.projected;
        query.filter.iter().for_each(|filter| filter.mark_columns(&mut read));
        Ok(available.names().zip(read).filter(|it| it.1).map(|it| it.0.to_owned()).collect())
    }

    /// `*` stands for `stars`, batches will have the columns of `input`, and times are read and
    /// written in `zone`.
    pub fn plan(sql: &str, stars: &Schema, input: &Schema, zone: TimeZone) -> Result<Self> {
        let (statement, tables) = syntax::parse(sql)?;
        let binder =
            Binder { input, tables: &tables, zone: &zone, hidden: &[], near_secret: false };
        let projection = projection::plan(&statement.items, stars, binder)?;
        let filter = statement
            .filter
            .map(|filter| functions::choice::condition(binder.bind(&filter)?, &zone))
            .transpose()?;
        let only_filters = matches!(
            statement.items.as_slice(),
            [Item::Star(star)] if star.except.is_empty() && star.replace.is_empty()
        );
        if projection.values.is_empty() && !only_filters {
            return Err(Place::START
                .error("the query selects no column")
                .hint("name the columns to keep"));
        }
        let mut projected = vec![false; input.columns.len()];
        projection.values.iter().for_each(|value| value.mark_columns(&mut projected));
        Ok(Self { filter, arrow: projection.schema.arrow(), projection, projected, only_filters })
    }

    pub fn schema(&self) -> &Schema {
        &self.projection.schema
    }

    /// Whether the select list is `*` and nothing else.
    pub fn only_filters(&self) -> bool {
        self.only_filters
    }

    /// The columns that `*` left out because they could repeat a hidden field.
    pub fn withheld(&self) -> &[String] {
        &self.projection.withheld
    }

    pub fn run(&self, rows: &RecordBatch) -> Selected {
        let Some(filter) = &self.filter else {
            return self.project(rows.columns(), rows.num_rows());
        };
        let count = rows.num_rows();
        let mut batch = Batch::new(rows.columns(), count);
        let passed = batch.evaluate(filter, &filled(true, count)).rows_that_are(true, count);
        let passed = &passed & &batch.sound_since(0);
        if passed.count_set_bits() == count {
            return self.project(rows.columns(), count);
        }
        let kept: Vec<u32> = passed.set_indices_u32().collect();
        let sieve = FilterBuilder::new(&BooleanArray::new(passed, None)).optimize().build();
        let narrow = |(column, projected): (&ArrayRef, &bool)| match projected {
            true => sieve.filter(column).expect("the filter is as long as the batch"),
            false => column.clone(),
        };
        let columns: Vec<_> = rows.columns().iter().zip(&self.projected).map(narrow).collect();
        let selected = self.project(&columns, kept.len());
        let mut failed = reasons(batch.failures);
        failed.extend(selected.failed.into_iter().map(|(row, why)| (kept[row as usize], why)));
        failed.sort_by_key(|failure| failure.0);
        let kept = match selected.kept {
            Some(sound) => sound.into_iter().map(|row| kept[row as usize]).collect(),
            None => kept,
        };
        Selected { rows: selected.rows, kept: Some(kept), failed }
    }

    fn project(&self, columns: &[ArrayRef], count: usize) -> Selected {
        let mut batch = Batch::new(columns, count);
        let columns = self.projection.values.iter().map(|value| batch.column(value)).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let rows = RecordBatch::try_new_with_options(self.arrow.clone(), columns, &options);
        Selected::without(rows.expect("the plan was type-checked"), reasons(batch.failures))
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query").field("schema", self.schema()).finish_non_exhaustive()
    }
}

impl Selected {
    fn without(rows: RecordBatch, mut failed: Vec<(u32, String)>) -> Self {
        if failed.is_empty() {
            return Self { rows, kept: None, failed };
        }
        failed.sort_by_key(|failure| failure.0);
        failed.dedup_by_key(|failure| failure.0);
        let mut sound = vec![true; rows.num_rows()];
        failed.iter().for_each(|failure| sound[failure.0 as usize] = false);
        let sound = BooleanArray::from(sound);
        let rows = filter_record_batch(&rows, &sound).expect("the filter is as long as the batch");
        Self { rows, kept: Some(sound.values().set_indices_u32().collect()), failed }
    }
}

/// The first failure of each row.
fn reasons(mut failures: Vec<Failure>) -> Vec<(u32, String)> {
    failures.sort_by_key(|failure| failure.row);
    failures.dedup_by_key(|failure| failure.row);
    failures.into_iter().map(|it| (it.row, it.place.describe(it.reason))).collect()
}
