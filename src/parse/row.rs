//! Where a parser puts the fields of a record: straight into the columns of its block.

use std::fmt::Write;

use arrow_array::ArrayRef;

use super::column::ColumnBuilder;
use super::lines::Lines;
use super::plan::{NOT_TIME, Plan, Target};
use super::scan::{excerpt, find_special, onward_from};
use super::time::{Clock, DAY, Previous, Stamp, StampReader, TimeFormat};
use crate::model::{ColumnType, Micros};

/// How formats with no null of their own spell one, where the column is not text.
pub const NULL_WORDS: [&str; 10] =
    ["", "-", "null", "NULL", "nil", "<nil>", "None", "NA", "N/A", "n/a"];

pub struct Row<'a> {
    plan: &'a Plan,
    /// The text that most values are cut from.
    block: &'a [u8],
    columns: Vec<ColumnBuilder>,
    /// The number of the row being written.
    index: usize,
    pub clock: Clock<'a>,
    /// Reads by `time_format`.
    pub stamps: StampReader<'a>,
    common_stamps: StampReader<'a>,
    /// The best time field so far, and its rank.
    time: Micros,
    time_rank: u16,
    /// Why that field is no time.
    bad_time: Option<String>,
    /// The first value that did not fit its column.
    misfit: Option<String>,
    /// The members of `_extra`, each after a comma, if there is such a column.
    pub extra: Option<String>,
}

impl<'a> Row<'a> {
    pub fn new(plan: &'a Plan, format: &'a TimeFormat, clock: Clock<'a>, lines: &'a Lines) -> Self {
        Self {
            plan,
            block: &lines.text,
            columns: plan
                .schema
                .columns
                .iter()
                .map(|column| ColumnBuilder::new(column.kind, lines.lines.len()))
                .collect(),
            index: 0,
            clock,
            stamps: StampReader::new(format),
            common_stamps: StampReader::new(&TimeFormat::Common),
            time: 0,
            time_rank: NOT_TIME,
            bad_time: None,
            misfit: None,
            extra: plan.extra.map(|_| String::new()),
        }
    }

