//! The Hive classes and properties that read each of our formats, in both directions.

use std::collections::BTreeMap;

use super::ddl::literal;
use super::table::unsuitable;
use crate::model::{ColumnType, Error, Format, Result, Schema, printable};

pub(super) struct Storage {
    pub serde: &'static str,
    pub properties: &'static [(&'static str, &'static str)],
    pub input_format: &'static str,
    pub output_format: &'static str,
}

const PARQUET: Storage = Storage {
    serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    properties: &[],
    input_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
};

const TEXT: Storage = Storage {
    serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
    // Or a line would end at its first Ctrl-A.
    properties: &[("serialization.last.column.takes.rest", "true")],
    input_format: "org.apache.hadoop.mapred.TextInputFormat",
    output_format: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
};

const TSV: Storage = Storage {
    properties: &[
        ("field.delim", "\t"),
        ("escape.delim", "\\"),
        ("serialization.escape.crlf", "true"),
    ],
    ..TEXT
};

/// The one JSON SerDe that Hive 2.3, 3 and 4 all ship.
const JSONL: Storage = Storage {
    serde: "org.apache.hive.hcatalog.data.JsonSerDe",
    // Hive 4 reads null unless a pattern has exactly as many digits as the fraction.
    properties: &[(
        "timestamp.formats",
        "yyyy-MM-dd'T'HH:mm:ss'Z',yyyy-MM-dd'T'HH:mm:ss.S'Z',yyyy-MM-dd'T'HH:mm:ss.SS'Z',\
         yyyy-MM-dd'T'HH:mm:ss.SSS'Z',yyyy-MM-dd'T'HH:mm:ss.SSSS'Z',\
         yyyy-MM-dd'T'HH:mm:ss.SSSSS'Z',yyyy-MM-dd'T'HH:mm:ss.SSSSSS'Z'",
    )],
    ..TEXT
};

/// Properties that would make a reader misread our lines unless they have these values.
const LINE_DEFAULTS: [(&str, &str); 3] = [
    ("skip.header.line.count", "0"),
    ("skip.footer.line.count", "0"),
    ("serialization.encoding", "UTF-8"),
];

impl Storage {
    pub fn of(format: Format) -> Self {
        match format {
            Format::Parquet => PARQUET,
            Format::Text => TEXT,
            Format::Tsv => TSV,
            Format::Jsonl => JSONL,
        }
    }
}

/// How an existing table says that its files are read.
pub(super) struct Declared<'a> {
    pub serde: &'a str,
    pub input_format: &'a str,
    /// The SerDe's and the table's together.
    pub properties: BTreeMap<&'a str, &'a str>,
}

impl Declared<'_> {
    /// The format that the table's readers will get right.
    pub fn format(&self, columns: &Schema) -> Result<Format> {
        let is = |storage: Storage| {
            self.serde == storage.serde && self.input_format == storage.input_format
        };
        if is(PARQUET) {
            return Ok(Format::Parquet);
        }
        let format = if is(TEXT) {
            self.delimited_format(columns)?
        } else if self.serde.ends_with(".JsonSerDe") && self.input_format == JSONL.input_format {
            self.json_format(columns)?
        } else if self.serde.ends_with(".OrcSerde") {
            return Err(unsuitable("is stored as ORC"));
        } else {
            let (serde, input) = (printable(self.serde), printable(self.input_format));
            return Err(unsuitable(format_args!("is read by {serde} and {input}")));
        };
        LINE_DEFAULTS.into_iter().try_for_each(|(name, value)| self.keeps_default(name, value))?;
        Ok(format)
    }

    fn delimited_format(&self, columns: &Schema) -> Result<Format> {
        let is_one_string = matches!(&columns.columns[..], [one] if one.kind == ColumnType::String);
        if is_one_string && !self.properties.contains_key("escape.delim") {
            return Ok(Format::Text);
        }
        self.require(&TSV, "its text is not delimited and escaped as `tsv` is")?;
        self.keeps_default("serialization.null.format", "\\N")?;
        Ok(Format::Tsv)
    }

    fn json_format(&self, columns: &Schema) -> Result<Format> {
        let has_timestamps = columns.columns.iter().any(|c| c.kind == ColumnType::Timestamp);
        if has_timestamps && self.serde.starts_with("org.apache.") {
            self.require(&JSONL, "it would not read the RFC 3339 timestamps of `jsonl`")?;
        }
        Ok(Format::Jsonl)
    }

    fn require(&self, storage: &Storage, problem: &str) -> Result<()> {
        if storage.properties.iter().all(|(name, value)| self.has(name, value)) {
            return Ok(());
        }
        let wanted = super::ddl::properties(storage.properties, ", ");
        Err(Error::config(problem)
            .hint(format!("if its files allow, ALTER TABLE ... SET SERDEPROPERTIES ({wanted})"))
            .key("table"))
    }

    fn has(&self, name: &str, value: &str) -> bool {
        self.properties.get(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    fn keeps_default(&self, name: &str, default: &str) -> Result<()> {
        match self.properties.get(name) {
            Some(found) if !self.has(name, default) => {
                Err(unsuitable(format_args!("sets {name} to {}", literal(found))))
            }
            _ => Ok(()),
        }
    }
}
