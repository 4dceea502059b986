//! Fits a pipeline's parser, query, bucket template, table and format together, before anything is read.

use std::sync::Arc;

use crate::bucket::{Router, Template};
use crate::catalog::{Table, TableName};
use crate::config::{PipelineConfig, Start, shown};
use crate::encode;
use crate::model::{
    BLOCK_BYTES, Column, ColumnType, Encoding, Error, Format, Micros, ParquetTimestamps, Result,
    Schema,
};
use crate::parse::{self, ParseOptions, Parser, Wanted};
use crate::spool::Layout;
use crate::sql::{self, Query};
use crate::store::{Location, Stores};
use crate::tail::{self, Head};

const SAMPLED_FILES_MAX: usize = 16;

pub struct Plan {
    pub parser: Arc<Parser>,
    pub(super) start: Option<Micros>,
    pub(super) query: Option<Query>,
    /// From the rows' own types to a table's.
    pub(super) conform: Option<(Schema, Schema)>,
    pub router: Router,
    /// Where the layout's columns are in the finished rows.
    pub written: Vec<usize>,
    pub layout: Arc<Layout>,
    pub(super) rejects_layout: Arc<Layout>,
    /// `None` only in a preview.
    pub root: Option<Location>,
    pub encoding: Encoding,
}

impl Plan {
    /// `inferred` stands in for `columns` where [`Plan::needs_inference`].
    pub fn new(
        config: &PipelineConfig,
        table: Option<&Table>,
        inferred: Option<Schema>,
    ) -> Result<Self> {
        let root = root(config, table)?;
        let encoding = encoding(config, table, root.as_ref())?;
        let is_text = encoding.format == Format::Text;
        table.iter().try_for_each(|table| check_partitions(&config.template, table))?;

        let options = parse_options(config, table.filter(|_| !is_text), inferred)?;
        let (parser, query, kept) = parser_and_query(config, &options, is_text)?;
        let mut rows = query.as_ref().map_or(parser.schema(), Query::schema).clone();
        let mut conform = None;
        let columns = match table {
            _ if is_text => Schema::default(),
            Some(table) => {
                let fitted = fit_to_table(&rows, table, &config.template)?;
                conform = (fitted != rows).then(|| (rows, fitted.clone()));
                rows = fitted;
                table.columns.clone()
            }
            None if encoding.format == Format::Jsonl => kept,
            None => without_partitions(kept, &config.template)?,
        };
        let router = Router::new(
            config.template.clone(),
            config.bucket_zone.clone(),
            &rows,
            config.max_buckets,
        )?;
        Ok(Self {
            parser: Arc::new(parser),
            start: if let Start::At(time) = config.start { Some(time) } else { None },
            query,
            conform,
            router,
            written: columns.names().filter_map(|name| rows.index_of(name)).collect(),
            layout: Arc::new(Layout::new(encoding.format, columns)),
            rejects_layout: Arc::new(Layout::new(Format::Jsonl, Schema::default())),
            root,
            encoding,
        })
    }

    /// Whether the columns have to come from the logs themselves.
    pub fn needs_inference(config: &PipelineConfig) -> bool {
        let plain_text = config.format == Some(Format::Text) && config.sql.is_none();
        config.parse.needs_columns() && config.table.is_none() && !plain_text
    }

    /// What the user did not ask for and should know: an assumed zone or year, a withheld column.
    pub fn notes(&self) -> Vec<String> {
        let withheld = self.query.iter().flat_map(|query| query.withheld().iter());
        let withheld = withheld
            .map(|name| format!("`{name}` is left out, since it could show what the query hides"));
        self.parser.assumptions().into_iter().chain(withheld).collect()
    }

    /// The table that would read what this plan writes.
    pub fn table(&self, name: TableName, template: &Template) -> Result<Table> {
        let root = self
            .root
            .as_ref()
            .ok_or_else(|| Error::config("a new table needs `to`, its location").key("table"))?;
        let partition_keys = partition_names(template)?
            .iter()
            .map(|name| Column::new(name, ColumnType::String))
            .collect();
        let columns = match self.encoding.format {
            Format::Text => Schema::from_iter([Column::new("line", ColumnType::String)]),
            _ => without_partitions(self.layout.schema.clone(), template)?,
        };
        let table = Table {
            name,
            location: root.hadoop_url(),
            columns,
            partition_keys,
            format: self.encoding.format,
        };
        table.check().map(|()| table)
    }
}