    /// `text` and, if it is a part of the block, all that follows it there.
    #[inline(always)]
    pub fn onward_from<'t>(&self, text: &'t str) -> &'t [u8]
    where
        'a: 't,
    {
        onward_from(text, self.block)
    }

    /// Sets one of the parser's own fields.
    #[inline(always)]
    pub fn field(&mut self, field: usize, text: &str) {
        let (name, target) = &self.plan.fields[field];
        self.named(*target, name, text);
    }

    /// Sets a field from untyped text, or else keeps it in `_extra` under `name`.
    #[inline(always)]
    pub fn named(&mut self, target: Target, name: &str, text: &str) {
        if !self.place(target, text, &NULL_WORDS)
            && let Some(extra) = &mut self.extra
        {
            extra.push(',');
            push_json_string(extra, name);
            extra.push(':');
            push_json_string(extra, text);
        }
    }

    /// Notes a field that has no value and no column.
    #[inline]
    pub fn null(&mut self, target: Target, name: &str) {
        if let (None, Some(extra)) = (target.column, &mut self.extra) {
            extra.push(',');
            push_json_string(extra, name);
            extra.push_str(":null");
        }
    }

    /// Sets a field, and says whether a column now stands for it. A column keeps its first value.
    #[inline(always)]
    pub fn place(&mut self, target: Target, text: &str, null_words: &[&str]) -> bool {
        if target.time_rank != NOT_TIME {
            return self.place_time(target, text, null_words);
        }
        let Some(index) = target.column.map(usize::from) else { return false };
        let column = &mut self.columns[index];
        if column.is_set(self.index) {
            false
        } else if column.kind == ColumnType::String {
            column.set_text(self.index, text, self.block);
            true
        } else {
            self.convert(index, text, null_words)
        }
    }

    /// Sets a field whose timestamp has been read already.
    #[inline(always)]
    pub fn stamp(&mut self, field: usize, stamp: Stamp, text: &str) {
        let target = self.plan.fields[field].1;
        match self.clock.instant(stamp) {
            Ok(time) if self.kind_of(target).is_none_or(|kind| kind == ColumnType::Timestamp) => {
                self.time_field(field, time);
            }
            _ => self.field(field, text),
        }
    }

    /// Gives a field that has no value yet a time.
    #[inline(always)]
    pub fn time_field(&mut self, field: usize, time: Micros) {
        let target = self.plan.fields[field].1;
        self.offer_time(target, time);
        self.set_instant(target, time);
    }

    #[inline(always)]
    fn offer_time(&mut self, target: Target, time: Micros) {
        if target.time_rank < self.time_rank {
            (self.time, self.time_rank, self.bad_time) = (time, target.time_rank, None);
        }
    }

    #[inline]
    fn kind_of(&self, target: Target) -> Option<ColumnType> {
        target.column.map(|index| self.columns[usize::from(index)].kind)
    }

    #[inline]
    fn set_instant(&mut self, target: Target, time: Micros) -> bool {
        let Some(index) = target.column else { return false };
        let column = &mut self.columns[usize::from(index)];
        let is_open = column.kind == ColumnType::Timestamp && !column.is_set(self.index);
        if is_open {
            column.set_number(self.index, time);
        }
        is_open
    }

    fn place_time(&mut self, target: Target, text: &str, null_words: &[&str]) -> bool {
        let is_needed = self.plan.needs_time || self.kind_of(target) == Some(ColumnType::Timestamp);
        if is_needed && target.time_rank < self.time_rank {
            match self.stamps.whole(text).map(|found| self.clock.instant(found.stamp)) {
                Some(Ok(time)) => {
                    self.offer_time(target, time);
                    if self.set_instant(target, time) {
                        return true;
                    }
                }
                Some(Err(problem)) => {
                    (self.bad_time, self.time_rank) = (Some(problem), target.time_rank)
                }
                None if null_words.contains(&text) => {}
                None => {
                    (self.bad_time, self.time_rank) =
                        (Some(self.stamps.problem(text)), target.time_rank)
                }
            }
        }
        self.place(Target { time_rank: NOT_TIME, ..target }, text, null_words)
    }

    fn convert(&mut self, index: usize, text: &str, null_words: &[&str]) -> bool {
        let fitted = match self.columns[index].kind {
            kind @ (ColumnType::Date | ColumnType::Timestamp) => self
                .moment(kind, text)
                .map(|number| self.columns[index].set_number(self.index, number)),
            _ => self.columns[index].set_parsed(self.index, text),
        };
        fitted.is_some() || self.did_not_fit(index, text, null_words)
    }

    /// A date or timestamp column's value. `time_format` is the time field's, so it comes second.
    fn moment(&mut self, kind: ColumnType, text: &str) -> Option<i64> {
        let stamp = self.common_stamps.whole(text).or_else(|| self.stamps.whole(text))?.stamp;
        match kind {
            ColumnType::Date => Some(self.clock.local(stamp).div_euclid(DAY)),
            _ => self.clock.instant(stamp).ok(),
        }
    }

    /// True if the text only spells a null.
    #[cold]
    fn did_not_fit(&mut self, index: usize, text: &str, null_words: &[&str]) -> bool {
        if null_words.contains(&text.trim_ascii()) {
            return true;
        }
        if self.extra.is_none() && self.misfit.is_none() {
            let column = &self.plan.schema.columns[index];
            let problem = match column.kind {
                ColumnType::Date | ColumnType::Timestamp if self.stamps.whole(text).is_none() => {
                    self.stamps.problem(text)
                }
                kind => format!("{} does not fit {kind}", excerpt(text)),
            };
            self.misfit = Some(format!("column `{}`: {problem}", column.name));
        }
        false
    }

    #[inline(always)]
    pub fn has_time(&self) -> bool {
        self.time_rank != NOT_TIME
    }

    /// The record's own time, or why the record is a reject.
    #[inline(always)]
    pub fn outcome(&mut self) -> Result<Option<Micros>, String> {
        if self.bad_time.is_none() && self.misfit.is_none() {
            return Ok(self.has_time().then_some(self.time));
        }
        match self.bad_time.take() {
            Some(problem) if self.plan.needs_time => Err(format!("bad time: {problem}")),
            _ => self.misfit.take().map_or(Ok(None), Err),
        }
    }

    #[inline]
    pub fn accept(&mut self, time: Option<Micros>) {
        if let (Some(index), Some(extra)) = (self.plan.extra, &mut self.extra)
            && !extra.is_empty()
        {
            extra.replace_range(..1, "{");
            extra.push('}');
            self.columns[index].set_text(self.index, extra, &[]);
            extra.clear();
        }
        if time.is_some() {
            self.clock.previous = Previous::Time(time);
        }
        self.time_rank = NOT_TIME;
        self.index += 1;
    }

    pub fn discard(&mut self) {
        self.columns.iter_mut().for_each(|column| column.unset(self.index));
        self.extra.iter_mut().for_each(String::clear);
        (self.time_rank, self.bad_time, self.misfit) = (NOT_TIME, None, None);
    }

    /// Sizes the buffers by the rows so far, `done` bytes into a block of `total`.
    pub fn extrapolate(&mut self, done: usize, total: usize) {
        self.columns.iter_mut().for_each(|column| column.extrapolate(done, total));
    }

    pub fn finish(self) -> Vec<ArrayRef> {
        self.columns.into_iter().map(|column| column.finish(self.index)).collect()
    }
}

fn push_json_string(out: &mut String, mut text: &str) {
    out.push('"');
    while let Some(at) = find_special(text.as_bytes(), 0) {
        out.push_str(&text[..at]);
        let _ = match text.as_bytes()[at] {
            b'\n' => write!(out, "\\n"),
            control @ ..b' ' => write!(out, "\\u{control:04x}"),
            mark => write!(out, "\\{}", char::from(mark)),
        };
        text = &text[at + 1..];
    }
    out.extend([text, "\""]);
}
