//! `regex`: each named group is a field.

use regex::{Regex, RegexBuilder};

use super::{Dialect, Field, Format, ParseOptions, Plan, Reader, type_time_field};
use crate::model::{ColumnType, Error, Result};

struct Groups {
    regex: Regex,
    fields: Vec<Field>,
    /// The number of each field's group.
    numbers: Vec<usize>,
}

pub fn new(text: &str, options: &ParseOptions) -> Result<Box<dyn Format>> {
    let refuse = |message: String| Error::config(message).key("regex");
    let regex = RegexBuilder::new(text).dot_matches_new_line(true).build();
    let regex = regex.map_err(|error| refuse(format!("the regex is not valid: {error}")))?;
    let (mut numbers, mut fields) = (Vec::new(), Vec::<Field>::new());
    for (number, name) in regex.capture_names().enumerate() {
        let Some(name) = name else { continue };
        let field = Field::new(name, ColumnType::String);
        if fields.iter().any(|other| other.column == field.column) {
            return Err(refuse(format!(
                "two groups would both be the column `{}`",
                field.column.name
            )));
        }
        numbers.push(number);
        fields.push(field);
    }
    if fields.is_empty() {
        return Err(refuse("the regex has no named group".into())
            .hint("name each field, like `(?<level>\\w+)`"));
    }
    type_time_field(&mut fields, options);
    Ok(Box::new(Groups { regex, fields, numbers }))
}

impl Format for Groups {
    fn reader<'a>(&'a self, _: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        let mut groups = self.regex.capture_locations();
        Box::new(move |input, row| {
            self.regex.captures_read(&mut groups, input.text).ok_or("does not match the regex")?;
            for (field, &number) in self.numbers.iter().enumerate() {
                if let Some((start, end)) = groups.get(number) {
                    row.field(field, &input.text[start..end]);
                }
            }
            Ok(())
        })
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }
}