/// All that can be checked of a pipeline that a service will run, without the network.
pub fn check_offline(config: &PipelineConfig, stores: &Stores, may_infer: bool) -> Result<()> {
    if config.destination().is_none() {
        return Err(Error::config("there is no destination").hint("set `to`, or `table`"));
    }
    config.to.iter().chain(&config.rejects).try_for_each(|root| stores.check(root))?;
    if config.table.is_some() || may_infer && Plan::needs_inference(config) {
        // The rest depends on columns that are not known yet.
        let wanted = Wanted { fields: Some(Vec::new()), extras: Vec::new(), time: false };
        return Parser::new(&config.parse, &wanted).map(drop);
    }
    Plan::new(config, None, None).map(drop)
}

pub fn sample_heads(config: &PipelineConfig) -> Result<Vec<Head>> {
    tail::heads(&config.tail, SAMPLED_FILES_MAX, BLOCK_BYTES)
}

pub fn infer_columns(config: &PipelineConfig, heads: &[Head]) -> Result<Schema> {
    let samples: Vec<&[u8]> = heads.iter().map(|head| &head.bytes[..]).collect();
    parse::infer_columns(&config.parse, &samples)
}

fn root(config: &PipelineConfig, table: Option<&Table>) -> Result<Option<Location>> {
    let Some(table) = table else { return Ok(config.to.clone()) };
    let located = Location::parse(&table.location);
    let Some(to) = &config.to else { return located.map(Some).map_err(|error| error.key("table")) };
    // A metastore may add a port, and one bucket can be reached by several schemes.
    let place = |url: &str| {
        let (authority, path) =
            url.split_once("://").and_then(|(_, rest)| rest.split_once('/')).unwrap_or_default();
        (authority.split(':').next().map(str::to_lowercase), path.trim_end_matches('/').to_owned())
    };
    if place(&to.hadoop_url()) != place(&table.location) {
        return Err(Error::config(format!(
            "`to` is {}, but {} is at {}",
            shown(to),
            table.name,
            table.location
        ))
        .hint("remove `to`, or point it at the table's location")
        .key("to"));
    }
    Ok(Some(to.clone()))
}

fn encoding(
    config: &PipelineConfig,
    table: Option<&Table>,
    root: Option<&Location>,
) -> Result<Encoding> {
    let format = match (table, config.format) {
        (Some(table), Some(stated)) if stated != table.format => {
            let stored = format!("{:?}", table.format).to_lowercase();
            return Err(Error::config(format!("{} is stored as {stored}", table.name))
                .hint("remove `format`")
                .key("format"));
        }
        (Some(table), _) => table.format,
        (None, Some(stated)) => stated,
        (None, None) if config.parse.is_raw() => Format::Text,
        (None, None) => Format::Parquet,
    };
    // Hive up to 3.1 cannot read INT64 timestamps.
    let for_hive = config.table.is_some() || root.is_some_and(Location::is_hdfs);
    let timestamps = if for_hive { ParquetTimestamps::Int96 } else { ParquetTimestamps::Int64 };
    let encoding = Encoding {
        format,
        compression: config.compression.unwrap_or(format.default_compression()),
        level: config.compression_level,
        timestamps: config.parquet_timestamps.unwrap_or(timestamps),
    };
    encode::check(&encoding).map(|()| encoding)
}

fn parse_options(
    config: &PipelineConfig,
    table: Option<&Table>,
    inferred: Option<Schema>,
) -> Result<ParseOptions> {
    let mut options = config.parse.clone();
    // With a query, the table describes the output; it serves for the input only for want of better.
    let from_table = table.filter(|_| config.sql.is_none() || options.needs_columns());
    options.columns =
        options.columns.or(inferred).or(from_table.map(|table| table.columns.clone()));
    // So that a column added to the table is filled even where `columns` is stated.
    if let (Some(columns), Some(table), None) = (&mut options.columns, table, &config.sql) {
        let added: Vec<_> = table
            .columns
            .columns
            .iter()
            .filter(|column| columns.index_of(&column.name).is_none())
            .cloned()
            .collect();
        columns.columns.extend(added);
    }
    if options.columns.is_none() && Plan::needs_inference(config) {
        return Err(Error::config(
            "this parser needs `columns` or a `table`, so that all hosts agree",
        )
        .hint(format!(
            "`logferry preview --pipeline {}` prints a `columns` line to paste",
            config.name
        ))
        .key("parser"));
    }
    Ok(options)
}

