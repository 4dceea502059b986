//! Timestamps: reading their text into a [`Stamp`], and making an instant of that.

mod clock;
mod format;
mod landmark;
mod spelling;
mod zone;

pub use clock::{Clock, Previous, TimeRules};
pub use format::{StampReader, TimeFormat};
pub use landmark::{Landmark, Located};
pub use spelling::Spelling;

use crate::model::{HOUR, Micros};
use zone::Zone;

pub const DAY: Micros = 24 * HOUR;
/// A leap year, which stands in until the real one is known.
const PLACEHOLDER_YEAR: i16 = 2000;

/// The fields that hold a record's time unless `time_field` names one, the likeliest first.
pub const USUAL_NAMES: [&str; 12] = [
    "ts",
    "timestamp",
    "time",
    "time_iso8601",
    "time_local",
    "msec",
    "event_time",
    "eventtime",
    "log_time",
    "datetime",
    "date_time",
    "asctime",
];

/// A timestamp as it was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    /// The wall-clock reading, counted as if it were UTC.
    local: Micros,
    has_year: bool,
    zone: Zone,
}

impl Stamp {
    fn utc(time: Micros) -> Self {
        Self { local: time, has_year: true, zone: Zone::Offset(0) }
    }
}

/// A timestamp at the start of some text.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub stamp: Stamp,
    pub length: usize,
    pub spelling: Spelling,
}

/// The start of a day, if the calendar has it.
fn midnight(year: i16, month: i8, day: i8) -> Option<Micros> {
    let date = jiff::civil::Date::new(year, month, day).ok()?;
    Some(date.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() * crate::model::SECOND)
}
