//! The keys of a pipeline. Each is also a flag of `ship` and `preview`, and its comment is the help.

use std::fmt::Display;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Value;

use super::units::{Size, Span};
use crate::model::{Compression, Format, ParquetTimestamps, suggestion};

const READING: &str = "Reading";
const WRITING: &str = "Writing";
const ROLLING: &str = "When parts are committed";
const HIVE: &str = "Hive";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Args)]
#[serde(deny_unknown_fields, default)]
pub struct PipelineKeys {
    /// Files or globs, plain or gzipped; `{name}` captures a field; `-` is standard input
    #[arg(value_name = "FILE")]
    #[serde(deserialize_with = "one_or_many")]
    pub files: Vec<String>,
    /// A local path, or an hdfs://, s3://, obs://, oss:// or cosn:// URL
    #[arg(long, value_name = "URL")]
    pub to: Option<String>,

    /// Leave out the files that match
    #[arg(long, value_name = "GLOB", help_heading = READING)]
    #[serde(deserialize_with = "one_or_many")]
    pub exclude: Vec<String>,
    /// beginning; end, to skip what the files hold at the first start; or a time, to skip older records
    #[arg(long, value_name = "WHERE", help_heading = READING)]
    #[serde(deserialize_with = "parsed")]
    pub start: Option<String>,
    /// The files' character encoding, like gbk or utf-16le [default: utf-8]
    #[arg(long, value_name = "LABEL", help_heading = READING)]
    pub encoding: Option<String>,
    /// raw (the default), json, logfmt, csv, tsv, nginx, apache, syslog or log4j
    #[arg(long, value_name = "NAME", help_heading = READING)]
    pub parser: Option<String>,
    /// Parse by a template in the style of nginx's log_format
    #[arg(long, value_name = "TEMPLATE", help_heading = READING)]
    pub pattern: Option<String>,
    /// Parse by a regex, whose named groups become fields
    #[arg(long, help_heading = READING)]
    pub regex: Option<String>,
    /// cri or docker: unwrap and rejoin container lines first
    #[arg(long, value_name = "KIND", help_heading = READING)]
    pub envelope: Option<String>,
    /// What starts a record: timestamp, a regex, or off for every line
    #[arg(long, value_name = "START", help_heading = READING)]
    pub multiline: Option<String>,
    /// Hive names and types, like "ts timestamp, level string"
    #[arg(long, value_name = "LIST", help_heading = READING)]
    pub columns: Option<String>,
    /// The field with the event time, or arrival for the time of reading
    #[arg(long, value_name = "FIELD", help_heading = READING)]
    pub time_field: Option<String>,
    /// A strftime pattern, or epoch_s, epoch_ms, epoch_us or epoch_ns
    #[arg(long, value_name = "FORMAT", help_heading = READING)]
    pub time_format: Option<String>,
    /// The IANA zone of timestamps that name none [default: the host's]
    #[arg(long, value_name = "ZONE", help_heading = READING)]
    pub time_zone: Option<String>,
    /// Filter, reshape or mask: SELECT ... FROM logs WHERE ...
    #[arg(long, value_name = "QUERY", help_heading = READING)]
    pub sql: Option<String>,

