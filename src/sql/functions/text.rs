//! String functions. Positions and lengths count characters, from 1.

use arrow_array::types::Int32Type;
use arrow_schema::DataType;

use super::Site;
use crate::model::{ColumnType, Result};
use crate::sql::call::{Call, Computed, Miss};
use crate::sql::expr::Expr;

const PART_ZERO: &str = "parts are counted from 1, or from -1 at the end";

/// The offset after `count` characters, or the end.
fn offset(text: &str, count: u64) -> usize {
    let count = usize::try_from(count).unwrap_or(usize::MAX).min(text.len());
    if text.as_bytes()[..count].is_ascii() {
        return count;
    }
    text.char_indices().nth(count).map_or(text.len(), |(offset, _)| offset)
}

fn head(text: &str, count: i64) -> &str {
    &text[..offset(text, count.max(0).unsigned_abs())]
}

/// The last `count` characters, if there are as many.
fn tail(text: &str, count: u64) -> Option<&str> {
    let Some(before_last) = count.checked_sub(1) else { return Some("") };
    Some(&text[text.char_indices().nth_back(before_last.try_into().ok()?)?.0..])
}

fn change_case(call: &mut Call, ascii: fn(&mut [u8]), unicode: fn(&str) -> String) -> Computed {
    let text = call.arguments[0].text();
    call.strings(|row, out| {
        let (text, start) = (text(row), out.bytes.len());
        // Only text with cased letters beyond ASCII pays for an allocation.
        let is_cased = |c: char| c.to_lowercase().ne(c.to_uppercase());
        if !text.is_ascii() && text.chars().any(|c| !c.is_ascii() && is_cased(c)) {
            return out.push(unicode(text));
        }
        out.push(text)?;
        ascii(&mut out.bytes[start..]);
        Ok(())
    })
}

pub fn lower(call: &mut Call) -> Computed {
    change_case(call, <[u8]>::make_ascii_lowercase, str::to_lowercase)
}

pub fn upper(call: &mut Call) -> Computed {
    change_case(call, <[u8]>::make_ascii_uppercase, str::to_uppercase)
}

pub fn trim<const START: bool, const END: bool>(call: &mut Call) -> Computed {
    let (text, unwanted) = (call.arguments[0].text(), call.arguments.get(1).map(|it| it.text()));
    call.strings(|row, out| {
        let is_unwanted = |c| unwanted.map_or(c == ' ', |unwanted| unwanted(row).contains(c));
        let text = if START { text(row).trim_start_matches(is_unwanted) } else { text(row) };
        out.push(if END { text.trim_end_matches(is_unwanted) } else { text })
    })
}

pub fn substr(call: &mut Call) -> Computed {
    let (text, start) = (call.arguments[0].text(), call.arguments[1].integer());
    let length = call.arguments.get(2).map(|length| length.integer());
    call.strings(|row, out| {
        let (text, distance) = (text(row), start(row).unsigned_abs());
        let rest = match start(row) {
            ..0 => tail(text, distance).unwrap_or(""),
            _ => &text[offset(text, distance.saturating_sub(1))..],
        };
        out.push(length.map_or(rest, |length| head(rest, length(row))))
    })
}

pub fn left(call: &mut Call) -> Computed {
    let (text, count) = (call.arguments[0].text(), call.arguments[1].integer());
    call.strings(|row, out| out.push(head(text(row), count(row))))
}

pub fn right(call: &mut Call) -> Computed {
    let (text, count) = (call.arguments[0].text(), call.arguments[1].integer());
    call.strings(|row, out| {
        out.push(tail(text(row), count(row).max(0).unsigned_abs()).unwrap_or(text(row)))
    })
}

pub fn length(call: &mut Call) -> Computed {
    if *call.arguments[0].array.data_type() == DataType::Binary {
        return octet_length(call);
    }
    let text = call.arguments[0].text();
    call.primitives::<Int32Type>(|row| Ok(text(row).chars().count() as i32))
}

pub fn octet_length(call: &mut Call) -> Computed {
    let bytes = call.arguments[0].bytes();
    call.primitives::<Int32Type>(|row| Ok(bytes(row).len() as i32))
}

pub fn concat(call: &mut Call) -> Computed {
    let parts: Vec<_> = call.arguments.iter().map(|part| part.text()).collect();
    call.strings(|row, out| parts.iter().try_for_each(|part| out.push(part(row))))
}

