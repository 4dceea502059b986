//! A pipeline's keys, checked and with their defaults filled in.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use super::keys::PipelineKeys;
use super::units::{Span, parse_time};
use crate::bucket::Template;
use crate::catalog::TableName;
use crate::commit::RollPolicy;
use crate::model::{Compression, Error, Format, MINUTE, Micros, ParquetTimestamps, Result};
use crate::parse::ParseOptions;
use crate::store::Location;
use crate::tail::TailOptions;

const DEFAULT_BUCKET: &str = "dt=%Y-%m-%d/hour=%H";
const STANDARD_INPUT: &str = "-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Beginning,
    End,
    At(Micros),
}

#[derive(Clone, PartialEq)]
pub struct PipelineConfig {
    pub name: String,
    pub state_dir: PathBuf,
    pub tail: TailOptions,
    pub reads_standard_input: bool,
    pub start: Start,
    pub parse: ParseOptions,
    pub sql: Option<String>,
    pub template: Template,
    pub bucket_zone: TimeZone,
    pub max_buckets: u32,
    pub to: Option<Location>,
    /// `None` is under the destination's root.
    pub rejects: Option<Location>,
    pub format: Option<Format>,
    pub compression: Option<Compression>,
    pub compression_level: Option<i32>,
    pub parquet_timestamps: Option<ParquetTimestamps>,
    pub roll: RollPolicy,
    pub spool_size: u64,
    pub table: Option<TableName>,
    pub metastore: Option<String>,
    pub success_file: bool,
    pub watermark_interval: Micros,
}

/// Shows the name alone: `sql` may hold a secret.
impl std::fmt::Debug for PipelineConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PipelineConfig").field("name", &self.name).finish_non_exhaustive()
    }
}

impl PipelineConfig {
    pub fn new(name: &str, keys: PipelineKeys, state_dir: &Path, host: &str) -> Result<Self> {
        super::check_name(name)?;
        check_combinations(&keys)?;
        let time_zone = zone(keys.time_zone.as_deref(), "time_zone")?;
        let start = start(keys.start.as_deref(), time_zone)?;
        let (streams, files): (Vec<_>, _) =
            keys.files.into_iter().partition(|file| file == STANDARD_INPUT);
        let tail = TailOptions {
            files,
            exclude: keys.exclude,
            skip_existing: start == Start::End,
            ..TailOptions::default()
        };
        let parse = ParseOptions {
            parser: keys.parser,
            pattern: keys.pattern,
            regex: keys.regex,
            envelope: keys.envelope,
            multiline: keys.multiline,
            encoding: keys.encoding,
            columns: keys.columns.map(|text| text.parse()).transpose().map_err(at("columns"))?,
            time_field: keys.time_field,
            time_format: keys.time_format,
            time_zone: keys.time_zone,
            host: host.to_owned(),
            captures: tail.capture_names()?,
        };
        let location = |text: Option<String>, key| {
            text.map(|text| Location::parse(&text).map_err(at(key))).transpose()
        };
        let rejects = match location(keys.rejects, "rejects")? {
            // A reject is the whole record, with all that the query would have masked.
            None if keys.sql.is_some() => Some(Self::local_rejects(state_dir, name)?),
            stated => stated,
        };
        let micros = |span: Option<Span>, default| span.map_or(default, Span::micros);
        let config = Self {
            name: name.to_owned(),
            state_dir: state_dir.to_owned(),
            tail,
            reads_standard_input: !streams.is_empty(),
            start,
            parse,
            sql: keys.sql,
            template: keys.bucket.as_deref().unwrap_or(DEFAULT_BUCKET).parse()?,
            bucket_zone: zone(keys.bucket_zone.as_deref(), "bucket_zone")?.unwrap_or(TimeZone::UTC),
            max_buckets: keys.max_buckets.unwrap_or(1000),
            to: location(keys.to, "to")?,
            rejects,
            format: keys.format,
            compression: keys.compression,
            compression_level: keys.compression_level,
            parquet_timestamps: keys.parquet_timestamps,
            roll: RollPolicy {
                size: keys.roll_size.map_or(RollPolicy::USUAL_SIZE, |size| size.0),
                age: micros(keys.roll_age, 65 * MINUTE),
                idle: micros(keys.roll_idle, 30 * MINUTE),
                lateness: micros(keys.lateness, MINUTE),
            },
            spool_size: keys.spool_size.map_or(4 << 30, |size| size.0),
            table: keys.table.map(|name| name.parse()).transpose()?,
            metastore: keys.metastore,
            success_file: keys.success_file,
            watermark_interval: micros(keys.watermark_interval, MINUTE).max(MINUTE / 600),
        };
        if config.success_file && !config.template.has_time() {
            return Err(Error::config("`success_file` needs a `bucket` with a time in it")
                .key("success_file"));
        }
        Ok(config)
    }

    /// Where rejects go that must not leave the host.
    pub fn local_rejects(state_dir: &Path, name: &str) -> Result<Location> {
        Location::parse(&state_dir.join("rejects").join(name).to_string_lossy())
    }

    /// For people: the root, or the table that will give it.
    pub fn destination(&self) -> Option<String> {
        self.to.as_ref().map(shown).or_else(|| Some(self.table.as_ref()?.to_string()))
    }
}

/// A local destination as a plain path.
pub fn shown(location: &Location) -> String {
    location.local_path().map_or_else(|| location.to_string(), |path| path.display().to_string())
}

fn at(key: &'static str) -> impl Fn(Error) -> Error {
    move |error| error.key(key)
}

fn check_combinations(keys: &PipelineKeys) -> Result<()> {
    if keys.files.is_empty() {
        return Err(Error::config("no files are named")
            .hint("name some, like files = [\"/var/log/app/*.log\"]")
            .key("files"));
    }
    if keys.table.is_some() && (keys.bucket.is_none() || keys.bucket_zone.is_none()) {
        return Err(Error::config("`table` needs `bucket` and `bucket_zone` stated")
            .hint(format!("a table does not say what its partitions mean; the usual are \"{DEFAULT_BUCKET}\" and \"UTC\""))
            .key("table"));
    }
    if keys.metastore.is_some() && keys.table.is_none() {
        return Err(Error::config("`metastore` needs `table`").key("metastore"));
    }
    Ok(())
}

fn zone(name: Option<&str>, key: &'static str) -> Result<Option<TimeZone>> {
    name.map(|name| crate::model::zone_named(name).map_err(at(key))).transpose()
}

fn start(text: Option<&str>, zone: Option<TimeZone>) -> Result<Start> {
    match text.map(str::trim) {
        None => Ok(Start::Beginning),
        Some(word) if word.eq_ignore_ascii_case("beginning") => Ok(Start::Beginning),
        Some(word) if word.eq_ignore_ascii_case("end") => Ok(Start::End),
        Some(time) => parse_time(time, &zone.unwrap_or_else(TimeZone::system))
            .map(Start::At)
            .map_err(|cause| {
                Error::config(cause).hint("`start` is beginning, end or a time").key("start")
            }),
    }
}
