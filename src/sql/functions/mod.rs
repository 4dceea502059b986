//! How a function is declared, and how a call is checked against its declaration.

pub mod choice;
mod compare;
mod hash;
mod json;
mod number;
mod pattern;
mod table;
mod text;
mod time;
mod time_pattern;
mod web;

use jiff::tz::TimeZone;

use self::table::{FUNCTIONS, OPERATORS};
use super::call::{Call, Computed, Values};
use super::cast::coerce;
use super::expr::Expr;
use super::place::Place;
use super::types::{is_float, is_integer, is_number, is_text, is_time};
use crate::model::{ColumnType, Error, Result};

/// What an argument is converted to before the kernel sees it.
#[derive(Clone, Copy)]
enum Parameter {
    Any,
    Condition,
    Text,
    /// A string or a binary.
    Bytes,
    /// A bigint.
    Integer,
    Double,
    /// A bigint, a decimal or a double.
    Number,
    /// A timestamp.
    Time,
}

impl Parameter {
    fn accept(self, argument: Expr, zone: &TimeZone) -> Result<Expr> {
        let given = argument.kind();
        let (to, fits, expected) = match self {
            Self::Any => return Ok(argument),
            Self::Bytes if given == ColumnType::Binary => return Ok(argument),
            Self::Text | Self::Bytes => (ColumnType::String, true, "a string"),
            Self::Condition => (ColumnType::Boolean, given == ColumnType::Boolean, "a condition"),
            Self::Time => (ColumnType::Timestamp, is_time(given) || is_text(given), "a time"),
            Self::Integer | Self::Double | Self::Number => {
                let to = match self {
                    Self::Double => ColumnType::Double,
                    Self::Integer => ColumnType::BigInt,
                    _ if is_integer(given) || argument.kind.is_none() => ColumnType::BigInt,
                    _ if is_float(given) || is_text(given) => ColumnType::Double,
                    _ => given,
                };
                (to, is_number(given) || is_text(given), "a number")
            }
        };
        if !fits && argument.kind.is_some() {
            return Err(argument.place.error(format_args!("expected {expected}, not {given}")));
        }
        coerce(argument, to, zone)
    }
}

enum Body {
    Plain(ColumnType, fn(&mut Call) -> Computed),
    Planned(fn(Site) -> Result<Expr>),
}

pub struct Function {
    /// Separated by spaces.
    names: &'static str,
    parameters: &'static [Parameter],
    optional: usize,
    repeats: bool,
    pub takes_secrets: bool,
    body: Body,
}

pub fn find(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().chain(OPERATORS).find(|it| it.names.split(' ').any(|known| known == name))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|function| function.names.split(' '))
}

impl Function {
    const fn new(names: &'static str, parameters: &'static [Parameter], body: Body) -> Self {
        Self { names, parameters, optional: 0, repeats: false, takes_secrets: false, body }
    }

    const fn plain(
        names: &'static str,
        parameters: &'static [Parameter],
        result: ColumnType,
        kernel: fn(&mut Call) -> Computed,
    ) -> Self {
        Self::new(names, parameters, Body::Plain(result, kernel))
    }

    const fn planned(
        names: &'static str,
        parameters: &'static [Parameter],
        plan: fn(Site) -> Result<Expr>,
    ) -> Self {
        Self::new(names, parameters, Body::Planned(plan))
    }

    /// The last `count` arguments may be left out.
    const fn optional(self, count: usize) -> Self {
        Self { optional: count, ..self }
    }

    /// The last argument may be given any number of times.
    const fn repeating(self) -> Self {
        Self { repeats: true, ..self }
    }

    /// An argument may hold a key or a salt: errors show no name from among them.
    const fn taking_secrets(self) -> Self {
        Self { takes_secrets: true, ..self }
    }

    pub fn apply(
        &self,
        place: Place,
        name: &str,
        arguments: Vec<Expr>,
        zone: &TimeZone,
    ) -> Result<Expr> {
        let (given, most) = (arguments.len(), self.parameters.len());
        let least = most - self.optional;
        if given < least || given > most && !self.repeats {
            let count = match (self.repeats, self.optional) {
                (true, _) => format!("{least} or more arguments"),
                (false, 0) => format!("{most} argument{}", if most == 1 { "" } else { "s" }),
                (false, _) => format!("{least} to {most} arguments"),
            };
            return Err(place.error(format_args!("`{name}` takes {count}, not {given}")));
        }
        let accept = |(index, argument): (usize, Expr)| {
            self.parameters[index.min(most - 1)].accept(argument, zone)
        };
        let arguments = arguments.into_iter().enumerate().map(accept).collect::<Result<_>>()?;
        let site = Site { place, name, arguments, zone };
        match self.body {
            Body::Plain(result, kernel) => site.call(result, kernel),
            Body::Planned(plan) => plan(site),
        }
    }
}

/// One call in the query, while it is planned.
struct Site<'a> {
    place: Place,
    /// Which of the function's names was used.
    name: &'a str,
    arguments: Vec<Expr>,
    zone: &'a TimeZone,
}

impl Site<'_> {
    fn call(
        self,
        result: ColumnType,
        kernel: impl Fn(&mut Call) -> Computed + Send + Sync + 'static,
    ) -> Result<Expr> {
        Expr::call(self.place, result, self.arguments, kernel)
    }

    fn convert_all(&mut self, to: ColumnType) -> Result<()> {
        let converted = self.arguments.drain(..).map(|argument| coerce(argument, to, self.zone));
        self.arguments = converted.collect::<Result<_>>()?;
        Ok(())
    }

    /// `problem` must not show the argument.
    fn error_at(&self, index: usize, problem: impl std::fmt::Display) -> Error {
        self.arguments.get(index).map_or(self.place, |argument| argument.place).error(problem)
    }

    fn constant(&self, index: usize) -> Result<Values> {
        self.arguments[index].as_constant().filter(|it| it.array.is_valid(0)).ok_or_else(|| {
            let (number, name) = (index + 1, self.name);
            self.error_at(
                index,
                format!("argument {number} of `{name}` must be a constant, not null"),
            )
        })
    }

    fn constant_text(&self, index: usize) -> Result<String> {
        Ok(self.constant(index)?.text()(0).to_owned())
    }

    fn constant_text_or(&self, index: usize, default: &str) -> Result<String> {
        if index < self.arguments.len() { self.constant_text(index) } else { Ok(default.into()) }
    }

    fn constant_integer_or(&self, index: usize, default: i64) -> Result<i64> {
        Ok(if index < self.arguments.len() { self.constant(index)?.integer()(0) } else { default })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_is_in_the_manual() {
        let manual = include_str!("../../../docs/sql.md");
        for name in super::names() {
            let listed = ["(", "`"].iter().any(|end| manual.contains(&format!("`{name}{end}")));
            assert!(listed, "{name}");
        }
    }
}
