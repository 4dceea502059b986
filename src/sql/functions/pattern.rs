//! LIKE and regular expressions. A constant pattern is compiled once, when the query is planned.

use std::sync::Arc;

use arrow_string::like as kernels;
use regex::{Regex, RegexBuilder};

use super::Site;
use crate::model::{ColumnType, Result};
use crate::sql::call::{Call, Computed, Miss};
use crate::sql::expr::Expr;

pub fn starts_with(call: &mut Call) -> Computed {
    Ok(Arc::new(kernels::starts_with(&call.arguments[0], &call.arguments[1])?))
}

pub fn ends_with(call: &mut Call) -> Computed {
    Ok(Arc::new(kernels::ends_with(&call.arguments[0], &call.arguments[1])?))
}

pub fn contains(call: &mut Call) -> Computed {
    Ok(Arc::new(kernels::contains(&call.arguments[0], &call.arguments[1])?))
}

pub fn like(site: Site) -> Result<Expr> {
    const TOO_LONG: &str = "the pattern is too long";
    let ignore_case = site.name == "ilike";
    let Ok(escape) = site.constant_text_or(2, "\\")?.parse::<char>() else {
        return Err(site.error_at(2, "ESCAPE takes one character"));
    };
    let Ok(pattern) = site.constant_text(1) else {
        return site.call(ColumnType::Boolean, move |call| {
            let (text, pattern) = (call.arguments[0].text(), call.arguments[1].text());
            let mut last = None;
            call.booleans(|row| {
                last.take_if(|(compiled, _)| *compiled != pattern(row));
                let compile = || (pattern(row), like_regex(pattern(row), escape, ignore_case));
                let (_, regex) = last.get_or_insert_with(compile);
                Ok(regex.as_ref().ok_or(Miss::Fail(TOO_LONG))?.is_match(text(row)))
            })
        });
    };
    // Arrow needs no regex for a plain prefix, suffix or infix.
    let inner = pattern.strip_prefix('%').unwrap_or(&pattern);
    let inner = inner.strip_suffix('%').unwrap_or(inner);
    if !ignore_case && !inner.contains(['%', '_']) && !pattern.contains([escape, '\\']) {
        return site.call(ColumnType::Boolean, |call| {
            Ok(Arc::new(kernels::like(&call.arguments[0], &call.arguments[1])?))
        });
    }
    let regex =
        like_regex(&pattern, escape, ignore_case).ok_or_else(|| site.error_at(1, TOO_LONG))?;
    matcher(site, regex)
}

/// An escape character that escapes nothing stands for itself, as in Hive.
fn like_regex(pattern: &str, escape: char, ignore_case: bool) -> Option<Regex> {
    let mut source = String::from("^");
    let mut rest = pattern.chars().peekable();
    while let Some(c) = rest.next() {
        let escaped = rest.next_if(|next| c == escape && ['%', '_', escape].contains(next));
        match (c, escaped) {
            ('%', None) => source.push_str(".*"),
            ('_', None) => source.push('.'),
            _ => source.push_str(&regex::escape(escaped.unwrap_or(c).encode_utf8(&mut [0; 4]))),
        }
    }
    source.push('$');
    // An open end lets the engine search for the literals instead.
    let source = source.strip_prefix("^.*").unwrap_or(&source);
    let source = source.strip_suffix(".*$").unwrap_or(source);
    RegexBuilder::new(source).dot_matches_new_line(true).case_insensitive(ignore_case).build().ok()
}

fn matcher(site: Site, regex: Regex) -> Result<Expr> {
    site.call(ColumnType::Boolean, move |call| {
        let text = call.arguments[0].text();
        call.booleans(|row| Ok(regex.is_match(text(row))))
    })
}

