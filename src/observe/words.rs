//! Numbers, sizes and times as people read them.

use bytesize::ByteSize;
use jiff::tz::TimeZone;

use crate::model::{Micros, SECOND, timestamp_of};

/// `1,234,567`
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `1 file`, `2,000 files`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// `1.5 MiB`
pub fn size(bytes: u64) -> String {
    ByteSize::b(bytes).display().iec().to_string()
}

/// `45s`, `12m`, `3h05m`, `2d04h`. Less than nothing is `0s`.
pub fn span(length: Micros) -> String {
    match length.max(0) / SECOND {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// `2026-03-01 22:00:00 CET`, in the host's zone.
pub fn local_time(time: Micros) -> String {
    timestamp_of(time).to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_change_at_their_boundaries() {
        let spans = [-5, 59, 60, 3599, 3600, 86_399, 86_400].map(|seconds| span(seconds * SECOND));
        assert_eq!(spans, ["0s", "59s", "1m", "59m", "1h00m", "23h59m", "1d00h"]);
        assert_eq!([0, 999, 1000, 1_002_003].map(grouped), ["0", "999", "1,000", "1,002,003"]);
    }
}
