//! `pattern`: a template of `$variables` and literal text, as in nginx's `log_format`.

use super::template::{REQUEST_PARTS, REST, Shape, Template};
use super::{Dialect, Field, Format, ParseOptions, Plan, Reader, type_time_field};
use crate::model::{Column, ColumnType, Error, Result};

/// The variables of nginx that are not text. Upstream values are: they can be lists.
const NGINX_TYPES: [(&str, ColumnType); 15] = [
    ("time_local", ColumnType::Timestamp),
    ("time_iso8601", ColumnType::Timestamp),
    ("msec", ColumnType::Timestamp),
    ("status", ColumnType::Int),
    ("remote_port", ColumnType::Int),
    ("server_port", ColumnType::Int),
    ("pid", ColumnType::Int),
    ("body_bytes_sent", ColumnType::BigInt),
    ("bytes_sent", ColumnType::BigInt),
    ("bytes_received", ColumnType::BigInt),
    ("request_length", ColumnType::BigInt),
    ("connection", ColumnType::BigInt),
    ("connection_requests", ColumnType::BigInt),
    ("request_time", ColumnType::Double),
    ("session_time", ColumnType::Double),
];
/// A pattern with one of these is nginx's, where values are never padded and may be empty.
const NGINX_SIGNS: [&str; 6] =
    ["remote_addr", "time_local", "time_iso8601", "msec", "request", "request_uri"];

struct Pattern {
    fields: Vec<Field>,
    template: Template,
}

pub fn new(text: &str, options: &ParseOptions) -> Result<Box<dyn Format>> {
    let text = unquote(text).unwrap_or_else(|| text.trim_end_matches(['\r', '\n']).to_owned());
    let (lead, variables) = split_variables(&text)?;
    let pieces: Vec<(&str, &str)> =
        variables.iter().map(|(name, after)| (name.as_str(), after.as_str())).collect();
    let is_nginx = pieces.iter().any(|(name, _)| NGINX_SIGNS.contains(name));
    let mut fields = variable_fields(&pieces, is_nginx);
    type_time_field(&mut fields, options);

    // A last variable takes the rest of the record, unless it is one of nginx's numbers.
    let has = |wanted: &str| pieces.iter().any(|(name, _)| *name == wanted);
    let last_variable = pieces.last().filter(|(_, after)| after.is_empty()).map(|(name, _)| *name);
    let ends_in_number = is_nginx
        && last_variable.and_then(nginx_type).is_some_and(|kind| kind != ColumnType::Timestamp);
    if (last_variable.is_none() || ends_in_number) && !has(REST) {
        fields.push(Field::new(REST, ColumnType::String));
    }
    if has("request") && !REQUEST_PARTS.into_iter().any(has) {
        fields.extend(REQUEST_PARTS.map(Field::on_request));
    }
    if fields.is_empty() {
        return Err(refuse("skips every value").hint("give a variable a name"));
    }

    let mut template = Template { is_padded: !is_nginx, ..Template::new(&lead, &pieces, &fields) };
    let stated = options.columns.iter().flat_map(|schema| &schema.columns);
    let columns = stated.chain(fields.iter().map(|field| &field.column));
    for step in &mut template.steps {
        let is_time = columns
            .clone()
            .any(|column| column.name == step.name && column.kind == ColumnType::Timestamp);
        let is_list = step.name.starts_with("upstream_") || step.name.ends_with("x_forwarded_for");
        match step.until.bytes() {
            [] => step.may_be_last = ends_in_number,
            [b' ' | b':' | b',' | b'-', ..] if is_time => step.shape = Shape::Time,
            [b' ', ..] if is_list => step.shape = Shape::List,
            _ => {}
        }
    }
    Ok(Box::new(Pattern { fields, template }))
}

fn nginx_type(variable: &str) -> Option<ColumnType> {
    NGINX_TYPES.iter().find(|(name, _)| *name == variable).map(|(_, kind)| *kind)
}

fn variable_fields(pieces: &[(&str, &str)], is_nginx: bool) -> Vec<Field> {
    let mut fields = Vec::<Field>::new();
    for (name, _) in pieces {
        if *name != "_" && fields.iter().all(|field| field.column.name != *name) {
            let kind = nginx_type(name).filter(|_| is_nginx);
            fields.push(Field::new(name, kind.unwrap_or(ColumnType::String)));
        }
    }
    fields
}

impl Format for Pattern {
    fn reader<'a>(&'a self, _: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        let mut scratch = Vec::new();
        Box::new(move |input, row| {
            let read = self.template.read(input.text, row, &mut scratch);
            read.map_err(|problem| format!("does not match the pattern: {problem}"))
        })
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }
}

fn refuse(problem: &str) -> Error {
    Error::config(format!("the pattern {problem}")).key("pattern")
}

/// The template within `log_format main '...' '...';` or its quoted strings alone, if it is that.
fn unquote(text: &str) -> Option<String> {
    let mut rest = text.trim();
    let directive =
        rest.strip_prefix("log_format").filter(|rest| rest.starts_with(char::is_whitespace));
    if let Some(arguments) = directive {
        rest = &arguments[arguments.find(['\'', '"'])?..];
    } else if !rest.starts_with('\'') && !rest.ends_with("\";") {
        // `"$a" "$b"` is a template that has quotes, not two strings of nginx's config.
        return None;
    }
    let mut template = String::new();
    while !matches!(rest, "" | ";") {
        let mut chars = rest.chars();
        match chars.next()? {
            '#' => chars = rest.split_once('\n').map_or("", |(_, next)| next).chars(),
            ';' if chars.as_str().trim_start().starts_with('#') => break,
            quote @ ('\'' | '"') => loop {
                match chars.next()? {
                    '\\' => match chars.next()? {
                        't' => template.push('\t'),
                        escaped @ ('\\' | '\'' | '"') => template.push(escaped),
                        other => template.extend(['\\', other]),
                    },
                    end if end == quote => break,
                    plain => template.push(plain),
                }
            },
            _ => return None,
        }
        rest = chars.as_str().trim_start();
    }
    Some(template)
}

/// The text before the first variable, and each variable with the text after it.
fn split_variables(text: &str) -> Result<(String, Vec<(String, String)>)> {
    let (mut lead, mut variables) = (String::new(), Vec::<(String, String)>::new());
    let mut rest = text;
    loop {
        let (literal, variable) = rest.split_once('$').map_or((rest, None), |(a, b)| (a, Some(b)));
        let current = variables.last_mut().map_or(&mut lead, |(_, after)| after);
        current.push_str(&literal.replace("\\t", "\t"));
        let Some(variable) = variable else { break };
        let (name, after) = match variable.strip_prefix('{') {
            Some(braced) => {
                braced.split_once('}').ok_or_else(|| refuse("has a `${` with no `}`"))?
            }
            None => variable.split_at(
                variable
                    .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .unwrap_or(variable.len()),
            ),
        };
        rest = after;
        let name = Column::name_for(name);
        if name.is_empty() {
            current.push('$');
            rest = variable.strip_prefix('$').unwrap_or(variable);
        } else if let Some((previous, _)) =
            variables.last_mut().filter(|(_, after)| after.is_empty())
        {
            // Nothing shows where `$uri$is_args$args` divides, so it is one field.
            *previous = format!("{previous}_{name}");
        } else {
            variables.push((name, String::new()));
        }
    }
    if variables.is_empty() {
        return Err(refuse("has no `$variable`").hint(
            "write it like `$ip [$time] \"$request\"`, in single quotes if a shell reads it",
        ));
    }
    Ok((lead, variables))
}
