//! The `bucket` template: literal text, parts of the date and `{field}`s.

use std::fmt::Write;
use std::str::FromStr;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, ToSpan};

use crate::model::{Column, Error, HOUR, MINUTE, Micros, Result};

/// What local filesystems and HDFS allow a name.
const NAME_BYTES_MAX: usize = 255;
const HIVE_EMPTY: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    Minute,
    Hour,
    Day,
    Month,
    Year,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    /// A strftime specifier.
    Time(String),
    /// An index into `fields`.
    Field(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template {
    /// The pieces of each directory level.
    levels: Vec<Vec<Piece>>,
    fields: Vec<String>,
    finest: Option<Unit>,
}

/// A level of the form `name=...`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionKey {
    pub name: String,
    /// Set when the value is one field and nothing else.
    pub field: Option<String>,
}

impl Template {
    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    pub fn has_time(&self) -> bool {
        self.finest.is_some()
    }

    /// One for each level; `None` for a level that Hive would not take as a partition.
    pub fn partition_keys(&self) -> impl Iterator<Item = Option<PartitionKey>> {
        self.levels.iter().map(|level| {
            let [Piece::Text(start), rest @ ..] = &level[..] else { return None };
            let (name, value) = start.split_once('=')?;
            let field = match rest {
                [Piece::Field(field)] if value.is_empty() => Some(self.fields[*field].clone()),
                _ => None,
            };
            Some(PartitionKey { name: name.to_owned(), field })
        })
    }

    /// Local times in one slot of this length share their directory.
    pub(super) fn slot_length(&self) -> Option<Micros> {
        Some(match self.finest? {
            Unit::Minute => MINUTE,
            Unit::Hour => HOUR,
            _ => 24 * HOUR,
        })
    }

    pub(super) fn directory(
        &self,
        local: DateTime,
        values: &[impl AsRef<str>],
    ) -> Result<String, String> {
        let mut path = String::new();
        for level in &self.levels {
            path.push_str(if path.is_empty() { "" } else { "/" });
            let start = path.len();
            for piece in level {
                match piece {
                    Piece::Text(text) => path.push_str(text),
                    Piece::Time(specifier) => write!(path, "{}", local.strftime(specifier))
                        .map_err(|_| format!("{specifier} cannot show the date {local}"))?,
                    Piece::Field(field) => escape(values[*field].as_ref(), &mut path),
                }
            }
            // Readers skip such names, and `..` would leave the root.
            if let hidden @ (b'.' | b'_') = path.as_bytes()[start] {
                path.replace_range(start..=start, &format!("%{hidden:02X}"));
            }
            if path.len() - start > NAME_BYTES_MAX {
                return Err(format!(
                    "its directory's name would be over {NAME_BYTES_MAX} bytes long"
                ));
            }
        }
        Ok(path)
    }

    /// The instant after the last one that is filed with `local`, even where clocks go back.
    pub(super) fn span_end(&self, local: DateTime, zone: &TimeZone) -> Option<Micros> {
        let day = local.date();
        let (start, length) = match self.finest? {
            Unit::Minute => (day.at(local.hour(), local.minute(), 0, 0), 1.minute()),
            Unit::Hour => (day.at(local.hour(), 0, 0, 0), 1.hour()),
            Unit::Day => (day.into(), 1.day()),
            Unit::Month => (day.first_of_month().into(), 1.month()),
            Unit::Year => (day.first_of_year().into(), 1.year()),
        };
        let last =
            start.checked_add(length).ok()?.checked_sub(SignedDuration::from_micros(1)).ok()?;
        Some(zone.to_ambiguous_timestamp(last).later().ok()?.as_microsecond() + 1)
    }

    fn add_level(&mut self, level: &str) -> Result<()> {
        if level.is_empty() || level.starts_with(['.', '_']) {
            return Err(Error::config(format!("readers would skip the directory `{level}`"))
                .hint("start each name with something other than `.`, `_` or `/`"));
        }
        let mut pieces = Vec::new();
        let mut rest = level;
        while !rest.is_empty() {
            let (piece, after) = if let Some(inside) = rest.strip_prefix('{') {
                self.field(inside)?
            } else if let Some(after) = rest.strip_prefix('%') {
                self.time(after)?
            } else {
                let (text, after) = rest.split_at(rest.find(['{', '%']).unwrap_or(rest.len()));
                if let Some(bad) = text.chars().find(|c| *c != '=' && needs_escape(*c)) {
                    return Err(Error::config(format!("a directory's name cannot hold {bad:?}")));
                }
                (Piece::Text(text.to_owned()), after)
            };
            pieces.push(piece);
            rest = after;
        }
        self.levels.push(pieces);
        Ok(())
    }

