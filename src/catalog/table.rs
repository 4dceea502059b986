//! A table and a partition, as every catalog sees them.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::model::{Column, Error, Format, Result, Schema, printable};

/// Lower case, as Hive keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let word = |part: &str| {
            let part = part.trim().trim_matches('`');
            let is_word = part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            (is_word && !part.is_empty()).then(|| part.to_ascii_lowercase())
        };
        text.split_once('.')
            .and_then(|(database, table)| {
                Some(Self { database: word(database)?, table: word(table)? })
            })
            .ok_or_else(|| {
                Error::config(format!("`{}` is not a table name", printable(text)))
                    .hint("write DATABASE.TABLE in letters, digits and `_`, like `default.access`")
                    .key("table")
            })
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    /// A URL in Hadoop's manner: its path is literal, not percent-encoded.
    pub location: String,
    /// What the files hold, without the partition keys.
    pub columns: Schema,
    pub partition_keys: Schema,
    pub format: Format,
}

impl Table {
    /// Refuses what a metastore would accept and its readers would then fail on.
    pub fn check(&self) -> Result<()> {
        if let Some(key) = self.partition_keys.names().find(|k| self.columns.index_of(k).is_some())
        {
            return Err(Error::config(format!("`{key}` is both a column and a partition key"))
                .hint("give the directory another name in `bucket`")
                .key("bucket"));
        }
        if self.columns.columns.is_empty() {
            return Err(
                Error::config("a table needs a column besides its partition keys").key("columns")
            );
        }
        Ok(())
    }

    /// Each distinct partition, as a catalog is told of it. A table without keys has none.
    pub(super) fn resolve(&self, partitions: &[Partition]) -> Result<Vec<Resolved>> {
        if self.partition_keys.columns.is_empty() {
            return Ok(Vec::new());
        }
        let root = self.location.trim_end_matches('/');
        let resolve = |directory: &str| {
            let values = self.values_in(directory).ok_or_else(|| {
                let keys = self.partition_keys.names().collect::<Vec<_>>().join(", ");
                let directory = printable(directory);
                Error::config(format!("`{directory}` does not fit the partition keys ({keys})"))
                    .hint("`bucket` needs one KEY=VALUE directory for each key, in that order")
                    .key("bucket")
            })?;
            Ok(Resolved { values, location: format!("{root}/{directory}") })
        };
        let distinct: BTreeSet<_> =
            partitions.iter().map(|partition| partition.directory.trim_matches('/')).collect();
        distinct.into_iter().map(resolve).collect()
    }

    fn values_in(&self, directory: &str) -> Option<Vec<String>> {
        let value = |(level, key): (&str, &str)| {
            let (name, value) = level.split_once('=')?;
            let value = percent_decode_str(value).decode_utf8().ok()?;
            (name.to_lowercase() == key && !value.is_empty()).then(|| value.into_owned())
        };
        if directory.split('/').count() != self.partition_keys.columns.len() {
            return None;
        }
        directory.split('/').zip(self.partition_keys.names()).map(value).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// Relative to the table's location and Hive-escaped: `dt=2026-03-01/app=a%2Fb`.
    pub directory: String,
}

pub(super) struct Resolved {
    /// Unescaped, in the order of the table's keys.
    pub values: Vec<String>,
    pub location: String,
}

/// Reads a catalog's pairs of column name and type name.
pub(super) fn schema_of<'a>(columns: impl Iterator<Item = (&'a str, &'a str)>) -> Result<Schema> {
    let column = |(name, kind): (&str, &str)| match kind.parse() {
        Ok(kind) => Ok(Column::new(name, kind)),
        Err(_) => {
            let (name, kind) = (printable(name), printable(kind));
            Err(Error::config(format!(
                "column `{name}` has the type {kind}, which logferry cannot fill"
            ))
            .hint("declare it as string: a nested value then arrives as JSON")
            .key("table"))
        }
    };
    columns.map(column).collect()
}

/// Hadoop prints a local location as `file:/path`.
pub(super) fn url_of(location: &str) -> String {
    match location.strip_prefix("file:") {
        Some(path) if !path.starts_with("//") => format!("file://{path}"),
        _ => location.to_owned(),
    }
}

/// Why files cannot simply be added to a table: `it` completes "it ...".
pub(super) fn unsuitable(it: impl Display) -> Error {
    Error::config(format!("logferry cannot add files to it, because it {it}"))
        .hint("ship to a table made by `logferry table create`, and INSERT from there")
        .key("table")
}
