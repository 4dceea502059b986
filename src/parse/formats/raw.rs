//! `raw`: the record as it is, dated by its timestamp.

use super::{Dialect, Field, Format, Input, Plan, Reader, Row};

const TS: usize = 0;
const LINE: usize = 1;

struct Raw(Vec<Field>);

pub fn new() -> Box<dyn Format> {
    Box::new(Raw(Field::dated_strings(&["line"])))
}

impl Format for Raw {
    fn reader<'a>(&'a self, _: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        Box::new(|input, row| {
            put_stamp(input, row);
            row.field(LINE, input.text);
            Ok(())
        })
    }

    fn fields(&self) -> &[Field] {
        &self.0
    }

    fn is_dated_by_landmark(&self) -> bool {
        true
    }

    fn adopts_preamble(&self) -> bool {
        true
    }
}

/// Sets the first field to the timestamp at the landmark, and gives the text before and after it.
#[inline(always)]
pub fn put_stamp<'a>(input: &Input<'a>, row: &mut Row) -> Option<(&'a str, &'a str)> {
    let at = input.stamp?;
    let (before, rest) = input.text.split_at_checked(at.start as usize)?;
    let (stamp, after) = rest.split_at_checked((at.end - at.start) as usize)?;
    row.stamp(TS, at.stamp, stamp);
    Some((before, after))
}
