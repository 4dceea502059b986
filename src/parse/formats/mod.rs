//! The parsers. Each splits a record's text into fields; a new one is a file and a line in [`PARSERS`].

mod access;
mod csv;
mod csv_header;
mod json;
mod keys;
mod log4j;
mod logfmt;
mod pattern;
mod raw;
mod regex;
mod syslog;
mod template;

pub use csv_header::{Header, Quoting};

use super::framer::Dialect;
use super::options::ParseOptions;
use super::plan::Plan;
use super::row::Row;
use super::time::{Located, USUAL_NAMES};
use crate::model::{Column, ColumnType, Error, Result, suggestion};

type Constructor = fn() -> Box<dyn Format>;

const PARSERS: [(&str, Constructor); 9] = [
    ("raw", raw::new),
    ("json", json::new),
    ("logfmt", logfmt::new),
    ("csv", csv::commas),
    ("tsv", csv::tabs),
    ("nginx", access::nginx),
    ("apache", access::apache),
    ("syslog", syslog::new),
    ("log4j", log4j::new),
];

pub struct Input<'a> {
    pub text: &'a str,
    /// The timestamp at the file's landmark.
    pub stamp: Option<Located>,
    /// The text is lines whose first line is missing.
    pub is_headless: bool,
}

/// Reads the records of one block, each into the row. An error is the reason for a reject.
pub type Reader<'a> = Box<dyn FnMut(&Input, &mut Row) -> Result<(), String> + 'a>;

pub trait Format: Send + Sync {
    fn reader<'a>(&'a self, plan: &'a Plan, dialect: &'a Dialect) -> Reader<'a>;

    /// The fields that [`Row::field`] counts. None if records name their own.
    fn fields(&self) -> &[Field] {
        &[]
    }

    fn has_open_fields(&self) -> bool {
        self.fields().is_empty()
    }

    /// Whether a number can be told from a string of digits.
    fn has_typed_values(&self) -> bool {
        false
    }

    /// Whether the first field is the timestamp at the file's landmark.
    fn is_dated_by_landmark(&self) -> bool {
        false
    }

    /// Whether the lines ahead of a file's first record join it.
    fn adopts_preamble(&self) -> bool {
        false
    }

    /// For a table with a header, what may separate its cells.
    fn delimiters(&self) -> &'static [u8] {
        &[]
    }
}

pub struct Field {
    pub column: Column,
    /// Whether it is a column by default, and not only on request.
    pub is_written: bool,
}

impl Field {
    fn new(name: &str, kind: ColumnType) -> Self {
        Self { column: Column::new(&Column::name_for(name), kind), is_written: true }
    }

    fn on_request(name: &str) -> Self {
        Self { is_written: false, ..Self::new(name, ColumnType::String) }
    }

    /// `ts`, then strings.
    fn dated_strings(names: &[&str]) -> Vec<Self> {
        let strings = names.iter().map(|name| Self::new(name, ColumnType::String));
        [Self::new("ts", ColumnType::Timestamp)].into_iter().chain(strings).collect()
    }
}

pub fn choose(options: &ParseOptions) -> Result<Box<dyn Format>> {
    let name = options.parser.as_deref().map(str::to_lowercase);
    match (name.as_deref(), &options.pattern, &options.regex) {
        (None | Some("pattern"), Some(text), None) => pattern::new(text, options),
        (None | Some("regex"), None, Some(text)) => regex::new(text, options),
        (Some(key @ ("pattern" | "regex")), None, None) => {
            Err(Error::config(format!("the parser `{key}` has no {key}"))
                .hint(format!("set `{key}` in place of `parser`"))
                .key("parser"))
        }
        (name, None, None) => {
            let name = name.unwrap_or("raw");
            let found = PARSERS.iter().find(|(known, _)| *known == name);
            found.map(|(_, new)| new()).ok_or_else(|| {
                Error::config(format!("unknown parser `{name}`"))
                    .hint(suggestion(name, PARSERS.map(|(known, _)| known)))
                    .key("parser")
            })
        }
        (_, pattern, _) => Err(Error::config("`parser`, `pattern` and `regex` are alternatives")
            .hint("keep one of them")
            .key(if pattern.is_some() { "pattern" } else { "regex" })),
    }
}

/// Makes a timestamp of the field that dates the record, among fields that the user named.
fn type_time_field(fields: &mut [Field], options: &ParseOptions) {
    let position = |name: &str| fields.iter().position(|field| field.column.name == name);
    let time = match options.time_column() {
        Some(name) => position(&name),
        None if options.is_dated_by_arrival() => None,
        None if fields.iter().any(|field| field.column.kind == ColumnType::Timestamp) => None,
        None => USUAL_NAMES.into_iter().find_map(position),
    };
    if let Some(time) = time {
        fields[time].column.kind = ColumnType::Timestamp;
    }
}