    fn field<'a>(&mut self, text: &'a str) -> Result<(Piece, &'a str)> {
        let (name, after) = text
            .split_once('}')
            .map(|(name, after)| (Column::name_for(name), after))
            .filter(|(name, _)| !name.is_empty())
            .ok_or_else(|| Error::config("a `{` needs a field's name and a `}` after it"))?;
        let index = self.fields.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.fields.push(name);
            self.fields.len() - 1
        });
        Ok((Piece::Field(index), after))
    }

    fn time<'a>(&mut self, text: &'a str) -> Result<(Piece, &'a str)> {
        let flags = usize::from(text.starts_with('-'));
        let unit = match text.as_bytes().get(flags) {
            Some(b'Y' | b'y') => Unit::Year,
            Some(b'm' | b'b') => Unit::Month,
            Some(b'd' | b'j' | b'F') => Unit::Day,
            Some(b'H') => Unit::Hour,
            Some(b'M') => Unit::Minute,
            _ => {
                let specifier: String = text.chars().take(flags + 1).collect();
                return Err(Error::config(format!("`%{specifier}` cannot be part of a directory"))
                    .hint("use %Y, %y, %m, %b, %d, %j, %F, %H or %M"));
            }
        };
        self.finest = Some(self.finest.map_or(unit, |finest| finest.min(unit)));
        let (specifier, after) = text.split_at(flags + 1);
        Ok((Piece::Time(format!("%{specifier}")), after))
    }
}

impl FromStr for Template {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut template = Self::default();
        for level in text.trim().trim_matches('/').split_terminator('/') {
            template.add_level(level).map_err(|error| error.key("bucket"))?;
        }
        Ok(template)
    }
}

fn needs_escape(c: char) -> bool {
    c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c)
}

/// Hive's escaping of a partition value.
fn escape(value: &str, out: &mut String) {
    if value.is_empty() {
        out.push_str(HIVE_EMPTY);
    }
    for c in value.chars() {
        if needs_escape(c) {
            let _ = write!(out, "%{:02X}", c as u32);
        } else {
            out.push(c);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    fn directory(template: &str, value: &str) -> Result<String, String> {
        template.parse::<Template>().unwrap().directory(date(2026, 3, 1).at(22, 5, 0, 0), &[value])
    }

    #[test]
    fn no_value_leaves_the_root_or_hides_from_readers() {
        for (template, value, expected) in [
            ("dt=%F/hour=%H/app={app}", "a/b", "dt=2026-03-01/hour=22/app=a%2Fb"),
            ("app={app}", "", "app=__HIVE_DEFAULT_PARTITION__"),
            ("app={app}", "50%\n订单", "app=50%25%0A订单"),
            ("{app}", "..", "%2E."),
            ("{app}", "_x", "%5Fx"),
            ("{app}", "", "%5F_HIVE_DEFAULT_PARTITION__"),
        ] {
            assert_eq!(directory(template, value).unwrap(), expected);
        }
        assert!(directory("app={app}", &"x".repeat(300)).unwrap_err().contains("255 bytes"));
    }

    #[test]
    fn a_repeated_hour_ends_after_its_second_passing() {
        let zone = TimeZone::get("America/New_York").unwrap();
        let template: Template = "%F/%H".parse().unwrap();
        let end = |hour| {
            let end = template.span_end(date(2026, 11, 1).at(hour, 30, 0, 0), &zone).unwrap();
            crate::model::timestamp_of(end).to_string()
        };
        assert_eq!([end(0), end(1)], ["2026-11-01T05:00:00Z", "2026-11-01T07:00:00Z"]);
    }

    #[test]
    fn templates_that_could_misfile_are_refused() {
        for template in ["../%H", "a//b", "_tmp/%H", "%H:%M", "%S", "%", "{app", "{}"] {
            assert!(template.parse::<Template>().is_err(), "{template}");
        }
    }
}
