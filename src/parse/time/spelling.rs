//! The common spellings of a date and time.

use super::zone::Zone;
use super::{DAY, Found, PLACEHOLDER_YEAR, Stamp, midnight};
use crate::model::{Micros, SECOND};
use crate::parse::scan::{Literal, skip};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    /// `2026-03-01T22:00:00`
    Iso,
    /// `2026-03-01 22:00:00`, also with `/` or `.`
    YearFirst,
    /// `20260301T220000`
    Compact,
    /// `01/Mar/2026:22:00:00`, `Sun, 1 Mar 2026 22:00:00`, `01.03.2026 22:00:00`
    DayFirst,
    /// `Mar  1 22:00:00`, `Mar 1, 2026 10:00:00 PM`
    MonthFirst,
    /// `Sun Mar  1 22:00:00 2026`
    Ctime,
    /// `I0301 22:00:00`
    Glog,
    /// `01/02/03 22:00:00`: recognised only to say that it needs `time_format`.
    Ambiguous,
    /// A date with no time of day.
    DateOnly,
    Epoch,
    /// By `time_format`.
    Stated,
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Copy, Debug)]
struct Date {
    midnight: Micros,
    month: i8,
    day: i8,
    has_year: bool,
    spelling: Spelling,
}

impl Date {
    fn new(year: Option<i32>, month: i32, day: i32, spelling: Spelling) -> Option<Self> {
        let (month, day) = (month as i8, day as i8);
        let midnight = midnight(year.map_or(PLACEHOLDER_YEAR, |year| year as i16), month, day)?;
        Some(Self { midnight, month, day, has_year: year.is_some(), spelling })
    }
}

/// Reads the common spellings. It remembers the last date and offset, which most lines repeat.
#[derive(Debug, Default)]
pub struct CommonReader {
    date_text: Literal,
    date: Option<Date>,
    offset_text: Literal,
    offset: Option<Zone>,
}

impl CommonReader {
    /// Reads the start of `text`. It is `alone` in a field of its own, where no message follows.
    #[inline(always)]
    pub fn read(&mut self, text: &[u8], alone: bool) -> Option<Found> {
        let Some(date) = self.date.filter(|_| self.date_text.is_at(text, 0)) else {
            return self.read_new_date(text, alone);
        };
        let Some((time, at)) = padded_time(text, self.date_text.bytes().len()) else {
            let cursor = Cursor { text, at: self.date_text.bytes().len(), alone };
            return cursor.after_date(date).or_else(|| self.read_new_date(text, alone));
        };
        let length = at + self.offset_text.bytes().len();
        if let Some(zone) = self.offset
            && date.has_year
            && self.offset_text.is_at(text, at)
            && text.get(length).is_none_or(|next| !alone && matches!(next, b' ' | b']' | b'"'))
        {
            let stamp = Stamp { local: date.midnight + time, has_year: true, zone };
            return Some(Found { stamp, length, spelling: date.spelling });
        }
        self.read_new_zone(Cursor { text, at, alone }, date, time)
    }

    #[inline(never)]
    fn read_new_zone(&mut self, cursor: Cursor, date: Date, time: Micros) -> Option<Found> {
        let found = cursor.after_time(date, time)?;
        let written = &cursor.text[cursor.at..found.length];
        // These mean the same in a field and in running text.
        if let [b'Z'] | [b'+' | b'-', _, _, b':', _, _] | [b' ', b'+' | b'-', _, _, _, b'0'..=b'9'] =
            written
            && date.has_year
        {
            self.offset_text.set(written);
            self.offset = Some(found.stamp.zone);
        }
        Some(found)
    }

    #[inline(never)]
    fn read_new_date(&mut self, text: &[u8], alone: bool) -> Option<Found> {
        let mut cursor = Cursor { text, at: 0, alone };
        let mut date = cursor.date()?;
        if alone && cursor.rest().is_empty() && date.has_year {
            let stamp = Stamp { local: date.midnight, has_year: true, zone: Zone::Unstated };
            let is_ambiguous = date.spelling == Spelling::Ambiguous;
            let spelling = if is_ambiguous { date.spelling } else { Spelling::DateOnly };
            return Some(Found { stamp, length: cursor.at, spelling });
        }
        if cursor.eat(b'T') || cursor.eat(b't') {
            if date.spelling == Spelling::YearFirst {
                date.spelling = Spelling::Iso;
            }
        } else if !cursor.separator(b",:_-") && date.spelling != Spelling::Compact {
            return None;
        }
        let date_end = cursor.at;
        let found = cursor.after_date(date)?;
        self.date_text.set(&text[..date_end]);
        self.date = Some(date);
        Some(found)
    }
}

