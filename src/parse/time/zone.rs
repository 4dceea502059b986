//! The zone that a timestamp names.

use super::spelling::Cursor;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Unstated,
    /// Seconds east of UTC.
    Offset(i32),
    /// An index into [`ABBREVIATIONS`] of one that several zones share.
    Shared(u8),
}

/// Each name with the offsets that it can mean, in minutes.
pub const ABBREVIATIONS: [(&str, &[i32]); 25] = [
    ("UTC", &[0]),
    ("GMT", &[0]),
    ("EST", &[-300]),
    ("EDT", &[-240]),
    ("CST", &[-360, 480, -300]),
    ("CDT", &[-300]),
    ("MST", &[-420]),
    ("MDT", &[-360]),
    ("PST", &[-480]),
    ("PDT", &[-420]),
    ("BST", &[60]),
    ("CET", &[60]),
    ("CEST", &[120]),
    ("EET", &[120]),
    ("EEST", &[180]),
    ("MSK", &[180]),
    ("IST", &[330, 60, 120]),
    ("HKT", &[480]),
    ("SGT", &[480]),
    ("JST", &[540]),
    ("KST", &[540]),
    ("AEST", &[600]),
    ("AEDT", &[660]),
    ("NZST", &[720]),
    ("NZDT", &[780]),
];

/// The names as numbers: the word after every timestamp with no zone is held against them all.
const NAMES: [u32; ABBREVIATIONS.len()] = {
    let mut names = [0; ABBREVIATIONS.len()];
    let mut index = 0;
    while index < names.len() {
        names[index] = u32::from_le_bytes(match *ABBREVIATIONS[index].0.as_bytes() {
            [a, b, c] => [a, b, c, 0],
            [a, b, c, d] => [a, b, c, d],
            _ => panic!("an abbreviation has three or four letters"),
        });
        index += 1;
    }
    names
};

impl Cursor<'_> {
    /// Reads the zone that follows a time of day, if one does.
    #[inline]
    pub fn zone(&mut self) -> Zone {
        self.attempt(|text| {
            if text.eat(b'Z') || text.eat(b'z') {
                return text.at_word_end().then_some(Zone::Offset(0));
            }
            let spaced = text.eat_space();
            match text.peek() {
                // In running text, ` -12` is more likely a number than a zone.
                b'+' | b'-' => text.offset(text.alone || !spaced).map(Zone::Offset),
                b'Z' if text.alone => text.eat(b'Z').then_some(Zone::Offset(0)),
                b'A'..=b'Z' => text.abbreviation(),
                b'a'..=b'z' if text.alone => text.abbreviation(),
                _ => None,
            }
        })
        .unwrap_or(Zone::Unstated)
    }

    #[inline]
    fn offset(&mut self, hours_suffice: bool) -> Option<i32> {
        let sign = if self.eat(b'-') { -1 } else { self.eat(b'+').then_some(1)? };
        let hours = self.number(if self.alone { 1 } else { 2 }, 2)?;
        let minutes = if self.peek().is_ascii_digit() {
            self.number(2, 2)?
        } else {
            let minutes = self.attempt(|text| text.eat(b':').then(|| text.number(2, 2))?);
            minutes.or(hours_suffice.then_some(0))?
        };
        (hours <= 14 && minutes < 60 && minutes % 15 == 0 && self.at_word_end())
            .then_some(sign * (hours * 3600 + minutes * 60))
    }

    fn abbreviation(&mut self) -> Option<Zone> {
        let mut name = [0; 4];
        let word = self.word();
        name.iter_mut().zip(word).for_each(|(to, from)| {
            *to = if self.alone { from.to_ascii_uppercase() } else { *from }
        });
        let index = NAMES.iter().position(|known| *known == u32::from_le_bytes(name));
        let index = index.filter(|_| word.len() <= 4 && self.at_word_end())?;
        Some(match ABBREVIATIONS[index].1 {
            [0] => Zone::Offset(self.attempt(|text| text.offset(true)).unwrap_or(0)),
            [minutes] => Zone::Offset(minutes * 60),
            _ => Zone::Shared(index as u8),
        })
    }

    /// Skips what Go, Java and JavaScript write after an offset: `UTC`, `[Asia/Tokyo]`, `(JST)`.
    pub fn zone_comment(&mut self) {
        self.eat(b' ');
        match (self.peek(), self.rest().last()) {
            (b'[', Some(b']')) | (b'(', Some(b')')) => self.at += self.rest().len(),
            _ => drop(self.word()),
        }
    }
}
