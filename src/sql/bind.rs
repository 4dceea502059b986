//! Gives the tree's names their columns and functions, and checks its types.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, StringArray};
use jiff::tz::TimeZone;

use super::cast::{Misfit, cast};
use super::expr::{self, Expr};
use super::extra::{self, EXTRA};
use super::functions::{self, choice};
use super::place::Place;
use super::syntax::{Form, Node};
use super::types::{PRECISION_MAX, decimal};
use crate::model::{Column, ColumnType, Error, Result, Schema, suggestion};

#[derive(Clone, Copy)]
pub struct Binder<'a> {
    pub input: &'a Schema,
    pub tables: &'a [String],
    pub zone: &'a TimeZone,
    /// The fields that `_extra` is read without.
    pub hidden: &'a [String],
    /// Among the arguments of a hash, an unknown name may be a key that lacks its quotes.
    pub near_secret: bool,
}

/// The column that the node is, if it is one: `logs.status` is `status`, `http.code` is `http_code`.
pub fn column_name(node: &Node, tables: &[String]) -> Option<String> {
    match &node.form {
        Form::Column { table: Some(table), name } if !tables.contains(table) => {
            Some(format!("{table}_{name}"))
        }
        Form::Column { name, .. } => Some(name.clone()),
        _ => None,
    }
}

/// The field that a `get_json_object(_extra, '$.user.email')` asks for: `user_email`.
pub fn extra_field(node: &Node, tables: &[String]) -> Option<String> {
    let Form::Call { name, arguments } = &node.form else { return None };
    let [json, Node { form: Form::Text { text: path, .. }, .. }] = arguments.as_slice() else {
        return None;
    };
    let members = path.replace("['", ".").replace("']", "");
    let field = Column::name_for(members.split('[').next()?);
    (name == "get_json_object" && column_name(json, tables)? == EXTRA && !field.is_empty())
        .then_some(field)
}

impl Binder<'_> {
    pub fn bind(self, node: &Node) -> Result<Expr> {
        let place = node.place;
        match &node.form {
            Form::Column { .. } => {
                self.column(place, &column_name(node, self.tables).unwrap_or_default())
            }
            Form::Null => Ok(Expr::null(place, None)),
            Form::Boolean(value) => Ok(choice::boolean(place, *value)),
            Form::Number { digits, long } => self.number(place, digits, *long),
            Form::Text { text, double_quoted: true } if self.is_column(text) => Err(place
                .error("double quotes make a string, but this one is also a column's name")
                .hint("write `name` for the column or 'name' for the string")),
            Form::Text { text, .. } => Ok(string(place, text)),
            Form::Cast { value, to, or_null } => {
                let misfit = if *or_null { Misfit::IsNull } else { Misfit::Fails };
                cast(self.bind(value)?, *to, misfit, self.zone)
            }
            Form::Call { name, arguments } => match extra_field(node, self.tables) {
                None => self.call(place, name, arguments),
                // The query asks for that very field, but not for what is hidden inside it.
                Some(field) => {
                    let inside = self.hidden.iter().filter(|it| extra::is_inside(it, &field));
                    let hidden = &inside.cloned().collect::<Vec<_>>();
                    Binder { hidden, ..self }.call(place, name, arguments)
                }
            },
            Form::And(operands) => choice::logic(place, false, self.all(operands)?, self.zone),
            Form::Or(operands) => choice::logic(place, true, self.all(operands)?, self.zone),
            Form::Case { subject, arms, otherwise } => {
                let bind = |node: &Option<Box<Node>>| node.as_ref().map(|it| self.bind(it));
                let subject = bind(subject).transpose()?;
                let arms = arms.iter().map(|(when, then)| Ok((self.bind(when)?, self.bind(then)?)));
                let arms = arms.collect::<Result<_>>()?;
                choice::case(place, subject, arms, bind(otherwise).transpose()?, self.zone)
            }
        }
    }

    fn all(self, nodes: &[Node]) -> Result<Vec<Expr>> {
        nodes.iter().map(|node| self.bind(node)).collect()
    }

    fn is_column(self, text: &str) -> bool {
        !text.ends_with(|c: char| !c.is_alphanumeric())
            && text.starts_with(|c: char| c.is_alphanumeric() || matches!(c, '_' | '@'))
            && self.input.index_of(&Column::name_for(text)).is_some()
    }

    pub fn column(self, place: Place, name: &str) -> Result<Expr> {
        let Some(index) = self.input.index_of(name) else {
            return Err(self.unknown(place, "column", name, self.input.names()));
        };
        let kind = self.input.columns[index].kind;
        let column = Expr { place, kind: Some(kind), form: expr::Form::Column(index) };
        if name == EXTRA && !self.hidden.is_empty() {
            return extra::without(
                cast(column, ColumnType::String, Misfit::Fails, self.zone)?,
                self.hidden,
            );
        }
        Ok(column)
    }

    /// Shows the name only if it is unlikely to be an unquoted secret.
    pub fn unknown<'n>(
        self,
        place: Place,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'n str>,
    ) -> Error {
        let ordinary = name.len() <= 24 && name.bytes().filter(u8::is_ascii_digit).count() <= 3;
        let shown =
            if ordinary && !self.near_secret { format!(" `{name}`") } else { String::new() };
        place.error(format_args!("unknown {what}{shown}")).hint(suggestion(name, known))
    }

    fn call(mut self, place: Place, name: &str, arguments: &[Node]) -> Result<Expr> {
        let Some(function) = functions::find(name) else {
            return Err(self.unknown(place, "function", name, functions::names()));
        };
        self.near_secret |= function.takes_secrets;
        function.apply(place, name, self.all(arguments)?, self.zone)
    }

    /// `1` is an int or a bigint, `1.5` a decimal and `1e3` a double.
    fn number(self, place: Place, digits: &str, long: bool) -> Result<Expr> {
        let constant = |kind, value: ArrayRef| Ok(Expr::constant(place, kind, value));
        if let (Ok(value), false) = (digits.parse::<i32>(), long) {
            return constant(ColumnType::Int, Arc::new(Int32Array::from(vec![value])));
        }
        if let Ok(value) = digits.parse::<i64>() {
            return constant(ColumnType::BigInt, Arc::new(Int64Array::from(vec![value])));
        }
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let whole = whole.trim_start_matches('0');
        let exact =
            !digits.contains(['e', 'E']) && whole.len() + fraction.len() <= PRECISION_MAX.into();
        let kind = if exact {
            decimal(whole.len() as u8, fraction.len() as u8)
        } else {
            ColumnType::Double
        };
        cast(string(place, digits), kind, Misfit::Fails, self.zone)
    }
}

fn string(place: Place, text: &str) -> Expr {
    Expr::constant(place, ColumnType::String, Arc::new(StringArray::from(vec![text])))
}
