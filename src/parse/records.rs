//! Groups lines into records. The framer and the parser share this, so they agree on every cut.

use std::ops::Range;

use regex::bytes::Regex;

use super::envelope::Wrapping;
use super::formats::{Header, Quoting};
use super::lines::{Fault, Line, Lines, is_blank, widen};
use super::time::{Landmark, Located, StampReader};
use crate::model::{BLOCK_BYTES, Error, Result};

/// A quoted cell that runs on for longer is taken for a stray quote.
const QUOTED_LINES_BYTES_MAX: usize = BLOCK_BYTES;

/// What starts a record.
#[derive(Debug)]
pub enum Multiline {
    Off,
    Timestamp,
    Regex(Regex),
}

impl Multiline {
    pub fn new(text: &str) -> Result<Self> {
        Ok(match text.to_lowercase().as_str() {
            "off" | "false" => Self::Off,
            "timestamp" => Self::Timestamp,
            _ => Self::Regex(Regex::new(text).map_err(|error| {
                Error::config(format!("multiline is not a valid regex: {error}"))
                    .hint("write `timestamp`, `off`, or a regex that matches a record's first line")
                    .key("multiline")
            })?),
        })
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    pub text: Range<u32>,
    pub source: Range<u32>,
    pub fault: Option<Fault>,
    /// The timestamp at the file's landmark, counted from the start of `text`.
    pub stamp: Option<Located>,
    pub wrapping: Option<Wrapping>,
    /// Lines whose first line is missing: it went with an earlier block, or never was.
    pub is_headless: bool,
    /// Bytes that are still to come could change where this record ends.
    pub is_undecided: bool,
}

/// How one file's lines become records.
pub struct Grouping<'a> {
    pub multiline: &'a Multiline,
    pub landmark: Option<&'a Landmark>,
    pub header: Option<&'a Header>,
    pub stamps: StampReader<'a>,
}

impl Grouping<'_> {
    /// Whether a record stays open until the next one starts.
    pub fn has_start_lines(&self) -> bool {
        match self.multiline {
            Multiline::Off => false,
            Multiline::Timestamp => self.landmark.is_some(),
            Multiline::Regex(_) => true,
        }
    }

    pub fn joins_lines(&self) -> bool {
        self.has_start_lines() || self.header.is_some()
    }

    /// Whether a line that is not blank starts a record, and its timestamp.
    #[inline(always)]
    pub fn examine(&mut self, line: &[u8]) -> (bool, Option<Located>) {
        let stamp = self.landmark.and_then(|landmark| landmark.locate(line, &mut self.stamps));
        let starts = match self.multiline {
            Multiline::Off => true,
            Multiline::Timestamp => stamp.is_some() || self.landmark.is_none(),
            Multiline::Regex(start) => start.is_match(line),
        };
        (starts, stamp)
    }

    /// With `adopts_preamble`, the lines ahead of the first record join it.
    #[inline]
    pub fn for_each(
        &mut self,
        lines: &Lines,
        adopts_preamble: bool,
        mut take: impl FnMut(&Record),
    ) {
        let mut open: Option<Record> = None;
        let mut index = 0;
        while let Some(line) = lines.lines.get(index) {
            let (text, wrapping) = (lines.text_of(line), lines.wrappings.get(index).copied());
            index += 1;
            if is_blank(text) && wrapping.is_none_or(|wrapping| !wrapping.is_unfinished) {
                continue;
            }
            let (starts, stamp) = self.examine(text);
            if let Some(record) = &mut open {
                let is_preamble = record.is_headless && adopts_preamble && wrapping.is_none();
                if (!starts || is_preamble) && record.may_take(line, wrapping) {
                    record.is_headless &= !starts;
                    record.extend(line, stamp);
                    record.is_undecided |= wrapping.is_some_and(|wrapping| wrapping.is_unfinished);
                    continue;
                }
                take(record);
            }
            let record = open.insert(Record {
                text: line.text.clone(),
                source: line.source.clone(),
                fault: line.fault,
                stamp,
                wrapping,
                is_headless: !starts,
                is_undecided: wrapping.is_some_and(|wrapping| wrapping.is_unfinished),
            });
            if let Some(header) = self.header {
                index += take_quoted_lines(header, record, lines, &lines.lines[index..]);
            }
        }
        open.iter().for_each(take);
    }
}

impl Record {
    /// A line never continues the other stream's record, or one that is not in its envelope.
    fn may_take(&self, line: &Line, wrapping: Option<Wrapping>) -> bool {
        let stream = |wrapping: Option<Wrapping>| wrapping.map(|wrapping| wrapping.is_stderr);
        stream(self.wrapping) == stream(wrapping)
            && ![self.fault, line.fault].contains(&Some(Fault::Envelope))
    }

    fn extend(&mut self, line: &Line, stamp: Option<Located>) {
        let shift = line.text.start - self.text.start;
        let shifted = |at: Located| Located { start: at.start + shift, end: at.end + shift, ..at };
        self.stamp = self.stamp.or(stamp.map(shifted));
        self.text.end = line.text.end;
        self.source.end = line.source.end;
        self.fault = self.fault.or(line.fault);
    }
}

/// Adds the lines that an open quote takes in, and counts them. A quote that never closes
/// properly takes none, so that one bad line does not swallow the good ones after it.
fn take_quoted_lines(header: &Header, record: &mut Record, lines: &Lines, later: &[Line]) -> usize {
    if header.quoting_after(&lines.text[widen(&record.text)], false) != Quoting::Open {
        return 0;
    }
    for (index, line) in later.iter().enumerate() {
        if (line.source.end - record.source.start) as usize > QUOTED_LINES_BYTES_MAX {
            return 0;
        }
        match header.quoting_after(lines.text_of(line), true) {
            Quoting::Open => {}
            Quoting::Broken => return 0,
            Quoting::Closed => {
                later[..=index].iter().for_each(|line| record.extend(line, None));
                return index + 1;
            }
        }
    }
    record.is_undecided = true;
    0
}
