//! `logfmt`: `key=value` pairs, with double quotes around a value that has spaces.

use super::json::with_escapes;
use super::keys::{Keys, ROOT};
use super::{Dialect, Format, Plan, Reader, Row};
use crate::parse::scan::{excerpt, find_closing_quote, find_space, find_special, skip};

struct Logfmt;

pub fn new() -> Box<dyn Format> {
    Box::new(Logfmt)
}

impl Format for Logfmt {
    fn reader<'a>(&'a self, plan: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        let (mut keys, mut tape) = (Keys::new(plan), Vec::new());
        Box::new(move |input, row| read(input.text, &mut keys, &mut tape, row))
    }
}

fn read(text: &str, keys: &mut Keys, tape: &mut Vec<u8>, row: &mut Row) -> Result<(), String> {
    let bytes = text.as_bytes();
    let (mut id, mut likely, mut has_pair) = (ROOT, keys.get(ROOT).first_child, false);
    let mut at = skip(bytes, 0, u8::is_ascii_whitespace);
    while at < bytes.len() {
        id = match keys.expected(likely, bytes, at) {
            Some(key) if key.written.bytes().ends_with(b"=") => likely,
            _ => {
                let end = skip(bytes, at, |byte| {
                    !matches!(byte, b'=' | b'"') && !byte.is_ascii_whitespace()
                });
                if end == at || bytes.get(end) == Some(&b'"') {
                    return Err(format!("not logfmt: expected a key at {}", excerpt(&text[at..])));
                }
                let written = &bytes[at..end + usize::from(bytes.get(end) == Some(&b'='))];
                keys.find(ROOT, id, written, &text[at..end])
            }
        };
        let key = keys.get(id);
        let (target, start) = (key.target, at + key.written.bytes().len());
        likely = key.next;
        let end = if let Some(name) = text[at..start].strip_suffix('=') {
            has_pair = true;
            value(text, start, tape, |value| row.named(target, name, value)).ok_or_else(|| {
                format!("not logfmt: the quote after {} does not close", excerpt(name))
            })?
        } else {
            // A key alone is a flag.
            row.named(target, &text[at..start], "true");
            start
        };
        at = skip(bytes, end, u8::is_ascii_whitespace);
    }
    if has_pair { Ok(()) } else { Err("not logfmt: it has no key=value pair".to_owned()) }
}

/// Gives `take` the value at `start`, and returns where it ends.
#[inline(always)]
fn value(
    text: &str,
    start: usize,
    tape: &mut Vec<u8>,
    mut take: impl FnMut(&str),
) -> Option<usize> {
    let bytes = text.as_bytes();
    if bytes.get(start) != Some(&b'"') {
        let end = find_space(bytes, start).unwrap_or(bytes.len());
        take(&text[start..end]);
        return Some(end);
    }
    let mut end = find_special(bytes, start + 1)?;
    if bytes[end] != b'"' {
        if let Ok((end, ())) = with_escapes(text, start, tape, &mut take) {
            return Some(end);
        }
        // Escapes that JSON lacks, like Go's `\x1b`, stay as they were written.
        end = find_closing_quote(bytes, end)?;
    }
    take(&text[start + 1..end]);
    Some(end + 1)
}
