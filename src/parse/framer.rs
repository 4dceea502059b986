//! Learns a file's dialect from its first bytes, and tells the tailer where records end.

use super::charset::Charset;
use super::formats::Header;
use super::lines::{Lines, is_blank};
use super::parser::Parser;
use super::records::{Grouping, Multiline};
use super::time::{Landmark, Spelling, StampReader};
use crate::model::{BLOCK_BYTES, Ending, Error, Framer, Result};

/// How many lines may come before a file's first timestamp or its header.
const HEAD_LINES_MAX: usize = 1000;

/// What a file's first bytes say about the rest.
#[derive(Debug)]
pub struct Dialect {
    pub(super) charset: Charset,
    pub(super) landmark: Option<Landmark>,
    pub(super) header: Option<Header>,
}

impl Framer for Parser {
    type Dialect = Dialect;

    fn sniff(&self, head: &[u8], ending: Ending) -> Result<Option<Dialect>> {
        let is_all = ending == Ending::Finished || head.len() >= BLOCK_BYTES;
        let delimiters = self.settings.format.delimiters();
        let charset = Charset::sniff(self.settings.encoding, head, is_all, !delimiters.is_empty());
        let mut dialect = Dialect { charset, landmark: None, header: None };
        let whole = charset.line_ends(head).take(HEAD_LINES_MAX).enumerate().last();
        let (end, ending) = match whole {
            Some((last, end)) if last + 1 == HEAD_LINES_MAX => (end, Ending::Finished),
            _ if is_all => (head.len(), Ending::Finished),
            Some((_, end)) => (end, ending),
            None => return Ok(None),
        };

        if !delimiters.is_empty() {
            let lines = self.lines(charset, &head[..end], false);
            dialect.header = Header::find(&lines, delimiters, &self.plan, ending)?;
            return Ok((dialect.header.is_some() || ending == Ending::Finished).then_some(dialect));
        }
        if self.settings.format.is_dated_by_landmark()
            || matches!(self.settings.multiline, Multiline::Timestamp)
        {
            let lines = self.lines(charset, &head[..end], false);
            let texts = lines.lines.iter().map(|line| lines.text_of(line));
            let texts: Vec<&[u8]> = texts.filter(|text| !is_blank(text)).collect();
            if texts.is_empty() {
                return Ok((ending == Ending::Finished).then_some(dialect));
            }
            dialect.landmark = self.landmark(&texts, ending)?;
            let is_settled = dialect.landmark.as_ref().is_some_and(|found| !found.is_tentative);
            return Ok((is_settled || ending != Ending::Open).then_some(dialect));
        }
        Ok(Some(dialect))
    }

    fn whole_records(&self, dialect: &Dialect, bytes: &[u8], ending: Ending) -> usize {
        if ending == Ending::Finished {
            return bytes.len();
        }
        let terminated = dialect.charset.line_ends_backwards(bytes).next().unwrap_or(0);
        let (lines, rest) = bytes.split_at(terminated);
        let mut grouping = self.grouping(dialect);
        let may_hold_quotes = dialect.header.is_some() && memchr::memchr(b'"', lines).is_some();
        if self.settings.envelope.is_some() || may_hold_quotes {
            let stays_open = grouping.has_start_lines() && ending == Ending::Open;
            let skipped = self
                .settings
                .envelope
                .map_or(0, |envelope| envelope.settled_prefix(lines, dialect.charset));
            match self.settled_records(dialect, &lines[skipped..], stays_open) {
                0 if skipped > 0 => self.settled_records(dialect, lines, stays_open),
                length => skipped + length,
            }
        } else if !grouping.has_start_lines()
            || ending == Ending::Quiet && !continues(&mut grouping, dialect.charset, lines, rest)
        {
            terminated
        } else {
            // The first start is no place to cut: what lies before it may belong with it.
            let mut starts = starts_backwards(&mut grouping, dialect.charset, lines);
            starts.next().filter(|_| starts.next().is_some()).map_or(0, |(at, _)| at)
        }
    }

    fn first_line_end(&self, dialect: &Dialect, bytes: &[u8]) -> Option<usize> {
        dialect.charset.first_line_end(bytes)
    }
}

impl Parser {
    pub(super) fn grouping<'a>(&'a self, dialect: &'a Dialect) -> Grouping<'a> {
        Grouping {
            multiline: &self.settings.multiline,
            landmark: dialect.landmark.as_ref(),
            header: dialect.header.as_ref(),
            stamps: StampReader::new(&self.settings.time.format),
        }
    }

