//! Sizes, durations and times as people write them.

use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SpanRelativeTo, Timestamp, civil};

use crate::model::{Micros, Result};

const SIZE_MAX: u64 = 16 << 40;
const SPAN_MAX: Duration = Duration::from_secs(3650 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<bytesize::ByteSize>().map(|size| size.as_u64()) {
            Ok(bytes @ 1..=SIZE_MAX) => Ok(Self(bytes)),
            _ => Err(format!("`{text}` is not a size from 1 byte to 16TiB; write it like 128MiB")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl Span {
    pub fn micros(self) -> Micros {
        self.0.as_micros() as Micros
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelt = if text.trim() == "0" { "0s".to_owned() } else { text.trim().to_lowercase() };
        let span = spelt.parse::<jiff::Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|duration| Duration::try_from(duration).ok())
            .filter(|duration| *duration <= SPAN_MAX)
            .map(Self)
            .ok_or_else(|| {
                format!("`{text}` is not a duration; give a unit, like 30s, 65m, 2h or 1d")
            })
    }
}

/// An ISO 8601 date or time; one with no offset is in `zone`.
pub fn parse_time(text: &str, zone: &TimeZone) -> Result<Micros, String> {
    let local = || text.trim().parse::<civil::DateTime>().and_then(|time| zone.to_timestamp(time));
    match text.trim().parse::<Timestamp>().or_else(|_| local()) {
        Ok(time) => Ok(time.as_microsecond()),
        Err(_) => Err(format!("`{text}` is not a time like 2026-03-01T22:00:00Z")),
    }
}
