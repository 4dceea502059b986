//! `json`: one object a record. Plain keys, strings and numbers are scanned here, which is most
//! of a log; jiter takes escapes and nested values.

use jiter::Jiter;

use super::keys::{KeyId, Keys, ROOT};
use super::{Dialect, Format, Plan, Reader, Row};
use crate::parse::plan::Target;
use crate::parse::scan::{excerpt, find_by, find_special, skip};

/// An empty string holds no value that a null would lose.
const NULL_WORDS: &[&str] = &[""];
/// How deep a path into nested objects is followed.
const PATH_DEPTH_MAX: usize = 32;

struct Json;

pub fn new() -> Box<dyn Format> {
    Box::new(Json)
}

impl Format for Json {
    fn reader<'a>(&'a self, plan: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        let mut scanner = Scanner { keys: Keys::new(plan), tape: Vec::new() };
        Box::new(move |input, row| {
            let (text, bytes) = (input.text, input.text.as_bytes());
            let start = skip_space(bytes, 0);
            if bytes.get(start) != Some(&b'{') {
                return Err("not a JSON object; each line must hold one".to_owned());
            }
            match scanner.object(text, start, ROOT, 0, row).map(|end| skip_space(bytes, end)) {
                Ok(end) if end == bytes.len() => Ok(()),
                Ok(at) | Err(at) => Err(match &text[text.floor_char_boundary(at)..] {
                    "" => "not valid JSON: it ends before its object does".to_owned(),
                    rest => format!("not valid JSON at byte {at}: {}", excerpt(rest)),
                }),
            }
        })
    }

    fn has_typed_values(&self) -> bool {
        true
    }
}

/// Where the thing that was read ends, or where the fault is.
type Scanned<T = usize> = Result<T, usize>;

struct Scanner<'a> {
    keys: Keys<'a>,
    /// Where jiter undoes escapes.
    tape: Vec<u8>,
}

impl Scanner<'_> {
    /// Reads the object whose brace is at `start`.
    fn object(
        &mut self,
        text: &str,
        start: usize,
        parent: KeyId,
        depth: usize,
        row: &mut Row,
    ) -> Scanned {
        // Searches run on into the next record, which spares the last values a slower way.
        let (bytes, onward) = (text.as_bytes(), row.onward_from(text));
        let (mut at, mut id, mut likely) = (start, parent, self.keys.get(parent).first_child);
        loop {
            // A key is remembered with all from the mark before it to its value, so that one
            // comparison takes the comma, the key, the colon and any spaces.
            let key = match self.keys.expected(likely, onward, at) {
                Some(key) if at + key.written.bytes().len() <= bytes.len() => {
                    id = likely;
                    key
                }
                _ => {
                    let mark = skip_space(bytes, at);
                    let next = skip_space(bytes, mark + 1);
                    id = match (bytes.get(mark), bytes.get(next)) {
                        (Some(b'}'), _) if at > start => return Ok(mark + 1),
                        (_, Some(b'}')) if at == start => return Ok(next + 1),
                        (Some(b','), _) => self.key(text, at, next, parent, id)?,
                        _ if at == start => self.key(text, at, next, parent, id)?,
                        _ => return Err(mark),
                    };
                    self.keys.get(id)
                }
            };
            let (target, mut from) = (key.target, at + key.written.bytes().len());
            likely = key.next;
            if bytes.get(from).is_some_and(|&byte| byte <= b' ') {
                from = skip_space(bytes, from);
            }
            let (end, is_placed) = match bytes.get(from) {
                Some(b'"') => self.string(
                    (text, onward),
                    from,
                    #[inline(always)]
                    |value| row.place(target, value, NULL_WORDS),
                )?,
                Some(b'{') if key.has_targets_under && depth < PATH_DEPTH_MAX => {
                    (self.nested(text, at..from, id, depth, row)?, true)
                }
                Some(b'n') if bytes[from..].starts_with(b"null") => {
                    (from + 4, target.column.is_some())
                }
                _ => {
                    let end = other_value(bytes, from)?;
                    (end, row.place(target, &text[from..end], NULL_WORDS))
                }
            };
            if !is_placed && let Some(extra) = &mut row.extra {
                // Python writes NaN and Infinity bare, which no reader of `_extra` would take.
                let value = &text[from..end];
                let quote =
                    if matches!(value, "NaN" | "Infinity" | "-Infinity") { "\"" } else { "" };
                extra.extend([",", bare_key(&text[at..from]), quote, value, quote]);
            }
            at = end;
        }
    }

    /// Looks up the key whose quote is at `start`, and whose leading mark is at or after `lead`.
    #[inline(never)]
    fn key(
        &mut self,
        text: &str,
        lead: usize,
        start: usize,
        parent: KeyId,
        previous: KeyId,
    ) -> Scanned<KeyId> {
        let bytes = text.as_bytes();
        if bytes.get(start) != Some(&b'"') {
            return Err(start);
        }
        let keys = &mut self.keys;
        let stop = find_special(bytes, start + 1).ok_or(bytes.len())?;
        let mut find = |end: usize, key: &str| {
            let colon = skip_space(bytes, end);
            if bytes.get(colon) != Some(&b':') {
                return Err(colon);
            }
            Ok(keys.find(parent, previous, &bytes[lead..skip_space(bytes, colon + 1)], key))
        };
        if bytes[stop] == b'"' {
            return find(stop + 1, &text[start + 1..stop]);
        }
        let (end, key) = with_escapes(text, start, &mut self.tape, str::to_owned)?;
        find(end, &key)
    }

    #[inline(always)]
    fn string<T>(
        &mut self,
        (text, onward): (&str, &[u8]),
        start: usize,
        take: impl FnOnce(&str) -> T,
    ) -> Scanned<(usize, T)> {
        let stop =
            find_special(onward, start + 1).filter(|at| *at < text.len()).ok_or(text.len())?;
        if text.as_bytes()[stop] == b'"' {
            return Ok((stop + 1, take(&text[start + 1..stop])));
        }
        with_escapes(text, start, &mut self.tape, take)
    }

    /// Reads an object that some column reaches into. What no column takes stays nested in `_extra`.
    fn nested(
        &mut self,
        text: &str,
        key: std::ops::Range<usize>,
        id: KeyId,
        depth: usize,
        row: &mut Row,
    ) -> Scanned {
        let marks = row.extra.as_mut().map(|extra| {
            let before = extra.len();
            extra.extend([",", bare_key(&text[key.clone()])]);
            (before, extra.len())
        });
        let target = self.keys.get(id).target;
        let end = self.object(text, key.end, id, depth + 1, row)?;
        let is_placed =
            target != Target::NOWHERE && row.place(target, &text[key.end..end], NULL_WORDS);
        if let (Some(extra), Some((before, members))) = (&mut row.extra, marks) {
            if is_placed || extra.len() == members {
                extra.truncate(before);
            } else {
                extra.replace_range(members..=members, "{");
                extra.push('}');
            }
        }
        Ok(end)
    }
}

