//! Supplies what a timestamp leaves out: its year, its zone, and which pass of a repeated hour.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::zone::{ABBREVIATIONS, Zone};
use super::{DAY, Stamp, TimeFormat, midnight};
use crate::model::{MINUTE, Micros, Result, SECOND, lock, timestamp_of, zone_named};

/// How far a record may lag the one before it without meaning that the clocks went back.
const DISORDER_MAX: Micros = 2 * MINUTE;
/// How far a date may lie after its file's last change: zones differ, and clocks drift.
const FUTURE_MAX: Micros = 2 * DAY;

/// The event time of a file's last record before a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Previous {
    Unknown,
    Time(Option<Micros>),
}

/// A pipeline's time settings, and what has been assumed for want of them.
#[derive(Debug)]
pub struct TimeRules {
    pub format: TimeFormat,
    zone: TimeZone,
    zone_is_stated: bool,
    zone_was_used: AtomicBool,
    years_assumed: Mutex<BTreeSet<i16>>,
}

impl TimeRules {
    pub fn new(format: Option<&str>, zone: Option<&str>) -> Result<Self> {
        Ok(Self {
            format: TimeFormat::new(format)?,
            zone: zone
                .map_or_else(|| Ok(TimeZone::system()), zone_named)
                .map_err(|error| error.key("time_zone"))?,
            zone_is_stated: zone.is_some(),
            zone_was_used: AtomicBool::new(false),
            years_assumed: Mutex::default(),
        })
    }

    pub fn assumptions(&self) -> Vec<String> {
        let mut assumptions = Vec::new();
        if !self.zone_is_stated && self.zone_was_used.load(Relaxed) {
            let offset = || self.zone.to_offset(timestamp_of(crate::model::now())).to_string();
            let name = self.zone.iana_name().map_or_else(offset, str::to_owned);
            assumptions.push(format!(
                "timestamps with no zone were read in this host's, {name} (time_zone sets another)"
            ));
        }
        let years = lock(&self.years_assumed);
        if !years.is_empty() {
            let years: Vec<String> = years.iter().map(i16::to_string).collect();
            assumptions.push(format!(
                "timestamps with no year were put in {}, by their file's modification time",
                years.join(", ")
            ));
        }
        assumptions
    }
}

/// Dates the records of one block, in order.
#[derive(Debug)]
pub struct Clock<'a> {
    rules: &'a TimeRules,
    modified: Micros,
    is_mid_file: bool,
    pub previous: Previous,
    /// Set once an answer was a guess that [`Previous::Time`] would have settled.
    pub needs_previous: bool,
    /// The last local minute that had one offset, and that offset.
    minute: (i64, Micros),
    /// The last day that had no year, and the way from there to the real day.
    day: (i64, Micros),
}

impl<'a> Clock<'a> {
    pub fn new(
        rules: &'a TimeRules,
        modified: Micros,
        is_mid_file: bool,
        previous: Previous,
    ) -> Self {
        let nothing = (i64::MIN, 0);
        Self {
            rules,
            modified,
            is_mid_file,
            previous,
            needs_previous: false,
            minute: nothing,
            day: nothing,
        }
    }

    #[inline(always)]
    pub fn instant(&mut self, stamp: Stamp) -> Result<Micros, String> {
        let local = self.local(stamp);
        match stamp.zone {
            Zone::Offset(seconds) => Ok(local - Micros::from(seconds) * SECOND),
            Zone::Unstated if local.div_euclid(MINUTE) == self.minute.0 => {
                Ok(local - self.minute.1)
            }
            Zone::Unstated => Ok(self.in_zone(local)),
            Zone::Shared(index) => self.by_abbreviation(local, index.into()),
        }
    }

    /// The wall-clock reading, in its real year.
    #[inline]
    pub fn local(&mut self, stamp: Stamp) -> Micros {
        if stamp.has_year {
            return stamp.local;
        }
        let day = stamp.local.div_euclid(DAY);
        if day != self.day.0 {
            self.day = (day, self.latest_day_like(day * DAY) - day * DAY);
        }
        stamp.local + self.day.1
    }

    /// The last such month and day by the time that the file was written.
    fn latest_day_like(&self, placeholder: Micros) -> Micros {
        let date = Offset::UTC.to_datetime(timestamp_of(placeholder)).date();
        let limit = self.modified.saturating_add(FUTURE_MAX);
        let last_year = Offset::UTC.to_datetime(timestamp_of(limit)).year();
        // Leap days can be eight years apart.
        for year in (last_year - 8..=last_year).rev() {
            if let Some(day) = midnight(year, date.month(), date.day()).filter(|&day| day <= limit)
            {
                lock(&self.rules.years_assumed).insert(year);
                return day;
            }
        }
        placeholder
    }

    fn in_zone(&mut self, local: Micros) -> Micros {
        self.rules.zone_was_used.store(true, Relaxed);
        let micros = |offset: Offset| Micros::from(offset.seconds()) * SECOND;
        let reading = Offset::UTC.to_datetime(timestamp_of(local));
        match self.rules.zone.to_ambiguous_timestamp(reading).offset() {
            // A reading that the clocks skipped comes from a writer that had not changed yet.
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. } => {
                self.minute = (local.div_euclid(MINUTE), micros(offset));
                local - micros(offset)
            }
            AmbiguousOffset::Fold { before, after } => {
                self.by_file_order(local - micros(before), local - micros(after))
            }
        }
    }

    fn by_file_order(&mut self, first_pass: Micros, second_pass: Micros) -> Micros {
        let is_second = match self.previous {
            Previous::Time(Some(previous)) => first_pass < previous - DISORDER_MAX,
            // After a restart, only a file that was written just then shows the pass.
            Previous::Time(None) => {
                let age = self.modified.saturating_sub(second_pass);
                self.is_mid_file && (-DISORDER_MAX..30 * MINUTE).contains(&age)
            }
            Previous::Unknown => {
                self.needs_previous = true;
                false
            }
        };
        if is_second { second_pass } else { first_pass }
    }

    fn by_abbreviation(&self, local: Micros, index: usize) -> Result<Micros, String> {
        self.rules.zone_was_used.store(true, Relaxed);
        let (name, meanings) = ABBREVIATIONS[index];
        let in_our_zone = |&minutes: &i32| {
            let instant = local - Micros::from(minutes) * MINUTE;
            let offset = self.rules.zone.to_offset(timestamp_of(instant));
            (offset.seconds() == minutes * 60).then_some(instant)
        };
        let instant = meanings.iter().find_map(in_our_zone);
        instant.ok_or_else(|| {
            format!("several zones are called {name}; set time_zone to the one meant")
        })
    }
}