    pub(super) fn lines<'a>(
        &self,
        charset: Charset,
        bytes: &'a [u8],
        will_be_joined: bool,
    ) -> Lines<'a> {
        match self.settings.envelope {
            Some(envelope) => envelope.unwrap(&Lines::split(bytes, charset, false)),
            None => Lines::split(bytes, charset, will_be_joined),
        }
    }

    /// Whether no record of a file could be dated without a landmark.
    fn needs_landmark(&self) -> bool {
        self.plan.needs_time
            && self.settings.format.is_dated_by_landmark()
            && self.settings.envelope.is_none()
    }

    fn landmark(&self, lines: &[&[u8]], ending: Ending) -> Result<Option<Landmark>> {
        let mut stamps = StampReader::new(&self.settings.time.format);
        let landmark = Landmark::choose(lines, &mut stamps);
        if !self.needs_landmark() {
            // The file may well have no timestamps, and then a stray date must not glue lines together.
            return Ok(landmark.filter(|found| {
                let mut leads =
                    || !found.is_tentative && found.locate(lines[0], &mut stamps).is_some();
                let can_be_read = found.spelling != Spelling::Ambiguous || !self.plan.needs_time;
                can_be_read && (found.starts_line() || leads())
            }));
        }
        match landmark {
            Some(found) if found.spelling == Spelling::Ambiguous => {
                if found.is_tentative && ending == Ending::Open {
                    return Ok(None);
                }
                let example = lines.iter().find_map(|line| {
                    let at = found.locate(line, &mut stamps)?;
                    Some(String::from_utf8_lossy(&line[at.start as usize..at.end as usize]))
                });
                Err(Error::config(format!(
                    "the timestamp `{}` does not show which is the day, month and year",
                    example.unwrap_or_default()
                ))
                .hint("set time_format, like `%d/%m/%y %H:%M:%S` or `%m/%d/%Y %H:%M:%S`"))
            }
            None if ending != Ending::Open => {
                let kind = if stamps.is_common() {
                    "in a known spelling"
                } else {
                    "that matches time_format"
                };
                Err(Error::config(format!("no timestamp {kind} is near the start of the file"))
                    .hint(
                        "set time_format, or time_field = \"arrival\" to use the time of reading",
                    ))
            }
            landmark => Ok(landmark),
        }
    }

    /// The length of the records that no later byte can change, found by grouping them all.
    fn settled_records(&self, dialect: &Dialect, bytes: &[u8], last_stays_open: bool) -> usize {
        let lines = self.lines(dialect.charset, bytes, false);
        // A line whose end is still to come may yet turn out to continue the record before it.
        let mut grouping = self.grouping(dialect);
        let unfinished_may_join = grouping.has_start_lines();
        let (mut cut, mut is_blocked) = (0, false);
        grouping.for_each(&lines, false, |record| {
            let wrapping = record.wrapping.unwrap_or_default();
            let is_doubtful = wrapping.is_enclosed || wrapping.is_unfinished && unfinished_may_join;
            if !is_blocked && !is_doubtful {
                cut = record.source.start as usize;
            }
            is_blocked |= record.is_undecided;
        });
        if is_blocked || last_stays_open { cut } else { bytes.len() }
    }
}

/// Where the lines that start a record begin, and their first byte; the last line first.
fn starts_backwards(
    grouping: &mut Grouping,
    charset: Charset,
    bytes: &[u8],
) -> impl Iterator<Item = (usize, u8)> {
    let mut end = bytes.len();
    charset.line_ends_backwards(bytes).skip(1).chain([0]).filter_map(move |start| {
        let line = Lines::split(&bytes[start..end], charset, false);
        end = start;
        let text = line.text_of(line.lines.first()?);
        (!is_blank(text) && grouping.examine(text).0).then(|| (start, text[0]))
    })
}

/// Whether the unterminated `rest` is plainly more of the last record, not the start of the next.
fn continues(grouping: &mut Grouping, charset: Charset, lines: &[u8], rest: &[u8]) -> bool {
    let rest = Lines::split(rest, charset, false);
    let Some(text @ [first, ..]) = rest.lines.first().map(|line| rest.text_of(line)) else {
        return false;
    };
    let begins_alike = |(_, other): (usize, u8)| {
        other == *first || other.is_ascii_digit() && first.is_ascii_digit()
    };
    !grouping.examine(text).0
        && !starts_backwards(grouping, charset, lines).next().is_none_or(begins_alike)
}
