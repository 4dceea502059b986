//! Turns a block into rows, event times and rejects.

use std::borrow::Cow;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;

use super::formats::{Input, Reader};
use super::framer::Dialect;
use super::lines::{Fault, Lines, widen};
use super::options::{ParseOptions, Settings, Wanted};
use super::plan::{Constant, Plan, Target};
use super::records::Record;
use super::row::{NULL_WORDS, Row};
use super::time::{Clock, DAY, Previous};
use crate::model::{
    Block, Column, Micros, Origin, Parsed, RECORD_BYTES_MAX, RecordSpan, Reject, Result, Schema,
};

/// An earlier event time is a zero or an unset clock, not a time.
const EVENT_TIME_MIN: Micros = 365 * DAY;
/// After this many rows, the buffers are sized for the whole block.
const SAMPLE_ROWS: usize = 32;

pub struct Parser {
    pub(super) settings: Settings,
    pub(super) plan: Plan,
    arrow_schema: SchemaRef,
}

impl Parser {
    pub fn new(options: &ParseOptions, wanted: &Wanted) -> Result<Self> {
        let settings = Settings::new(options)?;
        let plan = Plan::new(options, &settings, wanted)?;
        Ok(Self { arrow_schema: plan.schema.arrow(), settings, plan })
    }

    /// The columns of [`Parsed::rows`].
    pub fn schema(&self) -> &Schema {
        &self.plan.schema
    }

    /// Each zone or year that has been assumed so far, as a sentence for the user.
    pub fn assumptions(&self) -> Vec<String> {
        self.settings.time.assumptions()
    }

    /// Hands the block back if it got [`Previous::Unknown`] and cannot date a record without: a
    /// local time in a repeated hour, or lines that continue an earlier block's record.
    pub fn parse(
        &self,
        block: Block<Dialect>,
        previous: Previous,
    ) -> Result<Parsed, Block<Dialect>> {
        let dialect = &*block.dialect;
        let mut grouping = self.grouping(dialect);
        let bytes = if block.oversized { &[] } else { block.bytes.as_slice() };
        let lines = self.lines(dialect.charset, bytes, grouping.joins_lines());
        let mut job = Job::new(self, &block, &lines, previous);
        let adopts_preamble = block.offset == 0 && self.settings.format.adopts_preamble();
        grouping.for_each(&lines, adopts_preamble, |record| job.take(record));
        if job.row.clock.needs_previous {
            drop(job);
            return Err(block);
        }
        let mut parsed = job.finish();
        let decoded = match lines.text {
            Cow::Owned(text) => Some(text),
            Cow::Borrowed(_) => None,
        };
        if block.oversized {
            let reason = format!("a piece of a record longer than {} MiB", RECORD_BYTES_MAX >> 20);
            parsed.rejects.push(Reject { offset: block.offset, reason, record: block.bytes });
        } else {
            parsed.text = decoded.unwrap_or(block.bytes);
        }
        Ok(parsed)
    }
}

/// The work on one block.
struct Job<'a> {
    parser: &'a Parser,
    block: &'a Block<Dialect>,
    lines: &'a Lines<'a>,
    /// The text of all lines, if it is valid throughout.
    valid_text: Option<&'a str>,
    constants: Vec<(Target, &'a str)>,
    reader: Reader<'a>,
    row: Row<'a>,
    times: Vec<Micros>,
    spans: Vec<RecordSpan>,
    rejects: Vec<Reject>,
}

