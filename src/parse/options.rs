//! The stage's options as the user wrote them, and checked.

use encoding_rs::Encoding;

use super::charset::encoding_named;
use super::envelope::Envelope;
use super::formats::{self, Format};
use super::records::Multiline;
use super::time::TimeRules;
use crate::model::{Column, ColumnType, Error, Result, Schema};

pub const FILE: &str = "_file";
pub const HOST: &str = "_host";
pub const EXTRA: &str = "_extra";
pub const STREAM: &str = "stream";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParseOptions {
    pub parser: Option<String>,
    pub pattern: Option<String>,
    pub regex: Option<String>,
    pub envelope: Option<String>,
    pub multiline: Option<String>,
    pub encoding: Option<String>,
    pub columns: Option<Schema>,
    pub time_field: Option<String>,
    pub time_format: Option<String>,
    pub time_zone: Option<String>,
    /// The value of `_host`.
    pub host: String,
    /// The names of the `{name}` captures in `files`.
    pub captures: Vec<String>,
}

impl ParseOptions {
    pub fn is_raw(&self) -> bool {
        self.pattern.is_none()
            && self.regex.is_none()
            && self.parser.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("raw"))
    }

    /// Whether only the records themselves can say what fields there are.
    pub fn needs_columns(&self) -> bool {
        self.columns.is_none() && formats::choose(self).is_ok_and(|format| format.has_open_fields())
    }

    /// The column name of `time_field`, unless that is `arrival`.
    pub(super) fn time_column(&self) -> Option<String> {
        self.time_field.as_deref().filter(|_| !self.is_dated_by_arrival()).map(Column::name_for)
    }

    pub(super) fn is_dated_by_arrival(&self) -> bool {
        self.time_field.as_ref().is_some_and(|field| field.eq_ignore_ascii_case("arrival"))
    }

    /// The fields that come from around a record, and are written by default.
    pub(super) fn surrounding_columns(&self) -> impl Iterator<Item = Column> {
        let stream = self.envelope.iter().map(|_| STREAM);
        stream.chain(self.captures.iter().map(String::as_str)).map(string_column)
    }
}

/// What the later stages need of each record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// `None` for typed output, which gets every column. Text output gets only these.
    pub fields: Option<Vec<String>>,
    /// More names to fill, for the bucket or the query.
    pub extras: Vec<String>,
    /// Whether a record must have an event time.
    pub time: bool,
}

/// The columns that a typed format writes.
pub fn columns(options: &ParseOptions) -> Result<Schema> {
    Settings::new(options)?.columns(options)
}

/// The columns, then all else that [`Wanted::extras`] can name. A parser whose records name
/// their own fields takes any other name too, as a string.
pub fn available(options: &ParseOptions) -> Result<Schema> {
    Ok(Settings::new(options)?.available(options))
}

pub fn string_column(field: &str) -> Column {
    Column::new(&Column::name_for(field), ColumnType::String)
}

/// Keeps the first column of each name.
pub fn distinct(columns: impl IntoIterator<Item = Column>) -> Schema {
    let mut seen = foldhash::HashSet::default();
    columns.into_iter().filter(|column| seen.insert(column.name.clone())).collect()
}

pub struct Settings {
    pub format: Box<dyn Format>,
    pub envelope: Option<Envelope>,
    pub multiline: Multiline,
    pub encoding: &'static Encoding,
    pub time: TimeRules,
}

impl Settings {
    pub fn new(options: &ParseOptions) -> Result<Self> {
        let format = formats::choose(options)?;
        let envelope = options.envelope.as_deref().map(Envelope::named).transpose()?;
        let multiline = match &options.multiline {
            Some(text) => Multiline::new(text)?,
            None if format.is_dated_by_landmark() => Multiline::Timestamp,
            None => Multiline::Off,
        };
        if !format.delimiters().is_empty()
            && (envelope.is_some() || !matches!(multiline, Multiline::Off))
        {
            let key = if envelope.is_some() { "envelope" } else { "multiline" };
            return Err(Error::config(format!("`{key}` does not apply to csv and tsv"))
                .hint("remove it: a quoted cell may span lines anyway")
                .key(key));
        }
        let is_field = |name: &&String| {
            format
                .fields()
                .iter()
                .any(|field| field.is_written && field.column.name == Column::name_for(name))
        };
        if let Some(name) = options.captures.iter().find(is_field) {
            return Err(Error::config(format!(
                "the capture `{{{name}}}` has the name of a parsed field"
            ))
            .hint("give the capture another name")
            .key("files"));
        }
        Ok(Self {
            format,
            envelope,
            multiline,
            encoding: encoding_named(options.encoding.as_deref())?,
            time: TimeRules::new(options.time_format.as_deref(), options.time_zone.as_deref())?,
        })
    }

    pub fn columns(&self, options: &ParseOptions) -> Result<Schema> {
        if options.columns.is_none() && self.format.has_open_fields() {
            return Err(Error::config("this parser needs `columns`")
                .hint("`logferry preview` prints a line to paste")
                .key("columns"));
        }
        Ok(self.written(options))
    }

    pub fn available(&self, options: &ParseOptions) -> Schema {
        let fields = self.format.fields().iter().map(|field| field.column.clone());
        let others =
            fields.chain(options.surrounding_columns()).chain([FILE, HOST].map(string_column));
        distinct(self.written(options).columns.into_iter().chain(others))
    }

    fn written(&self, options: &ParseOptions) -> Schema {
        options.columns.clone().unwrap_or_else(|| {
            let fields = self.format.fields().iter().filter(|field| field.is_written);
            distinct(fields.map(|field| field.column.clone()).chain(options.surrounding_columns()))
        })
    }
}
