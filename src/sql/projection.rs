//! The select list: what `*` stands for, what each column is called, and what must stay hidden.

use std::collections::BTreeSet;

use super::bind::{Binder, column_name, extra_field};
use super::expr::Expr;
use super::extra::{self, EXTRA};
use super::place::Place;
use super::syntax::{Item, Node, Star};
use super::types::is_text;
use crate::model::{Column, ColumnType, Result, Schema};

/// Columns that hold the record, or what no parser took of it. A `*` that hides a field omits them.
const WHOLE_RECORDS: [&str; 13] = [
    EXTRA,
    "_raw",
    "_record",
    "_line",
    "rest",
    "raw",
    "record",
    "line",
    "raw_line",
    "raw_log",
    "raw_message",
    "event_original",
    "log_original",
];

#[derive(Default)]
pub struct Projection {
    pub schema: Schema,
    pub values: Vec<Expr>,
    /// The columns that `*` left out unasked.
    pub withheld: Vec<String>,
}

enum Source<'a> {
    Column(String),
    /// A column, without these members if it holds a JSON object.
    Parent(Vec<String>),
    Computed(&'a Node),
}

struct Output<'a> {
    place: Place,
    name: String,
    source: Source<'a>,
}

impl<'a> Source<'a> {
    fn of(node: &'a Node, tables: &[String]) -> Self {
        column_name(node, tables).map_or(Self::Computed(node), Self::Column)
    }
}

pub fn plan(items: &[Item], stars: &Schema, binder: Binder) -> Result<Projection> {
    let (mut projection, mut outputs) = (Projection::default(), Vec::new());
    for item in items {
        match item {
            Item::Star(star) => {
                expand(star, stars, binder, &mut outputs, &mut projection.withheld)?
            }
            Item::Value { node, alias } => {
                let source = Source::of(node, binder.tables);
                let (place, name) = match (alias, &source) {
                    (Some(alias), _) => (alias.place, alias.text.clone()),
                    (None, Source::Column(name)) => (node.place, name.clone()),
                    (None, _) => (node.place, format!("_c{}", outputs.len())),
                };
                outputs.push(Output { place, name, source });
            }
        }
    }
    let hidden = hidden_fields(&outputs, stars, binder.tables);
    projection.withheld.retain(|name| !outputs.iter().any(|output| output.name == *name));
    let binder = Binder { hidden: &hidden, ..binder };
    for Output { place, name, source } in outputs {
        let value = match source {
            Source::Column(column) => binder.column(place, &column)?,
            Source::Parent(members) => {
                extra::object_without(binder.column(place, &name)?, name.clone(), members)?
            }
            Source::Computed(node) => binder.bind(node)?,
        };
        if projection.schema.names().any(|taken| taken == name) {
            return Err(place
                .error(format_args!("two columns are called `{name}`"))
                .hint(format!("to change one that * gives, write * REPLACE (... AS {name})")));
        }
        projection.schema.columns.push(Column { name, kind: value.kind() });
        projection.values.push(value);
    }
    Ok(projection)
}

/// The fields that are left out, go into a computed column or lend it their name, unless they are
/// also selected as they are.
fn hidden_fields(outputs: &[Output], stars: &Schema, tables: &[String]) -> Vec<String> {
    let mut hidden: BTreeSet<String> = stars.names().map(String::from).collect();
    for output in outputs {
        if let Source::Computed(node) = output.source {
            hidden.insert(output.name.clone());
            node.each_node(&mut |node| {
                hidden.extend(column_name(node, tables).or_else(|| extra_field(node, tables)))
            });
        }
    }
    for output in outputs {
        if let Source::Column(name) = &output.source {
            hidden.remove(name);
        }
    }
    hidden.into_iter().collect()
}

fn expand<'a>(
    star: &'a Star,
    stars: &Schema,
    binder: Binder,
    outputs: &mut Vec<Output<'a>>,
    withheld: &mut Vec<String>,
) -> Result<()> {
    let named: Vec<_> = star.except.iter().chain(star.replace.iter().map(|it| &it.0)).collect();
    for (index, name) in named.iter().enumerate() {
        if stars.index_of(&name.text).is_none() {
            return Err(binder.unknown(name.place, "column", &name.text, stars.names()));
        }
        if named[..index].iter().any(|earlier| earlier.text == name.text) {
            return Err(name.place.error(format_args!("`{}` is named twice", name.text)));
        }
    }
    let hides = named.iter().any(|name| name.text != EXTRA);
    for Column { name, kind } in &stars.columns {
        if star.except.iter().any(|except| except.text == *name) {
            continue;
        }
        let replacement = star.replace.iter().find(|(replaced, _)| replaced.text == *name);
        let holds_text = is_text(*kind) || *kind == ColumnType::Binary;
        let members = named.iter().map(|it| &it.text).filter(|it| extra::is_inside(it, name));
        let members: Vec<_> = members.cloned().collect();
        let (place, source) = match replacement {
            Some((_, node)) => (node.place, Source::of(node, binder.tables)),
            None if hides && holds_text && WHOLE_RECORDS.contains(&name.as_str()) => {
                withheld.push(name.clone());
                continue;
            }
            None if holds_text && !members.is_empty() => (star.place, Source::Parent(members)),
            None => (star.place, Source::Column(name.clone())),
        };
        outputs.push(Output { place, name: name.clone(), source });
    }
    Ok(())
}