    /// A record's directory: its time and {field}s [default: dt=%Y-%m-%d/hour=%H]
    #[arg(long, value_name = "TEMPLATE", help_heading = WRITING)]
    pub bucket: Option<String>,
    /// The zone in which directories are named [default: UTC]
    #[arg(long, value_name = "ZONE", help_heading = WRITING)]
    pub bucket_zone: Option<String>,
    /// New values that the bucket's fields may have in an hour [default: 1000]
    #[arg(long, value_name = "COUNT", help_heading = WRITING)]
    #[serde(deserialize_with = "parsed")]
    pub max_buckets: Option<u32>,
    /// [default: text for raw, else parquet]
    #[arg(long, ignore_case = true, help_heading = WRITING)]
    #[serde(deserialize_with = "by_name")]
    pub format: Option<Format>,
    /// [default: snappy for Parquet, else gzip]
    #[arg(long, value_name = "NAME", ignore_case = true, help_heading = WRITING)]
    #[serde(deserialize_with = "by_name")]
    pub compression: Option<Compression>,
    /// Higher is smaller and slower [default: 2 for gzip, 1 for zstd]
    #[arg(long, value_name = "LEVEL", help_heading = WRITING)]
    #[serde(deserialize_with = "parsed")]
    pub compression_level: Option<i32>,
    /// [default: int96 for HDFS and tables, else int64]
    #[arg(long, value_name = "TYPE", ignore_case = true, help_heading = WRITING)]
    #[serde(deserialize_with = "by_name")]
    pub parquet_timestamps: Option<ParquetTimestamps>,
    /// Where rejected records go [default: under the root; with sql, in the state directory]
    #[arg(long, value_name = "URL", help_heading = WRITING)]
    pub rejects: Option<String>,

    /// At this output size [default: 128MiB]
    #[arg(long, value_name = "SIZE", help_heading = ROLLING)]
    #[serde(deserialize_with = "parsed")]
    pub roll_size: Option<Size>,
    /// At this age [default: 65m]
    #[arg(long, value_name = "DURATION", help_heading = ROLLING)]
    #[serde(deserialize_with = "parsed")]
    pub roll_age: Option<Span>,
    /// After this long without a record [default: 30m]
    #[arg(long, value_name = "DURATION", help_heading = ROLLING)]
    #[serde(deserialize_with = "parsed")]
    pub roll_idle: Option<Span>,
    /// This long after the bucket's time span ends [default: 1m]
    #[arg(long, value_name = "DURATION", help_heading = ROLLING)]
    #[serde(deserialize_with = "parsed")]
    pub lateness: Option<Span>,
    /// Reading pauses while the spool holds this much [default: 4GiB]
    #[arg(long, value_name = "SIZE", help_heading = ROLLING)]
    #[serde(deserialize_with = "parsed")]
    pub spool_size: Option<Size>,

    /// Take the columns, location and format from this table, and register its partitions
    #[arg(long, value_name = "DB.TABLE", help_heading = HIVE)]
    pub table: Option<String>,
    /// thrift://HOST:PORT[,...] or dli://REGION/PROJECT/QUEUE [default: from hive-site.xml]
    #[arg(long, value_name = "URI", help_heading = HIVE)]
    #[serde(deserialize_with = "comma_separated")]
    pub metastore: Option<String>,
    /// Write _SUCCESS once every host has finished a bucket's time span
    #[arg(long, help_heading = HIVE)]
    pub success_file: bool,
    /// Only `run` has a watermark.
    #[arg(skip)]
    #[serde(deserialize_with = "parsed")]
    pub watermark_interval: Option<Span>,
}

/// Reads a string, or a bare number or date as if it were quoted.
pub(super) fn parsed<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    let text = match Value::deserialize(input)? {
        Value::String(text) => text,
        Value::Integer(number) => number.to_string(),
        Value::Datetime(time) => time.to_string(),
        other => {
            return Err(D::Error::custom(format!("expected a string, found {}", other.type_str())));
        }
    };
    text.parse().map(Some).map_err(D::Error::custom)
}

fn by_name<'de, D: Deserializer<'de>, T: ValueEnum>(input: D) -> Result<Option<T>, D::Error> {
    let name = String::deserialize(input)?;
    T::from_str(name.trim(), true).map(Some).map_err(|_| {
        let known: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
        let hint = suggestion(&name, known.iter().map(|value| value.get_name()));
        D::Error::custom(format!("unknown value `{name}`; {hint}"))
    })
}

fn one_or_many<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(one) => Ok(vec![one]),
        many => {
            many.try_into().map_err(|_| D::Error::custom("expected a string or a list of strings"))
        }
    }
}

fn comma_separated<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(Some(one_or_many(input)?.join(",")))
}
