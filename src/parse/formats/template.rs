//! The delimiter scanner behind `pattern`, `nginx` and `apache`: each value runs to the literal
//! text that follows it.

use super::{Field, Row};
use crate::parse::scan::{Literal, excerpt, find, find_far, skip};

/// The parts of `GET /path HTTP/1.1`, as field names.
pub const REQUEST_PARTS: [&str; 3] = ["method", "path", "protocol"];
/// The field for what follows the end of the template.
pub const REST: &str = "rest";

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Plain,
    /// Between double quotes, where a backslash escapes.
    Quoted,
    /// A timestamp, which may hold the space that ends it.
    Time,
    /// As nginx lists upstreams and proxies: `a, b : c`.
    List,
}

pub struct Step {
    pub name: String,
    pub field: Option<usize>,
    pub shape: Shape,
    /// What follows the value. If nothing does, the value runs to the end of the record.
    pub until: Literal,
    /// The record may end with this value.
    pub may_be_last: bool,
    /// The fields of [`REQUEST_PARTS`], for a request line.
    pub parts: Option<[usize; 3]>,
}

pub struct Template {
    pub lead: Literal,
    pub steps: Vec<Step>,
    pub rest: Option<usize>,
    /// Whether a space also stands for the run of spaces that aligns a column.
    pub is_padded: bool,
}

impl Template {
    /// `pieces` are variables, each with the text after it. One that is not in `fields` is skipped.
    pub fn new(lead: &str, pieces: &[(&str, &str)], fields: &[Field]) -> Self {
        let position = |name: &str| fields.iter().position(|field| field.column.name == name);
        let is_free = |name: &str| pieces.iter().all(|(other, _)| *other != name);
        let implied = |name: &str| position(name).filter(|_| is_free(name));
        let mut before = lead;
        let mut steps = Vec::new();
        for &(name, after) in pieces {
            let is_quoted = before.ends_with('"') && after.starts_with('"');
            let parts = REQUEST_PARTS.map(implied);
            steps.push(Step {
                name: name.to_owned(),
                field: position(name),
                shape: if is_quoted { Shape::Quoted } else { Shape::Plain },
                until: Literal::new(after.as_bytes()),
                may_be_last: false,
                parts: match parts {
                    [Some(method), Some(path), Some(protocol)] if name == "request" => {
                        Some([method, path, protocol])
                    }
                    _ => None,
                },
            });
            before = after;
        }
        Self { lead: Literal::new(lead.as_bytes()), steps, rest: implied(REST), is_padded: false }
    }

    /// An error says what was missing. `scratch` holds a value while its escapes are undone.
    #[inline]
    pub fn read(&self, text: &str, row: &mut Row, scratch: &mut Vec<u8>) -> Result<(), String> {
        let bytes = text.as_bytes();
        if !self.lead.is_at(bytes, 0) {
            return Err(format!("expected {} at the start", quoted(&self.lead)));
        }
        let mut at = self.lead.bytes().len();
        for step in &self.steps {
            let mut has_escapes = false;
            let end = step.end(bytes, at, row, &mut has_escapes);
            let Some(end) = end else {
                if !step.may_be_last {
                    return Err(format!("expected {} after `{}`", quoted(&step.until), step.name));
                }
                let end = find(bytes, at, b' ').unwrap_or(bytes.len());
                step.put(&text[at..end], row);
                at = end;
                break;
            };
            let mut value = &text[at..end];
            at = end + step.until.bytes().len();
            if has_escapes {
                value = unescape(value, scratch).unwrap_or(value);
            }
            if self.is_padded && step.shape != Shape::Quoted && !step.until.bytes().is_empty() {
                value = value.trim_matches(' ');
                if step.until.bytes().ends_with(b" ") {
                    at = skip(bytes, at, |&byte| byte == b' ');
                }
            }
            step.put(value, row);
        }
        match (text[at..].trim_ascii(), self.rest) {
            ("", _) => {}
            (rest, Some(field)) => row.field(field, rest),
            (rest, None) => return Err(format!("{} follows its end", excerpt(rest))),
        }
        Ok(())
    }
}

