//! Dates and times, on the wall clock of the query's zone.

use arrow_array::types::{Int32Type, Int64Type, TimestampMicrosecondType};
use jiff::Span;
use jiff::civil::DateTime;

use super::time_pattern::TimePattern;
use super::{Parameter, Site};
use crate::model::{ColumnType, HOUR, MINUTE, Micros, Result, SECOND, now, timestamp_of};
use crate::sql::calendar::{self, OUT_OF_RANGE};
use crate::sql::call::{Call, Computed, Miss};
use crate::sql::cast::coerce;
use crate::sql::expr::Expr;
use crate::sql::types::is_number;

const MILLISECOND: Micros = SECOND / 1000;

fn times(call: &mut Call, time: impl Fn(usize) -> Option<Micros>) -> Computed {
    call.primitives::<TimestampMicrosecondType>(|row| {
        time(row).and_then(calendar::checked).ok_or(OUT_OF_RANGE)
    })
}

/// The second argument, or Hive's default.
fn pattern(site: &Site) -> Result<TimePattern> {
    TimePattern::new(&site.constant_text_or(1, "yyyy-MM-dd HH:mm:ss")?)
        .ok_or_else(|| site.error_at(1, "bad date pattern").hint(TimePattern::LETTERS))
}

pub fn date_format(site: Site) -> Result<Expr> {
    let (pattern, zone) = (pattern(&site)?, site.zone.clone());
    site.call(ColumnType::String, move |call| {
        let time = call.arguments[0].time();
        // Neighbouring records mostly share their second.
        let (mut last, mut written) = (None, Vec::new());
        call.strings(|row, out| {
            let tick = Some(time(row).div_euclid(pattern.grain));
            if tick != last {
                last = None;
                written.clear();
                pattern.write(time(row), &zone, &mut written).ok_or(OUT_OF_RANGE)?;
                last = tick;
            }
            out.push(&written)
        })
    })
}

pub fn from_unixtime(mut site: Site) -> Result<Expr> {
    let time = coerce(site.arguments.remove(0), ColumnType::Timestamp, site.zone)?;
    site.arguments.insert(0, time);
    date_format(site)
}

/// Reads a string, by a pattern if there is one; as in Hive, null if it does not fit.
pub fn to_timestamp(mut site: Site) -> Result<Expr> {
    let value = site.arguments.remove(0);
    if site.arguments.is_empty() && is_number(value.kind()) {
        return coerce(value, ColumnType::Timestamp, site.zone);
    }
    if site.arguments.is_empty() || value.kind == Some(ColumnType::Timestamp) {
        return Parameter::Time.accept(value, site.zone);
    }
    site.arguments.insert(0, Parameter::Text.accept(value, site.zone)?);
    let (pattern, zone) = (pattern(&site)?, site.zone.clone());
    site.call(ColumnType::Timestamp, move |call| {
        let text = call.arguments[0].text();
        call.primitives::<TimestampMicrosecondType>(|row| {
            pattern.parse(text(row), &zone).ok_or(Miss::Null)
        })
    })
}

pub fn to_date(site: Site) -> Result<Expr> {
    let zone = site.zone;
    coerce(to_timestamp(site)?, ColumnType::Date, zone)
}

fn since_epoch(call: &mut Call, unit: Micros) -> Computed {
    let time = call.arguments[0].time();
    call.primitives::<Int64Type>(|row| Ok(time(row).div_euclid(unit)))
}

pub fn unix_timestamp(site: Site) -> Result<Expr> {
    let place = site.place;
    Expr::call(place, ColumnType::BigInt, vec![to_timestamp(site)?], |it| since_epoch(it, SECOND))
}

pub fn unix_millis(call: &mut Call) -> Computed {
    since_epoch(call, MILLISECOND)
}

pub fn timestamp_millis(call: &mut Call) -> Computed {
    let count = call.arguments[0].integer();
    times(call, |row| count(row).checked_mul(MILLISECOND))
}

pub fn current(call: &mut Call) -> Computed {
    let time = now();
    times(call, |_| Some(time))
}

pub fn part(site: Site) -> Result<Expr> {
    let part: fn(DateTime) -> i32 = match site.name {
        "year" => |local| local.year().into(),
        "month" => |local| local.month().into(),
        "day" => |local| local.day().into(),
        "hour" => |local| local.hour().into(),
        "minute" => |local| local.minute().into(),
        _ => |local| local.second().into(),
    };
    let zone = site.zone.clone();
    site.call(ColumnType::Int, move |call| {
        let time = call.arguments[0].time();
        call.primitives::<Int32Type>(|row| Ok(part(calendar::local(time(row), &zone))))
    })
}

/// The units that are always equally long.
fn length_of(unit: &str) -> Option<Micros> {
    match unit {
        "hour" => Some(HOUR),
        "minute" => Some(MINUTE),
        "second" => Some(SECOND),
        _ => None,
    }
}

pub fn date_trunc(site: Site) -> Result<Expr> {
    let (unit, zone) = (site.constant_text(0)?.to_lowercase(), site.zone.clone());
    let length = length_of(&unit);
    let first_day: fn(DateTime) -> DateTime = match unit.as_str() {
        "year" => DateTime::first_of_year,
        "month" => DateTime::first_of_month,
        _ if unit == "day" || length.is_some() => |local| local,
        _ => return Err(site.error_at(0, "expected year, month, day, hour, minute or second")),
    };
    site.call(ColumnType::Timestamp, move |call| {
        let time = call.arguments[1].time();
        times(call, |row| {
            let Some(length) = length else {
                let start = first_day(calendar::local(time(row), &zone)).start_of_day();
                return calendar::instant(start, None, &zone);
            };
            // Going by the offset keeps the two passes of a repeated hour apart.
            let offset = Micros::from(zone.to_offset(timestamp_of(time(row))).seconds()) * SECOND;
            time(row).checked_sub(time(row).checked_add(offset)?.rem_euclid(length))
        })
    })
}

/// `time + INTERVAL amount unit`. Days, months and years keep the time of day.
pub fn shift(site: Site) -> Result<Expr> {
    let (unit, zone) = (site.constant_text(2)?, site.zone.clone());
    let length = length_of(&unit);
    site.call(ColumnType::Timestamp, move |call| {
        let (time, amount) = (call.arguments[0].time(), call.arguments[1].integer());
        times(call, |row| {
            let span = match (length, unit.as_str()) {
                (Some(length), _) => {
                    return time(row).checked_add(amount(row).checked_mul(length)?);
                }
                (None, "year") => Span::new().try_years(amount(row)),
                (None, "month") => Span::new().try_months(amount(row)),
                (None, _) => Span::new().try_days(amount(row)),
            };
            let local = calendar::local(time(row), &zone).checked_add(span.ok()?).ok()?;
            calendar::instant(local, None, &zone)
        })
    })
}
