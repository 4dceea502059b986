//! Instants, as microseconds since the Unix epoch.

use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::{Error, Result};

pub type Micros = i64;

pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;

/// The wall clock. Code that decides by time takes it as an argument instead.
pub fn now() -> Micros {
    micros_of(SystemTime::now())
}

pub fn micros_of(time: SystemTime) -> Micros {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as Micros)
}

/// Clamps to the years that a calendar can show.
pub fn timestamp_of(time: Micros) -> Timestamp {
    Timestamp::from_microsecond(time).unwrap_or(if time < 0 {
        Timestamp::MIN
    } else {
        Timestamp::MAX
    })
}

/// An IANA zone, or a fixed offset like `+08:00`.
pub fn zone_named(name: &str) -> Result<TimeZone> {
    // The parser would also take `UTC+8` by POSIX's rule, as eight hours west.
    let zone = match name.trim() {
        offset if offset.starts_with(['+', '-']) => DateTimeParser::new().parse_time_zone(offset),
        name => TimeZone::get(name),
    };
    zone.map_err(|_| {
        Error::config(format!("unknown time zone `{name}`"))
            .hint("give an IANA name like Asia/Shanghai (from the tzdata package), or an offset like +08:00")
    })
}