impl Step {
    #[inline(always)]
    fn end(
        &self,
        bytes: &[u8],
        mut from: usize,
        row: &mut Row,
        has_escapes: &mut bool,
    ) -> Option<usize> {
        let Some(&first) = self.until.bytes().first() else {
            return (!self.may_be_last).then_some(bytes.len());
        };
        match self.shape {
            Shape::Quoted => return self.closing_quote(bytes, from, has_escapes),
            Shape::Time => {
                from += row.stamps.prefix(&bytes[from..]).map_or(0, |found| found.length)
            }
            Shape::List => from = last_item(bytes, from),
            Shape::Plain => {}
        }
        loop {
            let at = find(bytes, from, first)?;
            if self.until.bytes().len() == 1 || self.until.is_at(bytes, at) {
                return Some(at);
            }
            // An optional tail starts right after the value or not at all.
            if self.may_be_last {
                return None;
            }
            from = at + 1;
        }
    }

    /// A quote that the rest of the literal does not follow is part of the value.
    #[inline(always)]
    fn closing_quote(
        &self,
        bytes: &[u8],
        mut from: usize,
        has_escapes: &mut bool,
    ) -> Option<usize> {
        loop {
            let at = find_far(bytes, from, |byte| (byte == b'"') | (byte == b'\\'))?;
            if bytes[at] == b'\\' {
                *has_escapes = true;
                from = at + 2;
                continue;
            }
            let is_closing = match self.until.bytes() {
                [_] => bytes
                    .get(at + 1)
                    .is_none_or(|next| !next.is_ascii_alphanumeric() && *next != b'"'),
                _ => self.until.is_at(bytes, at),
            };
            if is_closing {
                return Some(at);
            }
            from = at + 1;
        }
    }

    #[inline(always)]
    fn put(&self, value: &str, row: &mut Row) {
        if value == "-" {
            return;
        }
        if let Some(field) = self.field {
            row.field(field, value);
        }
        if let Some(parts) = self.parts {
            put_request(parts, value, row);
        }
    }
}

/// What is not a request line goes into `path` whole.
#[inline]
fn put_request([method, path, protocol]: [usize; 3], request: &str, row: &mut Row) {
    let bytes = request.as_bytes();
    let method_end = skip(bytes, 0, u8::is_ascii_uppercase);
    if method_end == 0 || bytes.get(method_end) != Some(&b' ') {
        return row.field(path, request);
    }
    let target = &request[method_end + 1..];
    let version = match target.as_bytes() {
        [path @ .., b' ', b'H', b'T', b'T', b'P', b'/', _, b'.', _]
        | [path @ .., b' ', b'H', b'T', b'T', b'P', b'/', _] => Some(path.len()),
        _ => None,
    };
    match version {
        Some(at) => {
            row.field(method, &request[..method_end]);
            row.field(path, &target[..at]);
            row.field(protocol, &target[at + 1..]);
        }
        None if target.starts_with('/') => {
            row.field(method, &request[..method_end]);
            row.field(path, target);
        }
        None => row.field(path, request),
    }
}

/// Where the last item of `a, b : c` starts.
fn last_item(bytes: &[u8], mut from: usize) -> usize {
    while let Some(space) = find(bytes, from, b' ') {
        from = match (&bytes[from..space], &bytes[space..]) {
            ([.., b','], _) => space + 1,
            (_, [b' ', b':', b' ', ..]) => space + 3,
            _ => break,
        };
    }
    from
}

/// Undoes `\"`, `\\` and `\xE4`. `None` unless the result is printable text: a probe's raw bytes
/// are more use as they were written.
fn unescape<'a>(value: &str, out: &'a mut Vec<u8>) -> Option<&'a str> {
    out.clear();
    let mut rest = value.as_bytes();
    while let Some(at) = find(rest, 0, b'\\') {
        out.extend_from_slice(&rest[..at]);
        rest = match &rest[at + 1..] {
            [byte @ (b'"' | b'\\'), rest @ ..] => {
                out.push(*byte);
                rest
            }
            [b'x', high, low, rest @ ..] => {
                let digit = |byte: &u8| char::from(*byte).to_digit(16);
                out.push((digit(high)? * 16 + digit(low)?) as u8);
                rest
            }
            _ => return None,
        };
    }
    out.extend_from_slice(rest);
    str::from_utf8(out).ok().filter(|text| !text.contains(char::is_control))
}

fn quoted(literal: &Literal) -> String {
    excerpt(&String::from_utf8_lossy(literal.bytes()))
}