/// Also returns the columns that the user has asked to keep.
fn parser_and_query(
    config: &PipelineConfig,
    options: &ParseOptions,
    is_text: bool,
) -> Result<(Parser, Option<Query>, Schema)> {
    let time = config.template.has_time() || matches!(config.start, Start::At(_));
    let parser = |extras| {
        let wanted = Wanted { fields: is_text.then(Vec::new), extras, time };
        // The only complaint about no key of the parser's is an unknown field, and `sql` has been checked.
        Parser::new(options, &wanted)
            .map_err(|error| Error { key: error.key.or(Some("bucket")), ..error })
    };
    let mut extras = config.template.fields().to_vec();
    let Some(text) = &config.sql else {
        let kept = if is_text { Schema::default() } else { parse::columns(options)? };
        return Ok((parser(extras)?, None, kept));
    };

    let (stars, available) = (parse::columns(options)?, parse::available(options)?);
    let zone = &config.bucket_zone;
    let only_filters = Query::plan(text, &stars, &available, zone.clone())?.only_filters();
    if !only_filters {
        if is_text {
            return Err(Error::config(
                "`text` keeps each record as it was written, so `sql` can only filter",
            )
            .hint("write SELECT * FROM logs WHERE ..., or set `format` to parquet, jsonl or tsv")
            .key("sql"));
        }
        // Directories are named from the query's output alone, or they could show what it masks.
        extras.clear();
    }
    let expanded = if is_text { &Schema::default() } else { &stars };
    let read = Query::fields_read(text, expanded, &available)?;
    extras.extend(
        read.into_iter().filter(|name| !only_filters || !config.template.fields().contains(name)),
    );
    let parser = parser(extras)?;
    // A filter passes on the bucket's fields too, even those that `*` does not stand for.
    let passed = if only_filters { parser.schema() } else { &stars };
    let query = Query::plan(text, passed, parser.schema(), zone.clone())?;
    let kept = if only_filters { stars } else { query.schema().clone() };
    Ok((parser, Some(query), kept))
}

/// The table's columns, then the bucket's other fields.
fn fit_to_table(rows: &Schema, table: &Table, template: &Template) -> Result<Schema> {
    if let Some(missing) = table.columns.names().find(|name| rows.index_of(name).is_none()) {
        return Err(Error::config(format!(
            "nothing fills the column `{missing}` of {}",
            table.name
        ))
        .hint(format!(
            "the records have {}; make it in `sql`, if only as NULL AS {missing}",
            rows.names().collect::<Vec<_>>().join(", ")
        ))
        .key("table"));
    }
    let only_in_paths = rows.columns.iter().filter(|column| {
        template.fields().contains(&column.name) && table.columns.index_of(&column.name).is_none()
    });
    let fitted = table.columns.columns.iter().chain(only_in_paths).cloned().collect();
    sql::check_conform(rows, &fitted).map(|()| fitted)
}

fn partition_names(template: &Template) -> Result<Vec<String>> {
    let names: Option<_> =
        template.partition_keys().map(|key| Some(key?.name.to_lowercase())).collect();
    names.ok_or_else(|| {
        Error::config("for a table, each directory in `bucket` must be NAME=VALUE").key("bucket")
    })
}

fn check_partitions(template: &Template, table: &Table) -> Result<()> {
    let (ours, theirs) =
        (partition_names(template)?, table.partition_keys.names().collect::<Vec<_>>());
    if ours == theirs {
        return Ok(());
    }
    Err(Error::config(format!(
        "{} is partitioned by ({}), but `bucket` writes ({})",
        table.name,
        theirs.join(", "),
        ours.join(", ")
    ))
    .hint("give `bucket` one NAME=VALUE directory for each partition key, in order")
    .key("bucket"))
}

/// Readers take partition columns from the path, and would hide a column of the same name.
fn without_partitions(mut schema: Schema, template: &Template) -> Result<Schema> {
    let keys: Vec<_> = template.partition_keys().flatten().collect();
    schema
        .columns
        .retain(|column| !keys.iter().any(|key| key.field.as_ref() == Some(&column.name)));
    if let Some(key) = keys.iter().find(|key| schema.index_of(&key.name).is_some()) {
        return Err(Error::config(format!(
            "readers would hide the column `{0}` behind the directory `{0}=`",
            key.name
        ))
        .hint("give the directory another name in `bucket`, or the column another in `sql`")
        .key("bucket"));
    }
    if schema.columns.is_empty() {
        return Err(Error::config("every column is in `bucket`, which leaves none for the files")
            .key("bucket"));
    }
    Ok(schema)
}