/// The second argument. As in Java, `\d`, `\w`, `\s` and `\b` are ASCII: a number that stands
/// against Chinese text is still a word of its own, and is still masked.
fn constant_regex(site: &Site) -> Result<Regex> {
    let (written, mut source) = (site.constant_text(1)?, String::new());
    let mut rest = written.chars();
    while let Some(c) = rest.next() {
        match if c == '\\' { rest.next() } else { None } {
            Some('d') => source.push_str("[0-9]"),
            Some('D') => source.push_str("[^0-9]"),
            Some('w') => source.push_str("[[:word:]]"),
            Some('W') => source.push_str("[[:^word:]]"),
            Some('s') => source.push_str("[[:space:]]"),
            Some('S') => source.push_str("[[:^space:]]"),
            Some('b') => source.push_str(r"(?-u:\b)"),
            Some(plain @ ('<' | '>')) => source.push(plain),
            escaped => source.extend([c].into_iter().chain(escaped)),
        }
    }
    Regex::new(&source).map_err(|error| {
        // The message quotes the pattern above its last line.
        let message = error.to_string();
        let cause = message.lines().last().and_then(|line| line.strip_prefix("error: "));
        site.error_at(1, format!("bad regular expression: {}", cause.unwrap_or("too large")))
    })
}

pub fn rlike(site: Site) -> Result<Expr> {
    let regex = constant_regex(&site)?;
    matcher(site, regex)
}

pub fn extract(site: Site) -> Result<Expr> {
    let regex = constant_regex(&site)?;
    let group = site.constant_integer_or(2, 1)?;
    let Some(group) = usize::try_from(group).ok().filter(|it| *it < regex.captures_len()) else {
        let error = site.error_at(2, "the regular expression has no such group");
        return Err(error.hint("the default is group 1; 0 is the whole match"));
    };
    site.call(ColumnType::String, move |call| {
        let (text, mut groups) = (call.arguments[0].text(), regex.capture_locations());
        call.strings(|row, out| {
            let text = text(row);
            if group == 0 {
                return out.push(regex.find(text).map_or("", |found| found.as_str()));
            }
            if regex.captures_read(&mut groups, text).is_none() {
                return Ok(());
            }
            let (start, end) = groups.get(group).ok_or(Miss::Null)?;
            out.push(&text[start..end])
        })
    })
}

enum Piece {
    Text(String),
    Group(usize),
}

/// Reads a replacement as Java does: `$1`, `${name}`, and a backslash before what is meant as is.
fn replacement(written: &str, regex: &Regex) -> Option<Vec<Piece>> {
    let (mut pieces, mut text) = (Vec::new(), String::new());
    let mut rest = written.chars().peekable();
    while let Some(c) = rest.next() {
        if c != '$' {
            text.push(if c == '\\' { rest.next().unwrap_or(c) } else { c });
            continue;
        }
        let group = if rest.next_if_eq(&'{').is_some() {
            let name: String = rest.by_ref().take_while(|c| *c != '}').collect();
            regex.capture_names().position(|known| known == Some(&name))?
        } else {
            let with = |group: usize, digit: &char| {
                Some(group * 10 + digit.to_digit(10)? as usize)
                    .filter(|it| *it < regex.captures_len())
            };
            let mut group = with(0, &rest.next()?)?;
            while let Some(longer) = rest.peek().and_then(|digit| with(group, digit)) {
                group = longer;
                rest.next();
            }
            group
        };
        pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Group(group)]);
    }
    pieces.push(Piece::Text(text));
    Some(pieces)
}

pub fn replace(site: Site) -> Result<Expr> {
    let regex = constant_regex(&site)?;
    let pieces = replacement(&site.constant_text(2)?, &regex).ok_or_else(|| {
        site.error_at(2, "the replacement names no such group").hint(r"write \$ for a dollar sign")
    })?;
    let has_groups = pieces.len() > 1;
    site.call(ColumnType::String, move |call| {
        let (text, mut groups) = (call.arguments[0].text(), regex.capture_locations());
        call.strings(|row, out| {
            let (text, mut copied, mut from) = (text(row), 0, 0);
            while from <= text.len() {
                let found = match has_groups {
                    true => regex.captures_read_at(&mut groups, text, from),
                    false => regex.find_at(text, from),
                };
                let Some(found) = found else { break };
                out.push(&text[copied..found.start()])?;
                pieces.iter().try_for_each(|piece| match piece {
                    Piece::Text(text) => out.push(text),
                    Piece::Group(it) => out.push(groups.get(*it).map_or("", |(a, b)| &text[a..b])),
                })?;
                copied = found.end();
                let step = || text[copied..].chars().next().map_or(1, char::len_utf8);
                from = copied + if found.is_empty() { step() } else { 0 };
            }
            out.push(&text[copied..])
        })
    })
}
