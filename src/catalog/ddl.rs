//! Statements in the SQL that Hive, Spark and DLI share.

use super::storage::Storage;
use super::table::{Resolved, Table, TableName};
use crate::model::{Format, Schema};

/// The `CREATE EXTERNAL TABLE` statement for `table`, without a final semicolon.
pub fn ddl(table: &Table) -> String {
    let mut clauses =
        vec![format!("CREATE EXTERNAL TABLE {} {}", name(&table.name), columns(&table.columns))];
    if !table.partition_keys.columns.is_empty() {
        clauses.push(format!("PARTITIONED BY {}", columns(&table.partition_keys)));
    }
    if table.format == Format::Parquet {
        clauses.push("STORED AS PARQUET".to_owned());
    } else {
        let storage = Storage::of(table.format);
        clauses.push(format!("ROW FORMAT SERDE {}", literal(storage.serde)));
        if !storage.properties.is_empty() {
            let properties = properties(storage.properties, ",\n  ");
            clauses.push(format!("WITH SERDEPROPERTIES (\n  {properties}\n)"));
        }
        clauses.push("STORED AS TEXTFILE".to_owned());
    }
    clauses.push(format!("LOCATION {}", literal(&table.location)));
    clauses.join("\n")
}

pub(super) fn add_partitions(table: &Table, partitions: &[Resolved]) -> String {
    let mut sql = format!("ALTER TABLE {} ADD IF NOT EXISTS", name(&table.name));
    for partition in partitions {
        let pairs = table.partition_keys.names().zip(&partition.values);
        let pairs = pairs.map(|(key, value)| format!("{} = {}", identifier(key), literal(value)));
        let (pairs, location) = (pairs.collect::<Vec<_>>().join(", "), &partition.location);
        sql += &format!("\nPARTITION ({pairs}) LOCATION {}", literal(location));
    }
    sql
}

pub(super) fn properties(pairs: &[(&str, &str)], separator: &str) -> String {
    let pair = |(name, value): &(&str, &str)| format!("{} = {}", literal(name), literal(value));
    pairs.iter().map(pair).collect::<Vec<_>>().join(separator)
}

/// Quotes any text. Before a statement is parsed, shells split it at `;`, Hive and Spark expand
/// `${name}` and DLI expands `{{name}}`, even within quotes; an octal escape hides from all that.
pub(super) fn literal(text: &str) -> String {
    let mut quoted = String::from("'");
    for c in text.chars() {
        match c {
            '\\' => quoted.push_str("\\\\"),
            '\t' => quoted.push_str("\\t"),
            '\'' => quoted.push_str("\\'"),
            '"' | ';' | '{' | '\0'..='\x1f' | '\x7f' => {
                quoted += &format!("\\{:03o}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "'"
}

fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn name(table: &TableName) -> String {
    format!("{}.{}", identifier(&table.database), identifier(&table.table))
}

fn columns(schema: &Schema) -> String {
    let lines = schema.columns.iter().map(|c| format!("  {} {}", identifier(&c.name), c.kind));
    format!("(\n{}\n)", lines.collect::<Vec<_>>().join(",\n"))
}
