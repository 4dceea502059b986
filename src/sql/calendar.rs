//! Instants to and from the wall clock of the query's zone.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::{Offset, TimeZone};

use super::call::{Miss, Out, Outcome};
use crate::model::{HOUR, Micros, SECOND, timestamp_of};

pub const DAY: Micros = 24 * HOUR;
pub const OUT_OF_RANGE: Miss = Miss::Fail("the time is out of range");
/// 0001-01-01: Hive has no earlier year.
const EARLIEST: Micros = -62_135_596_800 * SECOND;

pub fn checked(time: Micros) -> Option<Micros> {
    (time >= EARLIEST && Timestamp::from_microsecond(time).is_ok()).then_some(time)
}

pub fn local(time: Micros, zone: &TimeZone) -> DateTime {
    zone.to_datetime(timestamp_of(time))
}

/// A stated offset wins over the zone.
pub fn instant(local: DateTime, offset: Option<Offset>, zone: &TimeZone) -> Option<Micros> {
    let time = offset.map_or_else(|| zone.to_timestamp(local), |it| it.to_timestamp(local));
    checked(time.ok()?.as_microsecond())
}

/// Days since 1970 on the zone's calendar.
pub fn day_of(time: Micros, zone: &TimeZone) -> i32 {
    let offset = Micros::from(zone.to_offset(timestamp_of(time)).seconds()) * SECOND;
    time.saturating_add(offset).div_euclid(DAY) as i32
}

pub fn midnight(day: i32, zone: &TimeZone) -> Option<Micros> {
    instant(local(checked(Micros::from(day).checked_mul(DAY)?)?, &TimeZone::UTC), None, zone)
}

/// Reads ISO 8601: a date, then perhaps a time and an offset.
pub fn parse(text: &str, zone: &TimeZone) -> Option<Micros> {
    let pieces = Pieces::parse(text.trim_ascii()).ok()?;
    let local = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
    instant(local, pieces.to_numeric_offset(), zone)
}

pub fn write(time: Micros, zone: &TimeZone, out: &mut Out) -> Outcome {
    let printer = DateTimePrinter::new().separator(b' ');
    printer.print_datetime(&local(time, zone), &mut out.bytes).map_err(|_| OUT_OF_RANGE)
}
