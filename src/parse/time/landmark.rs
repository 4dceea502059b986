//! Where the lines of a file keep their timestamp, and how they spell it.
//!
//! Only a timestamp of that spelling in that place counts, so a date in a message starts nothing.

use memchr::memmem::Finder;

use super::{Found, Spelling, Stamp, StampReader, USUAL_NAMES};
use crate::model::Column;
use crate::parse::scan::{find, skip, skip_colours};

/// How far into a line the first timestamp is looked for.
const SEARCH_BYTES_MAX: usize = 64 << 10;
/// How many lines may show that a timestamp was a one-off, as in a title.
const WITNESS_LINES: usize = 200;

#[derive(Debug)]
enum Place {
    Start,
    /// After `"time":"` or `ts=`, wherever that is.
    Key(Box<Finder<'static>>),
    /// After the nth `mark` and, where they are few enough to be fixed, so many words.
    Mark {
        mark: u8,
        nth: usize,
        words: Option<usize>,
    },
    /// After so many words.
    Words(usize),
}

#[derive(Debug)]
pub struct Landmark {
    place: Place,
    pub spelling: Spelling,
    may_be_indented: bool,
    /// Seen once only, and not at the start of its line. It may have been a title, so a line that
    /// starts with a timestamp counts too.
    pub is_tentative: bool,
}

/// A timestamp within its line.
#[derive(Clone, Copy, Debug)]
pub struct Located {
    pub stamp: Stamp,
    pub start: u32,
    pub end: u32,
}

impl Located {
    #[inline(always)]
    fn new(found: Found, start: usize) -> Self {
        Self { stamp: found.stamp, start: start as u32, end: (start + found.length) as u32 }
    }
}

#[cold]
fn leading_date(line: &[u8], reader: &mut StampReader) -> Option<Located> {
    let start = usize::from(line.starts_with(b"["));
    let found = reader.prefix(&line[start..])?;
    (!matches!(found.spelling, Spelling::Epoch | Spelling::Ambiguous))
        .then(|| Located::new(found, start))
}

impl Landmark {
    /// The first timestamp in `lines` that starts its line or whose place recurs, else the first.
    pub fn choose(lines: &[&[u8]], reader: &mut StampReader) -> Option<Self> {
        let mut first = None;
        let mut witnesses_end = lines.len();
        for (index, line) in lines.iter().enumerate() {
            if index == witnesses_end {
                break;
            }
            let Some(landmark) = Self::first_in(line, reader) else { continue };
            witnesses_end = witnesses_end.min(index + WITNESS_LINES);
            let mut later = lines[index + 1..witnesses_end].iter();
            if landmark.starts_line() || later.any(|line| landmark.locate(line, reader).is_some()) {
                return Some(landmark);
            }
            first.get_or_insert(Self { is_tentative: true, ..landmark });
        }
        first
    }

    pub fn starts_line(&self) -> bool {
        !self.may_be_indented
            && matches!(self.place, Place::Start | Place::Mark { words: Some(0), .. })
    }

    #[inline(always)]
    pub fn locate(&self, line: &[u8], reader: &mut StampReader) -> Option<Located> {
        if !self.may_be_indented && line.first()?.is_ascii_whitespace() {
            return None;
        }
        let plain = skip_colours(line, 0);
        if let Some(at) = self.place.find(&line[plain..])
            && let start = skip_colours(line, plain + at)
            && let Some(found) = reader.prefix(&line[start..])
            && found.spelling == self.spelling
        {
            return Some(Located::new(found, start));
        }
        if self.is_tentative { leading_date(line, reader) } else { None }
    }

    fn first_in(line: &[u8], reader: &mut StampReader) -> Option<Self> {
        let line = &line[skip_colours(line, 0)..];
        let is_word = |at: usize| line[at].is_ascii_alphanumeric();
        let mut leading_epoch = None;
        for (at, &first) in line.iter().enumerate().take(SEARCH_BYTES_MAX) {
            let start = skip_colours(line, at);
            // A stated format may begin with punctuation.
            let may_start =
                is_word(at) || start > at || !reader.is_common() && first.is_ascii_punctuation();
            if !may_start || at > 0 && is_word(at - 1) {
                continue;
            }
            let Some(found) = reader.prefix(&line[start..]) else { continue };
            let before = &line[..at];
            let landmark = || Self {
                place: Place::after(before),
                spelling: found.spelling,
                may_be_indented: line[0].is_ascii_whitespace(),
                is_tentative: false,
            };
            // Any long number looks like an epoch: it takes a key or the first place to say so.
            let is_keyed_as_time = || {
                let name =
                    key_of(before).map(|key| Column::name_for(&String::from_utf8_lossy(key)));
                name.is_some_and(|name| USUAL_NAMES.contains(&name.as_str()))
            };
            if found.spelling != Spelling::Epoch || !reader.is_common() || is_keyed_as_time() {
                return Some(landmark());
            }
            if matches!(before, b"" | b"[") && line[start] <= b'2' {
                leading_epoch = Some(landmark());
            }
        }
        leading_epoch
    }
}

impl Place {
    fn after(before: &[u8]) -> Self {
        let Some(&mark) = before.last() else { return Self::Start };
        if let Some(key) = key_of(before) {
            return Self::Key(Box::new(Finder::new(key).into_owned()));
        }
        if mark == b' ' {
            return Self::Words(count_words(before));
        }
        // A user name or a table's cell may hold spaces.
        let words_vary = b",;|\t".contains(&mark)
            || mark == b'[' && before.iter().filter(|&&byte| byte == b' ').count() >= 3;
        let nth = before.iter().filter(|&&byte| byte == mark).count();
        Self::Mark { mark, nth, words: (!words_vary).then(|| count_words(before)) }
    }

    #[inline(always)]
    fn find(&self, line: &[u8]) -> Option<usize> {
        match *self {
            Self::Start => Some(0),
            Self::Key(ref key) => {
                let is_whole = |&at: &usize| at == 0 || !is_key_byte(&line[at - 1]);
                key.find_iter(line).find(is_whole).map(|at| at + key.needle().len())
            }
            Self::Mark { mark, nth, words } => {
                let at = (0..nth).try_fold(0, |from, _| Some(find(line, from, mark)? + 1))?;
                words.is_none_or(|words| words == count_words(&line[..at])).then_some(at)
            }
            Self::Words(words) => {
                let next_word =
                    |from| skip(line, from, |&byte| !byte.is_ascii_alphanumeric() && byte != 0x1b);
                let end = (0..words).try_fold(0, |from, _| find(line, next_word(from), b' '))?;
                Some(next_word(end))
            }
        }
    }
}

/// Punctuation alone is no word, so `[INFO ]` and `[ERROR]` count alike.
fn count_words(text: &[u8]) -> usize {
    text.split(|&byte| byte == b' ')
        .filter(|word| word.iter().any(u8::is_ascii_alphanumeric))
        .count()
}

fn is_key_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_@.".contains(byte)
}

/// The `"key": "` or `key=` that `before` ends with.
fn key_of(before: &[u8]) -> Option<&[u8]> {
    let unquoted = before.strip_suffix(b"\"").unwrap_or(before);
    let named = unquoted.strip_suffix(b"=").or(unquoted.trim_ascii_end().strip_suffix(b"\":"))?;
    let length = named.iter().rev().take_while(|byte| is_key_byte(byte)).count();
    (length > 0).then(|| &before[named.len() - length..])
}
