//! `get_json_object`, which walks the text without building a tree.

use jiter::{Jiter, Peek};

use super::Site;
use crate::model::{ColumnType, Result};
use crate::sql::call::{Miss, Out, Outcome};
use crate::sql::expr::Expr;

enum Step {
    Member(String),
    Item(usize),
}

/// Reads `$.a.b[0]['c.d']`.
fn steps(path: &str) -> Option<Vec<Step>> {
    let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
    while !rest.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']").map(|(name, rest)| (Step::Member(name.into()), rest))?
        } else if let Some(indexed) = rest.strip_prefix('[') {
            let (index, rest) = indexed.split_once(']')?;
            (Step::Item(index.parse().ok()?), rest)
        } else {
            let named = rest.strip_prefix('.')?;
            let (name, rest) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            (!["", "*"].contains(&name)).then(|| (Step::Member(name.into()), rest))?
        };
        steps.push(step);
    }
    Some(steps)
}

pub fn get_json_object(site: Site) -> Result<Expr> {
    let steps = steps(&site.constant_text(1)?).ok_or_else(|| {
        site.error_at(1, "bad JSON path").hint("write it like $.user.roles[0], with no wildcard")
    })?;
    site.call(ColumnType::String, move |call| {
        let (text, mut tape) = (call.arguments[0].bytes(), Vec::new());
        call.strings(|row, out| {
            let mut json = Jiter::with_tape(text(row), std::mem::take(&mut tape));
            let found = extract(&mut json, &steps, out);
            tape = json.into_tape();
            found?;
            // A value in a document that is malformed further on is null too.
            let mut json = Jiter::with_tape(text(row), std::mem::take(&mut tape));
            let whole = json.next_skip().and_then(|()| json.finish());
            tape = json.into_tape();
            Ok(whole?)
        })
    })
}

fn extract(json: &mut Jiter, steps: &[Step], out: &mut Out) -> Outcome {
    let mut peek = json.peek()?;
    for step in steps {
        peek = match (step, peek) {
            (Step::Member(name), Peek::Object) => {
                let mut key = json.known_object()?;
                while key.ok_or(Miss::Null)? != name {
                    json.next_skip()?;
                    key = json.next_key()?;
                }
                json.peek()?
            }
            (Step::Item(index), Peek::Array) => {
                let mut item = json.known_array()?.ok_or(Miss::Null)?;
                for _ in 0..*index {
                    json.known_skip(item)?;
                    item = json.array_step()?.ok_or(Miss::Null)?;
                }
                item
            }
            _ => return Err(Miss::Null),
        };
    }
    match peek {
        Peek::Null => Err(Miss::Null),
        Peek::String => out.push(json.known_str()?),
        _ => {
            let start = json.current_index();
            json.known_skip(peek)?;
            compact(json.slice_to_current(start), &mut out.bytes);
            Ok(())
        }
    }
}

fn compact(json: &[u8], out: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    out.extend(json.iter().filter(|&&byte| {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        in_string || !byte.is_ascii_whitespace()
    }));
}