pub fn concat_ws(call: &mut Call) -> Computed {
    let (separator, rows) = (call.arguments[0].text(), call.rows());
    let parts: Vec<_> = call.arguments[1..].iter().map(|it| (it.valid(rows), it.text())).collect();
    call.skip_nulls_of(1);
    call.strings_despite_nulls(|row, out| {
        let present = parts.iter().filter(|(valid, _)| valid.value(row));
        present.enumerate().try_for_each(|(index, (_, part))| {
            out.push(if index == 0 { "" } else { separator(row) })?;
            out.push(part(row))
        })
    })
}

/// Where `needle` starts, left to right and without overlaps. An empty one is nowhere.
fn occurrences<'a>(text: &'a str, needle: &'a str) -> impl Iterator<Item = usize> + 'a {
    let mut from = 0;
    std::iter::from_fn(move || {
        let rest = &text.as_bytes()[from..];
        let start = from
            + match needle.as_bytes() {
                [] => None,
                [byte] => memchr::memchr(*byte, rest),
                needle => memchr::memmem::find(rest, needle),
            }?;
        from = start + needle.len();
        Some(start)
    })
}

pub fn replace(call: &mut Call) -> Computed {
    let [text, old, new] = [0, 1, 2].map(|index| call.arguments[index].text());
    call.strings(|row, out| {
        let (text, mut copied) = (text(row), 0);
        for start in occurrences(text, old(row)) {
            out.push(&text[copied..start])?;
            out.push(new(row))?;
            copied = start + old(row).len();
        }
        out.push(&text[copied..])
    })
}

pub fn split_part(site: Site) -> Result<Expr> {
    if site.constant_integer_or(2, 1).is_ok_and(|part| part == 0) {
        return Err(site.error_at(2, PART_ZERO));
    }
    site.call(ColumnType::String, |call| {
        let [text, separator] = [0, 1].map(|index| call.arguments[index].text());
        let part = call.arguments[2].integer();
        call.strings(|row, out| {
            let (text, separator) = (text(row), separator(row));
            let skipped = match part(row) {
                0 => return Err(Miss::Fail(PART_ZERO)),
                part @ 1.. => part - 1,
                part => occurrences(text, separator).count() as i64 + 1 + part,
            };
            let mut ends = occurrences(text, separator);
            let start = match usize::try_from(skipped) {
                Ok(0) => Some(0),
                Ok(skipped) => ends.nth(skipped - 1).map(|end| end + separator.len()),
                Err(_) => None,
            };
            out.push(start.map_or("", |start| &text[start..ends.next().unwrap_or(text.len())]))
        })
    })
}

pub fn substring_index(call: &mut Call) -> Computed {
    let [text, separator] = [0, 1].map(|index| call.arguments[index].text());
    let count = call.arguments[2].integer();
    call.strings(|row, out| {
        let (text, separator) = (text(row), separator(row));
        let skipped = count(row).unsigned_abs().saturating_sub(1) as usize;
        out.push(match count(row) {
            _ if separator.is_empty() => "",
            0 => "",
            1.. => occurrences(text, separator).nth(skipped).map_or(text, |end| &text[..end]),
            _ => (text.rmatch_indices(separator).nth(skipped))
                .map_or(text, |(start, _)| &text[start + separator.len()..]),
        })
    })
}

/// `instr` and `locate` take the text and the needle in opposite orders.
pub fn position<const TEXT: usize, const NEEDLE: usize>(call: &mut Call) -> Computed {
    let (text, needle) = (call.arguments[TEXT].text(), call.arguments[NEEDLE].text());
    let from = call.arguments.get(2).map(|from| from.integer());
    call.primitives::<Int32Type>(|row| {
        let (text, from) = (text(row), from.map_or(1, |from| from(row)));
        if from < 1 {
            return Ok(0);
        }
        let skipped = head(text, from - 1).len();
        let found = memchr::memmem::find(&text.as_bytes()[skipped..], needle(row).as_bytes());
        Ok(found.map_or(0, |start| text[..skipped + start].chars().count() as i32 + 1))
    })
}

pub fn pad<const LEFT: bool>(call: &mut Call) -> Computed {
    let (text, width) = (call.arguments[0].text(), call.arguments[1].integer());
    let filler = call.arguments[2].text();
    call.strings(|row, out| {
        let text = head(text(row), width(row));
        let missing = usize::try_from(width(row)).map_err(|_| Miss::Null)? - text.chars().count();
        if missing > 0 && filler(row).is_empty() {
            return Err(Miss::Null);
        }
        out.push(if LEFT { "" } else { text })?;
        filler(row).chars().cycle().take(missing).try_for_each(|c| out.push_char(c))?;
        out.push(if LEFT { text } else { "" })
    })
}
