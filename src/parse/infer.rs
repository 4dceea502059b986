//! Columns for records that name their own fields, from a sample of them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use foldhash::HashMap;
use serde_json::{Map, Value};

use super::options::{EXTRA, ParseOptions, Wanted, distinct, string_column};
use super::parser::Parser;
use super::row::NULL_WORDS;
use super::time::{Previous, Spelling, StampReader, TimeFormat, USUAL_NAMES};
use crate::model::{Block, Column, ColumnType, Ending, Error, Framer, Parsed, Result, Schema, now};

/// Fields past this many stay in `_extra`.
const INFERRED_COLUMNS_MAX: usize = 1000;
/// A head this long was probably cut from a longer file.
const CUT_HEAD_BYTES_MIN: usize = 8 << 10;

/// `heads` are the first bytes of some files, and may end within a record.
pub fn infer_columns(options: &ParseOptions, heads: &[&[u8]]) -> Result<Schema> {
    // With no other column, every field of every format arrives in `_extra`, as JSON.
    let only_extra = Some(Schema { columns: vec![string_column(EXTRA)] });
    let parser =
        Parser::new(&ParseOptions { columns: only_extra, ..options.clone() }, &Wanted::default())?;
    let mut survey = Survey::new(options, &parser);
    let mut first_problem = None;
    for head in heads {
        match parse_head(&parser, head) {
            Ok(parsed) => {
                let records = parsed.rows.column(0).as_string::<i32>().iter().flatten();
                records
                    .filter_map(|json| serde_json::from_str(json).ok())
                    .for_each(|record| survey.add(&record));
                let reason = parsed.rejects.into_iter().next().map(|reject| reject.reason);
                first_problem = first_problem.or(reason.map(Error::config));
            }
            Err(error) => first_problem = first_problem.or(Some(error)),
        }
    }
    if let Some(problem) = first_problem.filter(|_| survey.fields.is_empty()) {
        let message = format!("cannot infer columns: {}", problem.message);
        return Err(Error { message, ..problem }.key("parser"));
    }
    let last: Vec<Column> = options.surrounding_columns().chain([string_column(EXTRA)]).collect();
    let parsed =
        survey.columns().filter(|column| last.iter().all(|other| other.name != column.name));
    Ok(distinct(parsed.chain(last.clone())))
}

fn parse_head(parser: &Parser, head: &[u8]) -> Result<Parsed> {
    let unreadable = || Error::config("the start of the file cannot be read");
    let dialect = parser.sniff(head, Ending::Finished)?.ok_or_else(unreadable)?;
    let whole = parser.whole_records(&dialect, head, Ending::Quiet);
    let end =
        if head.len() >= CUT_HEAD_BYTES_MIN && whole > head.len() / 2 { whole } else { head.len() };
    let block = Block {
        cursor: 0,
        origin: Arc::default(),
        dialect: Arc::new(dialect),
        offset: 0,
        bytes: head[..end].to_vec(),
        oversized: false,
        modified: now(),
        read_at: now(),
    };
    parser.parse(block, Previous::Time(None)).map_err(|_| unreadable())
}

struct Survey<'a> {
    /// In order of appearance, each with the type of its values so far.
    fields: Vec<(String, Option<ColumnType>)>,
    positions: HashMap<String, usize>,
    time_names: Vec<String>,
    values_are_typed: bool,
    stamps: StampReader<'a>,
    common_stamps: StampReader<'a>,
}

impl<'a> Survey<'a> {
    fn new(options: &ParseOptions, parser: &'a Parser) -> Self {
        let usual = || USUAL_NAMES.map(str::to_owned).to_vec();
        Self {
            fields: Vec::new(),
            positions: HashMap::default(),
            time_names: options.time_column().map_or_else(usual, |name| vec![name]),
            values_are_typed: parser.settings.format.has_typed_values(),
            stamps: StampReader::new(&parser.settings.time.format),
            common_stamps: StampReader::new(&TimeFormat::Common),
        }
    }

    fn add(&mut self, record: &Map<String, Value>) {
        for (key, value) in record {
            let name = Column::name_for(key);
            let is_time = self.time_names.contains(&name);
            let kind = self.kind_of(value, is_time);
            if let Some(&position) = self.positions.get(&name) {
                let known = &mut self.fields[position].1;
                *known = known.zip(kind).map(|(a, b)| widest(a, b, is_time)).or(*known).or(kind);
            } else if !name.is_empty() && self.fields.len() < INFERRED_COLUMNS_MAX {
                self.positions.insert(name.clone(), self.fields.len());
                self.fields.push((name, kind));
            }
        }
    }

    fn kind_of(&mut self, value: &Value, is_time: bool) -> Option<ColumnType> {
        let (text, may_be_number) = match value {
            Value::Null => return None,
            Value::Bool(_) => return Some(ColumnType::Boolean),
            Value::Array(_) | Value::Object(_) => return Some(ColumnType::String),
            Value::Number(number) => (&number.to_string(), true),
            Value::String(text) => (text, !self.values_are_typed),
        };
        if text.is_empty() || may_be_number && NULL_WORDS.contains(&text.as_str()) {
            return None;
        }
        if is_time && self.stamps.whole(text).is_some() {
            return Some(ColumnType::Timestamp);
        }
        let is_digits = text.bytes().all(|byte| byte.is_ascii_digit());
        Some(match self.common_stamps.whole(text).filter(|_| !is_digits) {
            Some(found) if found.spelling == Spelling::DateOnly => ColumnType::Date,
            Some(found) if found.spelling != Spelling::Epoch => ColumnType::Timestamp,
            _ if may_be_number => plain_kind(text),
            _ => ColumnType::String,
        })
    }

    fn columns(&self) -> impl Iterator<Item = Column> {
        self.fields.iter().map(|(name, kind)| Column::new(name, kind.unwrap_or(ColumnType::String)))
    }
}

/// An identifier stays text: `007`, `12e4`, and digits that no number type holds exactly.
fn plain_kind(text: &str) -> ColumnType {
    let lower = text.to_ascii_lowercase();
    let unsigned = lower.strip_prefix('-').unwrap_or(&lower);
    let has_leading_zero = matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..]);
    let is_real =
        unsigned.contains(['.', '-']) && unsigned.parse().is_ok_and(|real: f64| real < 1e18);
    match unsigned {
        "true" | "false" => ColumnType::Boolean,
        "nan" | "inf" | "infinity" => ColumnType::Double,
        _ if has_leading_zero || text.starts_with('+') => ColumnType::String,
        _ if text.parse::<i64>().is_ok() => ColumnType::BigInt,
        _ if is_real => ColumnType::Double,
        _ => ColumnType::String,
    }
}

fn widest(a: ColumnType, b: ColumnType, is_time: bool) -> ColumnType {
    use ColumnType::{BigInt, Date, Double, Timestamp};
    match (a, b) {
        _ if a == b => a,
        (BigInt, Double) | (Double, BigInt) => Double,
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        // One bad time is one reject, not a reason to make the column text.
        (Timestamp, _) | (_, Timestamp) if is_time => Timestamp,
        _ => ColumnType::String,
    }
}
