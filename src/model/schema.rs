//! Columns under Hive's names and types, and their Arrow form.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{DataType, Field, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use super::{Context, Error, Result, suggestion};

const COLUMNS_MAX: usize = 4096;

/// The spool stores this type by name: rename nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnType {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal { precision: u8, scale: u8 },
    String,
    Varchar(u16),
    Char(u8),
    Binary,
    Date,
    Timestamp,
}

/// The first name of a type is the one that we print.
const TYPE_NAMES: [(&str, ColumnType); 13] = [
    ("boolean", ColumnType::Boolean),
    ("tinyint", ColumnType::TinyInt),
    ("smallint", ColumnType::SmallInt),
    ("int", ColumnType::Int),
    ("integer", ColumnType::Int),
    ("bigint", ColumnType::BigInt),
    ("float", ColumnType::Float),
    ("double", ColumnType::Double),
    ("double precision", ColumnType::Double),
    ("string", ColumnType::String),
    ("binary", ColumnType::Binary),
    ("date", ColumnType::Date),
    ("timestamp", ColumnType::Timestamp),
];

impl ColumnType {
    pub fn arrow(self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::String | Self::Varchar(_) | Self::Char(_) => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        }
    }

    fn sized(name: &str, sizes: &[u16]) -> Option<Self> {
        let decimal = |precision: u16, scale: u16| {
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision: precision as u8, scale: scale as u8 })
        };
        match (name, sizes) {
            ("decimal" | "numeric", []) => decimal(10, 0),
            ("decimal" | "numeric", &[precision]) => decimal(precision, 0),
            ("decimal" | "numeric", &[precision, scale]) => decimal(precision, scale),
            ("varchar", &[length @ 1..=u16::MAX]) => Some(Self::Varchar(length)),
            ("char", &[length @ 1..=255]) => Some(Self::Char(length as u8)),
            (_, []) => TYPE_NAMES.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind),
            _ => None,
        }
    }
}

impl FromStr for ColumnType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let (name, sizes) = match lower.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((name, sizes)) => {
                (name.trim_end(), sizes.split(',').map(|size| size.trim().parse().ok()).collect())
            }
            None => (lower.as_str(), Some(Vec::new())),
        };
        sizes.and_then(|sizes| Self::sized(name, &sizes)).ok_or_else(|| {
            let hint = match name {
                "decimal" | "numeric" => "write decimal(P,S), with S <= P <= 38".to_owned(),
                "varchar" | "char" => "write varchar(1 to 65535), char(1 to 255) or string".into(),
                _ if name.contains('<') => "declare a nested value as string, to get JSON".into(),
                _ => suggestion(name, TYPE_NAMES.iter().map(|known| known.0).chain(["decimal"])),
            };
            Error::config(format!("unknown column type `{}`", text.trim())).hint(hint)
        })
    }
}

impl Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            plain => f.write_str(
                TYPE_NAMES.iter().find(|known| known.1 == *plain).map_or("", |known| known.0),
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    /// Lower case, as Hive keeps it.
    pub name: String,
    pub kind: ColumnType,
}

impl Column {
    pub fn new(name: &str, kind: ColumnType) -> Self {
        Self { name: name.to_lowercase(), kind }
    }

    /// The name that a field gets as a column: `@timestamp` is `timestamp`, `http.Status` is `http_status`.
    pub fn name_for(field: &str) -> String {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let trimmed = field.trim_matches(|c| !is_word(c));
        trimmed.to_lowercase().replace(|c| !is_word(c), "_")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema {
    pub columns: Vec<Column>,
}

impl Schema {
    /// Finds a column whatever the case of `name`.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        let name = name.to_lowercase();
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    pub fn arrow(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(&column.name, column.kind.arrow(), true);
        Arc::new(arrow_schema::Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }
}

impl FromIterator<Column> for Schema {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self { columns: columns.into_iter().collect() }
    }
}

/// Reads `ts timestamp, price decimal(10,2)`, as in a `CREATE TABLE`.
impl FromStr for Schema {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut depth = 0_i32;
        let between_columns = |c| {
            depth += i32::from(matches!(c, '(' | '<')) - i32::from(matches!(c, ')' | '>'));
            c == ',' && depth == 0
        };
        let mut schema = Self::default();
        for entry in text.split(between_columns).map(str::trim).filter(|entry| !entry.is_empty()) {
            let parts = match entry.strip_prefix('`') {
                Some(quoted) => quoted.split_once('`'),
                None => entry.split_once(char::is_whitespace),
            };
            let Some((name, kind)) = parts else {
                return Err(Error::config(format!("column `{entry}` has no type"))
                    .hint("write names and Hive types, like `ts timestamp, level string`"));
            };
            let kind = kind.parse::<ColumnType>().context(|| format!("column `{name}`"))?;
            let column = Column::new(&Column::name_for(name), kind);
            if column.name.is_empty() {
                return Err(Error::config(format!("`{name}` cannot name a column")));
            }
            if schema.index_of(&column.name).is_some() {
                return Err(Error::config(format!("column `{}` is named twice", column.name)));
            }
            if schema.columns.len() == COLUMNS_MAX {
                return Err(Error::config(format!("more than {COLUMNS_MAX} columns")));
            }
            schema.columns.push(column);
        }
        if schema.columns.is_empty() {
            return Err(Error::config("no columns are named"));
        }
        Ok(schema)
    }
}

impl Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (i, column) in self.columns.iter().enumerate() {
            write!(f, "{}{} {}", if i == 0 { "" } else { ", " }, column.name, column.kind)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_read_as_people_paste_them() {
        let schema: Schema =
            "\n `TS`  TIMESTAMP,\r\n price Decimal( 10, 2 ), http.status int,\n".parse().unwrap();
        assert_eq!(schema.to_string(), "ts timestamp, price decimal(10,2), http_status int");
    }

    #[test]
    fn bad_columns_name_their_cause() {
        for (text, cause) in [
            ("a strng", "did you mean `string`?"),
            ("a", "has no type"),
            ("a int, A int", "named twice"),
            ("a decimal(39,0)", "P <= 38"),
            ("a map<string,int>", "nested value"),
        ] {
            let message = text.parse::<Schema>().unwrap_err().to_string();
            assert!(message.contains(cause), "{text}: {message}");
        }
    }
}
