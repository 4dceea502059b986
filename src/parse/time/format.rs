//! `time_format`: the common spellings, an epoch unit, or a strftime pattern.

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

use super::spelling::{CommonReader, Cursor, Spelling};
use super::zone::Zone;
use super::{Found, PLACEHOLDER_YEAR, Stamp, midnight};
use crate::model::{Error, Micros, Result, SECOND, parse_decimal, suggestion, timestamp_of};
use crate::parse::scan::{excerpt, skip};

/// Each unit with the digits that it has beyond whole seconds.
const EPOCHS: [(&str, u32); 4] =
    [("epoch_s", 0), ("epoch_ms", 3), ("epoch_us", 6), ("epoch_ns", 9)];
/// The end of the year 9999, less a margin for offsets.
const SECONDS_MAX: i64 = 253_402_000_000;

#[derive(Debug)]
pub enum TimeFormat {
    Common,
    Epoch { subsecond_digits: u32 },
    Strftime(String),
}

impl TimeFormat {
    pub fn new(text: Option<&str>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self::Common) };
        if let Some((_, digits)) = EPOCHS.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
            return Ok(Self::Epoch { subsecond_digits: *digits });
        }
        let refuse =
            |why: &str| Error::config(format!("time_format `{text}` {why}")).key("time_format");
        let example = "write a strftime pattern, like `%d/%m/%Y %H:%M:%S`";
        if text.starts_with("epoch") {
            return Err(refuse("is not known").hint(suggestion(text, EPOCHS.map(|epoch| epoch.0))));
        }
        // A closing zone is left to our own reader, which takes `Z`, `+08:00` and names alike.
        let zoneless = ["%z", "%:z", "%Z", "Z"].iter().find_map(|zone| text.strip_suffix(zone));
        let pattern = zoneless.unwrap_or(text).trim_end().replace("%L", "%f");
        let sample = timestamp_of(1_772_402_400 * SECOND).to_zoned_datetime(TimeZone::UTC);
        let written = strtime::format(&pattern, &sample)
            .map_err(|error| refuse(&format!("is not valid: {error}")).hint(example))?;
        match by_pattern(&pattern, written.as_bytes(), true) {
            Some(_) => Ok(Self::Strftime(pattern)),
            None => Err(refuse("cannot be read back as a month and a day").hint(example)),
        }
    }
}

/// Reads timestamps in one format.
#[derive(Debug)]
pub struct StampReader<'a> {
    format: &'a TimeFormat,
    common: CommonReader,
}

impl<'a> StampReader<'a> {
    pub fn new(format: &'a TimeFormat) -> Self {
        Self { format, common: CommonReader::default() }
    }

    pub fn is_common(&self) -> bool {
        matches!(self.format, TimeFormat::Common)
    }

    /// The timestamp that running text starts with.
    #[inline(always)]
    pub fn prefix(&mut self, text: &[u8]) -> Option<Found> {
        self.read(text, false)
    }

    /// A value that is a timestamp and nothing else.
    #[inline(always)]
    pub fn whole(&mut self, text: &str) -> Option<Found> {
        let text = text.as_bytes().trim_ascii();
        let found = self.read(text, true)?;
        (found.length == text.len() && found.spelling != Spelling::Ambiguous).then_some(found)
    }

    /// Why [`Self::whole`] did not take `text`.
    pub fn problem(&mut self, text: &str) -> String {
        let found = self.read(text.as_bytes().trim_ascii(), true);
        let why = match self.format {
            TimeFormat::Common
                if found.is_some_and(|found| found.spelling == Spelling::Ambiguous) =>
            {
                "does not show which is the day, month and year; set time_format"
            }
            TimeFormat::Common => {
                "is not a timestamp in a known spelling; set time_format or time_field"
            }
            _ => "does not match time_format",
        };
        format!("{} {why}", excerpt(text))
    }

    #[inline(always)]
    fn read(&mut self, text: &[u8], alone: bool) -> Option<Found> {
        match self.format {
            TimeFormat::Common => {
                self.common.read(text, alone).or_else(|| epoch(text, None, alone))
            }
            TimeFormat::Epoch { subsecond_digits } => epoch(text, Some(*subsecond_digits), alone),
            TimeFormat::Strftime(pattern) => by_pattern(pattern, text, alone),
        }
    }
}

/// With no stated unit the count of digits tells it, for the years 1979 to 2286.
fn epoch(text: &[u8], subsecond_digits: Option<u32>, alone: bool) -> Option<Found> {
    let digits = skip(text, 0, u8::is_ascii_digit);
    if alone && digits == 1 && text.iter().any(|byte| matches!(byte, b'e' | b'E')) {
        let (millionths, _) = parse_decimal(text, 26, 6)?;
        let plain = format!("{}.{:06}", millionths / 1_000_000, millionths % 1_000_000);
        let found = epoch(plain.as_bytes(), subsecond_digits, alone)?;
        return Some(Found { length: text.len(), ..found });
    }
    let subsecond_digits = match (subsecond_digits, digits) {
        (Some(stated), 1..=19) if alone || digits >= 9 + stated as usize => stated,
        (None, 10 | 13 | 16 | 19) if text[0] != b'0' => digits as u32 - 10,
        (None, 9 | 12 | 15 | 18) if alone && text[0] >= b'3' => digits as u32 - 9,
        _ => return None,
    };
    let whole = text[..digits].iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0'));
    let mut cursor = Cursor { text, at: digits, alone };
    let fraction = cursor.attempt(|text| text.eat(b'.').then(|| text.millionths())?).unwrap_or(0);
    let unit = 10_u64.pow(subsecond_digits);
    let seconds = i64::try_from(whole / unit).ok().filter(|&seconds| seconds < SECONDS_MAX)?;
    let within_second = ((whole % unit) as Micros * SECOND + fraction) / unit as Micros;
    let stamp = Stamp::utc(seconds * SECOND + within_second);
    cursor.at_word_end().then_some(Found { stamp, length: cursor.at, spelling: Spelling::Epoch })
}

fn by_pattern(pattern: &str, text: &[u8], alone: bool) -> Option<Found> {
    let (parts, at) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    let mut cursor = Cursor { text, at, alone };
    let has_year = parts.year().is_some() || parts.iso_week_year().is_some();
    let stamp = if let Some(instant) = parts.timestamp() {
        let fraction = parts.subsec_nanosecond().unwrap_or(0) / 1000;
        Stamp::utc(instant.as_second() * SECOND + Micros::from(fraction))
    } else {
        let day = if has_year {
            let date = parts.to_date().ok()?;
            midnight(date.year(), date.month(), date.day())?
        } else {
            midnight(PLACEHOLDER_YEAR, parts.month()?, parts.day()?)?
        };
        let mut time =
            parts.to_time().ok()?.duration_since(jiff::civil::Time::MIN).as_micros() as Micros;
        if parts.second().is_some() && parts.subsec_nanosecond().is_none() {
            let fraction = |text: &mut Cursor| {
                (text.eat(b'.') || text.eat(b',')).then(|| text.millionths())?
            };
            time += cursor.attempt(fraction).unwrap_or(0);
        }
        let stated = parts.offset().map(|offset| Zone::Offset(offset.seconds()));
        Stamp { local: day + time, has_year, zone: stated.unwrap_or_else(|| cursor.zone()) }
    };
    let found = Found { stamp, length: cursor.at, spelling: Spelling::Stated };
    (!cursor.peek().is_ascii_digit()).then_some(found)
}
