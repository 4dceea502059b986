//! Query text to a small tree that holds only what we can run.
//!
//! Nothing here derives `Debug`: a literal may be a secret.

mod expression;
mod statement;
mod tokens;

use super::place::Place;
use crate::model::{ColumnType, Context, Result};

const QUERY_BYTES_MAX: usize = 256 << 10;
const NESTING_MAX: usize = 100;
/// `sqlparser` recurses on large frames, and drops `a OR b OR ...` link by link.
/// Only the pages that are touched take memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

pub struct Statement {
    pub items: Vec<Item>,
    pub filter: Option<Node>,
}

pub enum Item {
    Star(Star),
    Value { node: Node, alias: Option<Name> },
}

pub struct Star {
    pub place: Place,
    pub except: Vec<Name>,
    pub replace: Vec<(Name, Node)>,
}

/// A column's name, as `Column::name_for` spells it.
pub struct Name {
    pub place: Place,
    pub text: String,
}

pub struct Node {
    pub place: Place,
    pub form: Form,
}

pub enum Form {
    /// `table` is the part before the first dot, when there is one.
    Column {
        table: Option<String>,
        name: String,
    },
    Null,
    Boolean(bool),
    Number {
        digits: String,
        long: bool,
    },
    Text {
        text: String,
        double_quoted: bool,
    },
    Cast {
        value: Box<Node>,
        to: ColumnType,
        or_null: bool,
    },
    /// Operators too, under their own spelling.
    Call {
        name: String,
        arguments: Vec<Node>,
    },
    Case {
        subject: Option<Box<Node>>,
        arms: Vec<(Node, Node)>,
        otherwise: Option<Box<Node>>,
    },
    And(Vec<Node>),
    Or(Vec<Node>),
}

/// The statement, and the names by which its columns may be qualified.
pub fn parse(sql: &str) -> Result<(Statement, Vec<String>)> {
    if sql.len() > QUERY_BYTES_MAX {
        let kibibytes = QUERY_BYTES_MAX >> 10;
        return Err(Place::START.error(format_args!("the query is longer than {kibibytes} KiB")));
    }
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || statement::parse(sql.trim_start_matches('\u{feff}')))
            .context(|| "start a thread to read the query")?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn too_deep(place: Place) -> crate::model::Error {
    place.error(format_args!("expressions nest more than {NESTING_MAX} deep"))
}

impl Node {
    /// Visits this node and all below it.
    pub fn each_node(&self, visit: &mut dyn FnMut(&Node)) {
        visit(self);
        match &self.form {
            Form::Column { .. }
            | Form::Null
            | Form::Boolean(_)
            | Form::Number { .. }
            | Form::Text { .. } => {}
            Form::Cast { value, .. } => value.each_node(visit),
            Form::Call { arguments: nodes, .. } | Form::And(nodes) | Form::Or(nodes) => {
                nodes.iter().for_each(|node| node.each_node(visit));
            }
            Form::Case { subject, arms, otherwise } => {
                let arms = arms.iter().flat_map(|(when, then)| [when, then]);
                let nodes = subject.as_deref().into_iter().chain(arms).chain(otherwise.as_deref());
                nodes.for_each(|node| node.each_node(visit));
            }
        }
    }
}
