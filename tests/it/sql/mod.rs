//! Queries on batches, through the library.

mod conform;
mod failures;
mod functions;
mod masking;
mod refusals;
mod secrets;

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use jiff::tz::TimeZone;
use logferry::model::{CellText, Column, ColumnType, Result, Schema};
use logferry::sql::{Query, Selected};

/// Rows, written as cells between `|`, with `NULL` for null.
struct Table {
    schema: Schema,
    rows: RecordBatch,
}

impl Table {
    fn new(columns: &str, rows: &[&str]) -> Self {
        let schema: Schema = columns.parse().unwrap();
        let texts: Schema = schema.names().map(|it| Column::new(it, ColumnType::String)).collect();
        let column = |index| -> ArrayRef {
            let cells = rows.iter().map(|row| row.split('|').nth(index).filter(|it| *it != "NULL"));
            Arc::new(cells.collect::<StringArray>())
        };
        let cells = (0..schema.columns.len()).map(column).collect();
        let cast = |it: &Column| format!("CAST(`{0}` AS {1}) AS `{0}`", it.name, it.kind);
        let casts: Vec<_> = schema.columns.iter().map(cast).collect();
        let typing = format!("SELECT {} FROM logs", casts.join(", "));
        let query = Query::plan(&typing, &Schema::default(), &texts, TimeZone::UTC).unwrap();
        let cells = RecordBatch::try_new(texts.arrow(), cells).unwrap();
        let typed = query.run(&cells);
        assert_eq!(typed.failed, []);
        let mut columns = typed.rows.columns().to_vec();
        // The query above scrubs it.
        if let Some(index) = schema.index_of("_extra") {
            columns[index] = cells.column(index).clone();
        }
        Self { rows: RecordBatch::try_new(schema.arrow(), columns).unwrap(), schema }
    }

    fn plan(&self, sql: &str) -> Result<Query> {
        Query::plan(sql, &self.schema, &self.schema, TimeZone::UTC)
    }

    fn run(&self, sql: &str) -> Selected {
        self.plan(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).run(&self.rows)
    }

    fn select(&self, sql: &str) -> Vec<String> {
        let selected = self.run(sql);
        assert_eq!(selected.failed, [], "{sql}");
        lines(&selected.rows)
    }

    fn error(&self, sql: &str) -> String {
        self.plan(sql).expect_err(sql).to_string()
    }
}

fn lines(rows: &RecordBatch) -> Vec<String> {
    let cell = |column: &ArrayRef, row| {
        let mut text = Vec::new();
        match column.is_null(row) {
            true => text.extend(b"NULL"),
            false => CellText::new(column).write(row, &mut text),
        }
        String::from_utf8(text).unwrap()
    };
    let line = |row| rows.columns().iter().map(|it| cell(it, row)).collect::<Vec<_>>().join("|");
    (0..rows.num_rows()).map(line).collect()
}
