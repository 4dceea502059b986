//! Where in the query something stands. Messages point there instead of quoting it.

use std::fmt::{self, Display};

use crate::model::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub line: u64,
    pub column: u64,
}

impl Place {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn error(self, problem: impl Display) -> Error {
        Error::config(self.describe(problem)).key("sql")
    }

    pub fn describe(self, problem: impl Display) -> String {
        format!("{self}: {problem}")
    }

    /// For what cannot be done to one record alone.
    pub fn refuse(self, what: impl Display) -> Error {
        self.error(format_args!("{what} not supported"))
            .hint("the query sees one record at a time: do this downstream, on the table")
    }
}

impl From<sqlparser::tokenizer::Location> for Place {
    fn from(location: sqlparser::tokenizer::Location) -> Self {
        Self { line: location.line, column: location.column }
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {} of the query", self.line, self.column)
    }
}