impl<'a> Job<'a> {
    fn new(
        parser: &'a Parser,
        block: &'a Block<Dialect>,
        lines: &'a Lines<'a>,
        previous: Previous,
    ) -> Self {
        let Parser { settings, plan, .. } = parser;
        // Unless records are dated by their own time, the caller's times say nothing about order.
        let previous =
            if block.offset > 0 && plan.needs_time { previous } else { Previous::Time(None) };
        let clock = Clock::new(&settings.time, block.modified, block.offset > 0, previous);
        let value = |(constant, target): &'a (Constant, Target)| {
            Some((*target, constant.value(&block.origin)?))
        };
        Self {
            parser,
            block,
            lines,
            valid_text: simdutf8::basic::from_utf8(&lines.text).ok(),
            constants: plan.constants.iter().filter_map(value).collect(),
            reader: settings.format.reader(plan, &block.dialect),
            row: Row::new(plan, &settings.time.format, clock, lines),
            times: Vec::with_capacity(lines.lines.len()),
            spans: Vec::with_capacity(lines.lines.len()),
            rejects: Vec::new(),
        }
    }

    #[inline]
    fn take(&mut self, record: &Record) {
        let offset = self.block.offset + u64::from(record.source.start);
        let bytes = &self.lines.text[widen(&record.text)];
        let header = self.block.dialect.header.as_ref();
        if bytes.is_empty() || header.is_some_and(|header| !header.is_data(offset, bytes)) {
            return;
        }
        match self.read(record, bytes) {
            Ok(time) => {
                self.row.accept(time);
                let event_time = time.filter(|_| self.parser.plan.needs_time);
                self.times.push(event_time.unwrap_or(self.block.read_at));
                self.spans
                    .push(RecordSpan { text: record.text.clone(), offset: record.source.start });
                if self.spans.len() == SAMPLE_ROWS {
                    self.row.extrapolate(record.text.end as usize, self.lines.text.len());
                }
            }
            Err(reason) => {
                self.row.discard();
                let is_undecoded = record.fault == Some(Fault::Encoding);
                let kept =
                    if is_undecoded { &self.block.bytes[widen(&record.source)] } else { bytes };
                self.rejects.push(Reject { offset, reason, record: kept.to_vec() });
            }
        }
    }

    /// Fills the row, and gives the record's time if it has one.
    #[inline]
    fn read(&mut self, record: &Record, bytes: &'a [u8]) -> Result<Option<Micros>, String> {
        let Parser { settings, plan, .. } = self.parser;
        let text = match self.valid_text {
            Some(text) if record.fault.is_none() => Cow::Borrowed(&text[widen(&record.text)]),
            _ => self.doubtful_text(record, bytes)?,
        };
        for &(target, value) in &self.constants {
            self.row.place(target, value, &NULL_WORDS);
        }
        (self.reader)(
            &Input { text: &text, stamp: record.stamp, is_headless: record.is_headless },
            &mut self.row,
        )?;
        if let Some(wrapping) = record.wrapping {
            self.row.place(plan.stream, wrapping.stream(), &[]);
        }
        let mut outer_time = None;
        if !self.row.has_time() {
            outer_time = self.outer_time(record);
            if settings.format.is_dated_by_landmark()
                && let Some(time) = outer_time.or((!plan.needs_time).then_some(self.block.read_at))
            {
                self.row.time_field(0, time);
            }
        }
        match self.row.outcome()?.or(outer_time) {
            None if plan.needs_time => Err(plan.undated.clone()),
            Some(..EVENT_TIME_MIN) if plan.needs_time => {
                Err("bad time: before 1971, so a zero, an unset clock or the wrong epoch unit"
                    .to_owned())
            }
            time => Ok(time),
        }
    }

    /// Text output keeps invalid bytes, so there they only need to be safe to search.
    #[cold]
    fn doubtful_text(&self, record: &Record, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        if let (Some(Fault::Envelope), Some(envelope)) =
            (record.fault, self.parser.settings.envelope)
        {
            return Err(envelope.mismatch().to_owned());
        }
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) if record.fault.is_none() => Ok(text.into()),
            _ if self.parser.plan.is_typed => Err(format!(
                "not valid {}; set `encoding` to the file's",
                self.block.dialect.charset.encoding.name()
            )),
            // One byte stands for each invalid one, so that positions hold.
            _ => Ok(bytes
                .utf8_chunks()
                .flat_map(|chunk| [chunk.valid(), &"???"[..chunk.invalid().len()]])
                .collect()),
        }
    }

    /// The time of a record that has none of its own: its envelope's, or its neighbour's.
    fn outer_time(&mut self, record: &Record) -> Option<Micros> {
        if let Some(wrapping) = record.wrapping {
            return self.row.clock.instant(wrapping.time?).ok();
        }
        if !record.is_headless || !self.parser.settings.format.is_dated_by_landmark() {
            return None;
        }
        match self.row.clock.previous {
            Previous::Time(Some(previous)) => Some(previous),
            Previous::Time(None) => {
                let mut grouping = self.parser.grouping(&self.block.dialect);
                let next = self
                    .lines
                    .lines
                    .iter()
                    .find_map(|line| grouping.examine(self.lines.text_of(line)).1);
                next.map_or(Some(self.block.modified), |next| {
                    self.row.clock.instant(next.stamp).ok()
                })
            }
            Previous::Unknown => {
                self.row.clock.needs_previous = true;
                None
            }
        }
    }

    /// All but the text, which the job only borrows.
    fn finish(self) -> Parsed {
        let count = RecordBatchOptions::new().with_row_count(Some(self.spans.len()));
        let rows = RecordBatch::try_new_with_options(
            self.parser.arrow_schema.clone(),
            self.row.finish(),
            &count,
        )
        .expect("each column is built for its type, with one value for each span");
        Parsed {
            rows,
            times: self.times,
            spans: self.spans,
            text: Vec::new(),
            rejects: self.rejects,
        }
    }
}

impl Constant {
    fn value<'a>(&'a self, origin: &'a Origin) -> Option<&'a str> {
        match self {
            Self::File => Some(&origin.path),
            Self::Host(host) => Some(host),
            Self::Capture(name) => {
                let is_named = |(other, _): &&(String, String)| {
                    Column::name_for(other) == Column::name_for(name)
                };
                origin.captures.iter().find(is_named).map(|(_, value)| value.as_str())
            }
        }
    }
}
