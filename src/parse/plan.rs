//! Where each field goes: into which column, and whether it is the record's time.

use foldhash::{HashMap, HashSet};

use super::options::{
    EXTRA, FILE, HOST, ParseOptions, STREAM, Settings, Wanted, distinct, string_column,
};
use super::time::USUAL_NAMES;
use crate::model::{Column, ColumnType, Error, Result, Schema, suggestion};

/// The rank of a field that is not a time. Of a record's others, the lowest dates it.
pub const NOT_TIME: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub column: Option<u16>,
    pub time_rank: u16,
}

impl Target {
    pub const NOWHERE: Self = Self { column: None, time_rank: NOT_TIME };
}

/// A value that is the same for a whole file.
#[derive(Debug)]
pub enum Constant {
    File,
    Host(String),
    Capture(String),
}

#[derive(Debug)]
pub struct Plan {
    pub schema: Schema,
    targets: HashMap<String, Target>,
    /// The names under which a nested object can hold a target: `a` for `a_b`.
    parents: HashSet<String>,
    /// The user's `columns` that records fill, in order.
    pub stated: Vec<String>,
    /// For each of the parser's own fields, its name and its target.
    pub fields: Vec<(String, Target)>,
    pub constants: Vec<(Constant, Target)>,
    pub stream: Target,
    pub extra: Option<usize>,
    /// Whether a record with no time of its own is a reject.
    pub needs_time: bool,
    /// The reason for such a reject.
    pub undated: String,
    pub is_typed: bool,
}

impl Plan {
    pub fn new(options: &ParseOptions, settings: &Settings, wanted: &Wanted) -> Result<Self> {
        let available = settings.available(options);
        let schema = wanted_schema(options, settings, wanted, &available)?;
        let mut targets = HashMap::default();
        for (index, name) in schema.names().enumerate() {
            targets
                .insert(name.to_owned(), Target { column: Some(index as u16), ..Target::NOWHERE });
        }
        // These columns are taken, so a parsed field of the same name finds none.
        let mut reserve = |name: &str| targets.remove(&Column::name_for(name));
        let extra = reserve(EXTRA).and_then(|target| target.column).map(usize::from);
        let constants =
            constants(options).filter_map(|(name, value)| Some((value, reserve(name)?))).collect();
        for (rank, name) in time_names(options, &available).into_iter().enumerate().rev() {
            targets.entry(name).or_insert(Target::NOWHERE).time_rank = rank as u16;
        }
        let target = |name: &str| targets.get(name).copied().unwrap_or(Target::NOWHERE);
        let fields = settings.format.fields().iter().map(|field| &field.column.name);
        let is_parsed = |name: &&str| {
            *name != EXTRA
                && self::constants(options).all(|(other, _)| Column::name_for(other) != *name)
        };
        let plan = Self {
            parents: targets
                .keys()
                .flat_map(|name| name.match_indices('_').map(|(at, _)| name[..at].to_owned()))
                .collect(),
            stated: options
                .columns
                .iter()
                .flat_map(Schema::names)
                .filter(is_parsed)
                .map(str::to_owned)
                .collect(),
            fields: fields.map(|name| (name.clone(), target(name))).collect(),
            stream: target(STREAM),
            needs_time: wanted.time && !options.is_dated_by_arrival(),
            undated: undated_reason(options, settings),
            is_typed: wanted.fields.is_none(),
            schema,
            targets,
            constants,
            extra,
        };
        plan.check(options, settings)?;
        Ok(plan)
    }

    /// `name` is spelled as [`Column::name_for`] spells it.
    pub fn target(&self, name: &str) -> Target {
        self.targets.get(name).copied().unwrap_or(Target::NOWHERE)
    }

    pub fn has_targets_under(&self, name: &str) -> bool {
        self.parents.contains(name)
    }

    fn check(&self, options: &ParseOptions, settings: &Settings) -> Result<()> {
        if self.extra.is_some_and(|extra| self.schema.columns[extra].kind != ColumnType::String) {
            return Err(Error::config("`_extra` holds JSON text")
                .hint("declare it as string")
                .key("columns"));
        }
        if settings.format.has_open_fields() {
            return Ok(());
        }
        let names = || self.fields.iter().map(|(name, _)| name.as_str());
        let unknown = |name: &str, key| {
            Error::config(format!("the parser has no field `{name}`"))
                .hint(suggestion(name, names()))
                .key(key)
        };
        let is_known = |name: &str| {
            names().any(|known| known == name) || name == STREAM && settings.envelope.is_some()
        };
        if let Some(name) = self.stated.iter().find(|name| !is_known(name)) {
            return Err(unknown(name, "columns"));
        }
        if let Some(name) = options.time_column().filter(|name| !is_known(name)) {
            return Err(unknown(&name, "time_field"));
        }
        let has_time = self.fields.iter().any(|(_, target)| target.time_rank != NOT_TIME);
        if self.needs_time && !has_time && settings.envelope.is_none() {
            return Err(Error::config("no field is the record's time")
                .hint("call one `time`, name one in time_field, or set time_field = \"arrival\"")
                .key("time_field"));
        }
        Ok(())
    }
}

fn constants(options: &ParseOptions) -> impl Iterator<Item = (&str, Constant)> {
    let captures =
        options.captures.iter().map(|name| (name.as_str(), Constant::Capture(name.clone())));
    [(FILE, Constant::File), (HOST, Constant::Host(options.host.clone()))]
        .into_iter()
        .chain(captures)
}

fn wanted_schema(
    options: &ParseOptions,
    settings: &Settings,
    wanted: &Wanted,
    available: &Schema,
) -> Result<Schema> {
    let mut columns =
        if wanted.fields.is_none() { settings.columns(options)?.columns } else { Vec::new() };
    for name in wanted.fields.iter().flatten().chain(&wanted.extras) {
        columns.push(match available.index_of(&Column::name_for(name)) {
            Some(index) => available.columns[index].clone(),
            None if settings.format.has_open_fields() => string_column(name),
            None => {
                return Err(Error::config(format!("there is no field `{name}`"))
                    .hint(suggestion(name, available.names())));
            }
        });
    }
    Ok(distinct(columns))
}

/// The fields that can date a record, the best first.
fn time_names(options: &ParseOptions, available: &Schema) -> Vec<String> {
    if let Some(name) = options.time_column() {
        return vec![name];
    }
    let timestamps = available.columns.iter().filter(|column| column.kind == ColumnType::Timestamp);
    let timestamps: Vec<&str> = timestamps.map(|column| column.name.as_str()).collect();
    let (typed, untyped): (Vec<_>, Vec<_>) =
        USUAL_NAMES.into_iter().partition(|name| timestamps.contains(name));
    [typed, untyped, timestamps].concat().into_iter().map(str::to_owned).collect()
}

fn undated_reason(options: &ParseOptions, settings: &Settings) -> String {
    match &options.time_field {
        Some(field) => format!("no time: the field `{field}` is missing or empty"),
        None if settings.format.has_open_fields() => {
            "no time: none of ts, time, timestamp or @timestamp has a value; set time_field"
                .to_owned()
        }
        None => "no time: the record has no timestamp in its usual place".to_owned(),
    }
}