/// The usual `22:00:05` or `22:00:05.123` at `at`, and where it ends, with few branches.
#[inline(always)]
fn padded_time(text: &[u8], at: usize) -> Option<(Micros, usize)> {
    let digits =
        u64::from_le_bytes(*text.get(at..)?.first_chunk()?) ^ u64::from_le_bytes(*b"00:00:00");
    // A byte overflows into its top bit unless it is a digit in range, or zero for a colon.
    let limits = u64::from_le_bytes([2, 9, 0, 5, 9, 0, 5, 9].map(|max| 0x7f - max));
    if (digits | digits.wrapping_add(limits)) & u64::from_le_bytes([0x80; 8]) != 0 {
        return None;
    }
    let [hour, _, _, minute, _, _, second, _] =
        (digits * 10 + (digits >> 8)).to_le_bytes().map(Micros::from);
    let time = ((hour * 60 + minute) * 60 + second) * SECOND;
    let (fraction, length) = match text[at + 8..] {
        [b'.' | b',', b'0'..=b'9', ..] => {
            let mut cursor = Cursor { text, at: at + 9, alone: false };
            (cursor.millionths()?, cursor.at)
        }
        [b'0'..=b':', ..] => return None,
        _ => (0, at + 8),
    };
    (hour < 24).then_some((time + fraction, length))
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
    pub alone: bool,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.text.get(self.at).copied().unwrap_or(0)
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == byte;
        self.at += usize::from(is_next);
        is_next
    }

    /// Takes a no-break space too, which Java and JavaScript put before `PM`.
    #[inline(always)]
    pub fn eat_space(&mut self) -> bool {
        let length = match self.rest() {
            [b' ', ..] => 1,
            [0xc2, 0xa0, ..] => 2,
            [0xe2, 0x80, 0xaf, ..] => 3,
            _ => 0,
        };
        self.at += length;
        length > 0
    }

    #[inline(always)]
    pub fn at_word_end(&self) -> bool {
        !self.peek().is_ascii_alphanumeric()
    }

    /// Moves on only if `read` succeeds.
    #[inline(always)]
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        let value = read(&mut ahead)?;
        *self = ahead;
        Some(value)
    }

    #[inline(always)]
    pub fn number(&mut self, digits_min: usize, digits_max: usize) -> Option<i32> {
        let (mut value, mut digits) = (0, 0);
        while digits < digits_max && self.peek().is_ascii_digit() {
            value = value * 10 + i32::from(self.peek() - b'0');
            self.at += 1;
            digits += 1;
        }
        (digits >= digits_min).then_some(value)
    }

    pub fn word(&mut self) -> &'a [u8] {
        let start = self.at;
        self.at = skip(self.text, start, u8::is_ascii_alphabetic);
        &self.text[start..self.at]
    }

    /// The digits after a decimal mark, as millionths.
    #[inline(always)]
    pub fn millionths(&mut self) -> Option<Micros> {
        let start = self.at;
        let value = self.number(1, 6)? * [100_000, 10_000, 1000, 100, 10, 1][self.at - start - 1];
        self.at = skip(self.text, self.at, u8::is_ascii_digit);
        Some(value.into())
    }

    /// One of `marks`, spaces, or both.
    fn separator(&mut self, marks: &[u8]) -> bool {
        let start = self.at;
        self.at += usize::from(marks.contains(&self.peek()));
        while self.eat_space() {}
        self.at > start
    }

    /// The number, from 1, of the name that is next, whole or cut to three or more letters.
    fn name(&mut self, names: &[&str]) -> Option<i32> {
        self.attempt(|text| {
            let word = Some(text.word()).filter(|word| word.len() >= 3)?;
            let begins = |name: &&str| {
                name.as_bytes()
                    .get(..word.len())
                    .is_some_and(|head| head.eq_ignore_ascii_case(word))
            };
            names.iter().position(begins).map(|index| index as i32 + 1)
        })
    }

    fn date(&mut self) -> Option<Date> {
        let has_weekday = self.name(&WEEKDAYS).is_some() && self.separator(b",");
        if let Some(month) = self.name(&MONTHS) {
            self.separator(b".-/");
            let day = self.number(1, 2)?;
            let year = self.attempt(|text| text.separator(b",-/").then(|| text.number(4, 4))?);
            let spelling = if has_weekday { Spelling::Ctime } else { Spelling::MonthFirst };
            return Date::new(year, month, day, spelling);
        }
        if b"IWEF".contains(&self.peek()) {
            self.at += 1;
            let year = self.attempt(|text| text.number(4, 4).filter(|_| !text.at_word_end()));
            return Date::new(year, self.number(2, 2)?, self.number(2, 2)?, Spelling::Glog);
        }
        match skip(self.text, self.at, u8::is_ascii_digit) - self.at {
            1 | 2 => self.short_number_first(),
            4 => self.year_first(),
            8 | 14 | 17 => {
                let year = self.number(4, 4).filter(|year| (1900..2200).contains(year))?;
                Date::new(Some(year), self.number(2, 2)?, self.number(2, 2)?, Spelling::Compact)
            }
            _ => None,
        }
    }

    fn year_first(&mut self) -> Option<Date> {
        let year = self.number(4, 4)?;
        let mark = self.peek();
        (b"-/. ".contains(&mark) && self.eat(mark)).then_some(())?;
        let month = self.name(&MONTHS).or_else(|| self.number(1, 2).filter(|_| mark != b' '))?;
        let day = self.eat(mark).then(|| self.number(1, 2))??;
        Date::new(Some(year), month, day, Spelling::YearFirst)
    }

    fn short_number_first(&mut self) -> Option<Date> {
        let day = self.number(1, 2)?;
        let mark = self.peek();
        (b"-/. ".contains(&mark) && self.eat(mark)).then_some(())?;
        let named = self.name(&MONTHS);
        let month = named.or_else(|| self.number(1, 2).filter(|_| mark != b' '))?;
        self.eat(mark).then_some(())?;
        // Nobody puts the month first with dots; with slashes and dashes, both orders are common.
        match self.attempt(|text| text.number(4, 4)) {
            Some(year) if named.is_some() || mark == b'.' => {
                Date::new(Some(year), month, day, Spelling::DayFirst)
            }
            None if mark == b' ' => {
                Date::new(None, month, day, Spelling::DayFirst).inspect(|_| self.at -= 1)
            }
            year => Date::new(Some(year.or_else(|| self.number(1, 2))?), 1, 1, Spelling::Ambiguous),
        }
    }

    fn after_date(mut self, date: Date) -> Option<Found> {
        let time = self.time_of_day(date.spelling == Spelling::Compact)?;
        self.after_time(date, time)
    }

    #[inline(always)]
    fn after_time(mut self, mut date: Date, mut time: Micros) -> Option<Found> {
        // In syslog a host name comes next, and a host may be called anything.
        let words_may_follow = self.alone || date.has_year || date.spelling == Spelling::Ctime;
        let mut zone = Zone::Unstated;
        if words_may_follow {
            time = self.attempt(|text| text.half_day(time)).unwrap_or(time);
            zone = self.zone();
            if !date.has_year
                && let Some(year) =
                    self.attempt(|text| text.eat(b' ').then(|| text.number(4, 4))?)
            {
                date = Date::new(Some(year), date.month.into(), date.day.into(), date.spelling)?;
            }
        }
        if self.alone && self.at < self.text.len() && zone != Zone::Unstated {
            self.zone_comment();
        }
        let stamp = Stamp { local: date.midnight + time, has_year: date.has_year, zone };
        Some(Found { stamp, length: self.at, spelling: date.spelling })
    }

    fn time_of_day(&mut self, is_compact: bool) -> Option<Micros> {
        let hour = self.number(1, 2)?;
        let (minute, second, mut fraction) = if self.eat(b':') {
            let minute = self.number(1, 2)?;
            (
                minute,
                self.attempt(|text| text.eat(b':').then(|| text.number(1, 2))?).unwrap_or(0),
                0,
            )
        } else if is_compact {
            (self.number(2, 2)?, self.number(2, 2)?, self.millionths().unwrap_or(0))
        } else {
            return None;
        };
        if matches!(self.peek(), b'.' | b',' | b':') {
            let after_mark = |text: &mut Self| {
                text.at += 1;
                text.millionths()
            };
            fraction = self.attempt(after_mark).unwrap_or(fraction);
        }
        // A leap second stays in its own minute.
        let within_minute = (Micros::from(second) * SECOND + fraction).min(60 * SECOND - 1);
        (hour < 24 && minute < 60 && second <= 60 && !self.peek().is_ascii_digit())
            .then_some(Micros::from(hour * 60 + minute) * 60 * SECOND + within_minute)
    }

    /// Applies an `AM` or `PM`.
    #[inline(always)]
    fn half_day(&mut self, time: Micros) -> Option<Micros> {
        self.eat_space();
        let is_afternoon = match self.rest() {
            [half @ (b'A' | b'P'), b'M', ..] => *half == b'P',
            [half @ (b'a' | b'p'), b'm', ..] if self.alone => *half == b'p',
            _ => return None,
        };
        self.at += 2;
        (self.at_word_end() && time < DAY / 24 * 13)
            .then_some(time % (DAY / 2) + if is_afternoon { DAY / 2 } else { 0 })
    }
}
