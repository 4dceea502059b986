//! `_extra` without the fields that a query leaves out or masks.
//!
//! The parser keeps a value that does not fit its column's type in `_extra`, under the name that
//! the record gave it. So hiding the column alone would not hide the value.

use jiter::{Jiter, Peek};

use super::call::{Miss, Out, Outcome};
use super::expr::Expr;
use crate::model::{Column, Result};

pub const EXTRA: &str = "_extra";
const DEPTH_MAX: usize = 64;

/// What is not a JSON object cannot be vouched for, and becomes null. So does an emptied object.
pub fn without(extra: Expr, hidden: &[String]) -> Result<Expr> {
    object_without(extra, String::new(), hidden.to_vec())
}

/// For a column such as `client`, which holds a whole object as JSON when the record nests
/// `client_ip` in one. Its other values pass as they are.
pub fn object_without(column: Expr, name: String, hidden: Vec<String>) -> Result<Expr> {
    Expr::call(column.place, column.kind(), vec![column], move |call| {
        let text = call.arguments[0].bytes();
        let mut scrubber = Scrubber { hidden: &hidden, path: String::new() };
        call.strings(|row, out| {
            if !name.is_empty() && !text(row).starts_with(b"{") {
                return out.push(text(row));
            }
            let start = out.bytes.len();
            scrubber.path.clone_from(&name);
            scrubber.object(&mut Jiter::new(text(row)), 0, out)?;
            if out.bytes[start..] == *b"{}" { Err(Miss::Null) } else { Ok(()) }
        })
    })
}

/// Whether `field` may be a member of the object `parent`, as `client_ip` is of `client`.
pub fn is_inside(field: &str, parent: &str) -> bool {
    field.strip_prefix(parent).is_some_and(|rest| rest.starts_with('_'))
}

impl From<jiter::JiterError> for Miss {
    fn from(_: jiter::JiterError) -> Self {
        Self::Null
    }
}

struct Scrubber<'a> {
    hidden: &'a [String],
    /// The column that the current member would fill.
    path: String,
}

impl Scrubber<'_> {
    fn object(&mut self, json: &mut Jiter, depth: usize, out: &mut Out) -> Outcome {
        out.push("{")?;
        let (parent_end, first_member) = (self.path.len(), out.bytes.len());
        let mut next = json.next_object()?;
        while let Some(key) = next {
            let member = out.bytes.len();
            if member > first_member {
                out.push(",")?;
            }
            serde_json::to_writer(&mut out.bytes, key).map_err(|_| Miss::Null)?;
            out.push(":")?;
            let hidden = self.enter(parent_end, key);
            if !self.value(json, hidden, depth, out)? {
                out.bytes.truncate(member);
            }
            next = json.next_key()?;
        }
        out.push("}")
    }

    /// Extends the path, and says whether it names a hidden field or, like `ip.v4`, a part of one.
    fn enter(&mut self, parent_end: usize, key: &str) -> bool {
        self.path.truncate(parent_end);
        if parent_end > 0 {
            self.path.push('_');
        }
        let parent_end = self.path.len();
        let is_plain = key.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let mut hidden = false;
        for end in key.match_indices(['.', '[']).map(|(end, _)| end).chain([key.len()]) {
            self.path.truncate(parent_end);
            if is_plain {
                self.path.push_str(key);
            } else {
                self.path.push_str(&Column::name_for(&key[..end]));
            }
            hidden |= self.hidden.contains(&self.path);
        }
        hidden
    }

    /// Copies what may be shown of a member's value, and says whether that is anything.
    fn value(
        &mut self,
        json: &mut Jiter,
        hidden: bool,
        depth: usize,
        out: &mut Out,
    ) -> Outcome<bool> {
        let holds_hidden =
            self.path.is_empty() || self.hidden.iter().any(|it| is_inside(it, &self.path));
        let peek = json.peek()?;
        if !hidden && holds_hidden && peek == Peek::Object && depth < DEPTH_MAX {
            return self.object(json, depth + 1, out).map(|()| true);
        }
        let start = json.current_index();
        json.known_skip(peek)?;
        if hidden || holds_hidden && matches!(peek, Peek::Object | Peek::Array) {
            return Ok(false);
        }
        out.push(json.slice_to_current(start)).map(|()| true)
    }
}
