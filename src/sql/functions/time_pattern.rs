//! Java's date patterns, which Hive uses, as strftime.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

use crate::model::{Micros, SECOND, timestamp_of};
use crate::sql::calendar;

pub struct TimePattern {
    strftime: String,
    /// Times that differ by less than this may be written alike.
    pub grain: Micros,
}

fn directive(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'u', 2) => "%y",
        ('y' | 'u', 1 | 4) => "%Y",
        ('M', 1) => "%-m",
        ('M', 2) => "%m",
        ('M', 3) => "%b",
        ('M', 4) => "%B",
        ('d', 1) => "%-d",
        ('d', 2) => "%d",
        ('D', 1) => "%-j",
        ('D', 3) => "%j",
        ('E', 1..=3) => "%a",
        ('E', 4) => "%A",
        ('H', 1) => "%-H",
        ('H', 2) => "%H",
        ('h', 1) => "%-I",
        ('h', 2) => "%I",
        ('a', 1) => "%p",
        ('m', 1) => "%-M",
        ('m', 2) => "%M",
        ('s', 1) => "%-S",
        ('s', 2) => "%S",
        ('S', 1..=9) => ["%1f", "%2f", "%3f", "%4f", "%5f", "%6f", "%7f", "%8f", "%9f"][count - 1],
        ('Z', 1..=3) | ('X' | 'x', 2) => "%z",
        ('X' | 'x', 3) => "%:z",
        _ => return None,
    })
}

impl TimePattern {
    pub const LETTERS: &str = "use Java's letters, as in yyyy-MM-dd HH:mm:ss.SSS Z, and put other \
                               letters in single quotes";

    pub fn new(java: &str) -> Option<Self> {
        let (mut strftime, mut grain, mut quoted) = (String::new(), SECOND, false);
        let mut rest = java.chars().peekable();
        while let Some(c) = rest.next() {
            match c {
                '\'' if rest.next_if_eq(&c).is_none() => quoted = !quoted,
                // Most likely strftime, whose `%m` would be taken for minutes.
                '%' if !quoted => return None,
                '%' => strftime.push_str("%%"),
                _ if c.is_ascii_alphabetic() && !quoted => {
                    let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&c)).count();
                    strftime.push_str(directive(c, count)?);
                    grain = if c == 'S' { 1 } else { grain };
                }
                _ => strftime.push(c),
            }
        }
        (!quoted).then_some(Self { strftime, grain })
    }

    pub fn write(&self, time: Micros, zone: &TimeZone, out: &mut Vec<u8>) -> Option<()> {
        let (time, offset) = (timestamp_of(time), zone.to_offset(timestamp_of(time)));
        let mut parts = BrokenDownTime::from(offset.to_datetime(time));
        parts.set_offset(Some(offset));
        parts.format(&self.strftime, out).ok()
    }

    pub fn parse(&self, text: &str, zone: &TimeZone) -> Option<Micros> {
        let text = text.trim_ascii();
        let parts = match (self.strftime.strip_suffix("%:z"), text.strip_suffix('Z')) {
            (Some(pattern), Some(text)) => BrokenDownTime::parse(pattern, text).map(|mut parts| {
                parts.set_offset(Some(jiff::tz::Offset::UTC));
                parts
            }),
            _ => BrokenDownTime::parse(&self.strftime, text),
        }
        .ok()?;
        let time = if parts.hour().is_some() { parts.to_time().ok()? } else { Time::midnight() };
        calendar::instant(DateTime::from_parts(parts.to_date().ok()?, time), parts.offset(), zone)
    }
}