/// `"key":`, without the brace or comma before it.
fn bare_key(written: &str) -> &str {
    written.trim_ascii_start()[1..].trim_ascii()
}

/// Reads the string whose quote is at `start`, undoing JSON's escapes.
#[inline(never)]
pub fn with_escapes<T>(
    text: &str,
    start: usize,
    tape: &mut Vec<u8>,
    take: impl FnOnce(&str) -> T,
) -> Scanned<(usize, T)> {
    let mut json = Jiter::with_tape(&text.as_bytes()[start..], std::mem::take(tape));
    let taken = json.next_str().map(take).map_err(|error| start + error.index);
    let end = start + json.current_index();
    *tape = json.into_tape();
    Ok((end, taken?))
}

#[inline(always)]
fn skip_space(bytes: &[u8], at: usize) -> usize {
    skip(bytes, at, |&byte| byte <= b' ' && matches!(byte, b' ' | b'\t' | b'\n' | b'\r'))
}

/// The end of a number, a boolean, an array or an object.
#[inline(always)]
fn other_value(bytes: &[u8], start: usize) -> Scanned {
    let mut end = digits_end(bytes, start);
    if end == start + 1 || end > start && bytes[start] != b'0' {
        if let Some([b'.', b'0'..=b'9']) = bytes.get(end..end + 2) {
            end = digits_end(bytes, end + 1);
        }
        if !matches!(bytes.get(end), Some(b'e' | b'E')) {
            return Ok(end);
        }
    }
    match &bytes[start..] {
        [b't', b'r', b'u', b'e', ..] => Ok(start + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(start + 5),
        value => skip_value(value).map(|length| start + length).map_err(|at| start + at),
    }
}

#[inline(always)]
fn digits_end(bytes: &[u8], from: usize) -> usize {
    find_by(bytes, from, |byte| byte.wrapping_sub(b'0') > 9).unwrap_or(bytes.len())
}

#[inline(never)]
fn skip_value(bytes: &[u8]) -> Scanned {
    let mut json = Jiter::new(bytes).with_allow_inf_nan();
    json.next_skip().map_err(|error| error.index)?;
    Ok(json.current_index())
}
