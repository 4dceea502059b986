//! Source bytes as lines of UTF-8, copied only when they must change.

use std::borrow::Cow;
use std::ops::Range;

use super::charset::Charset;
use super::envelope::Wrapping;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Invalid in an encoding other than UTF-8, which is checked for the whole block later.
    Encoding,
    Envelope,
}

#[derive(Clone, Debug)]
pub struct Line {
    /// Within [`Lines::text`], with no line end.
    pub text: Range<u32>,
    /// Within the source bytes, with no terminator.
    pub source: Range<u32>,
    pub fault: Option<Fault>,
}

#[derive(Debug, Default)]
pub struct Lines<'a> {
    /// Where records can span lines, one line feed joins each line to the next.
    pub text: Cow<'a, [u8]>,
    pub lines: Vec<Line>,
    /// One for each line that came in an envelope.
    pub wrappings: Vec<Wrapping>,
}

impl<'a> Lines<'a> {
    pub fn split(bytes: &'a [u8], charset: Charset, will_be_joined: bool) -> Self {
        let in_place = charset.is_utf8() && !(will_be_joined && Charset::has_returns(bytes));
        let mut copy = Vec::with_capacity(if in_place { 0 } else { bytes.len() + bytes.len() / 8 });
        let mut lines = Vec::with_capacity(bytes.len() / 128);
        let mut add = |source: Range<usize>| {
            let (text, is_valid) = if in_place {
                (content(bytes, source.clone()), true)
            } else {
                let start = copy.len();
                let is_valid = charset.decode(&bytes[source.clone()], &mut copy);
                let text = content(&copy, start..copy.len());
                copy.truncate(text.end);
                copy.push(b'\n');
                (text, is_valid)
            };
            let fault = (!is_valid).then_some(Fault::Encoding);
            lines.push(Line { text: narrow(text), source: narrow(source), fault });
        };
        let mut start = 0;
        for end in charset.line_ends(bytes) {
            add(start..end - charset.newline_bytes());
            start = end;
        }
        if start < bytes.len() {
            add(start..bytes.len());
        }
        let text = if in_place { Cow::Borrowed(bytes) } else { Cow::Owned(copy) };
        Self { text, lines, wrappings: Vec::new() }
    }

    #[inline]
    pub fn text_of(&self, line: &Line) -> &[u8] {
        &self.text[widen(&line.text)]
    }
}

/// Leaves out carriage returns at the end, and at the start a byte-order mark (files get
/// concatenated) or the NULs that a crash left.
#[inline]
fn content(bytes: &[u8], line: Range<usize>) -> Range<usize> {
    let mut text = &bytes[line.clone()];
    while let [0, rest @ ..] = text {
        text = rest;
    }
    text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let start = line.end - text.len();
    while let [rest @ .., b'\r'] = text {
        text = rest;
    }
    start..start + text.len()
}

#[inline]
pub fn is_blank(line: &[u8]) -> bool {
    line.iter().all(u8::is_ascii_whitespace)
}

#[inline]
pub fn narrow(range: Range<usize>) -> Range<u32> {
    range.start as u32..range.end as u32
}

#[inline]
pub fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}
