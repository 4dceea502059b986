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
    let has = |wanted: &str| pieces.iter().any(|(name, _)| *name == wanted);
    let is_nginx = NGINX_SIGNS.into_iter().any(has);

    let mut fields = Vec::<Field>::new();
    for (name, _) in &pieces {
        let known = NGINX_TYPES.iter().find(|(known, _)| is_nginx && known == name);
        if *name != "_" && fields.iter().all(|field| field.column.name != *name) {
            fields.push(Field::new(name, known.map_or(ColumnType::String, |(_, kind)| *kind)));
        }
    }
    type_time_field(&mut fields, options);
    let kind_of = |name: &str| {
        let stated = options.columns.iter().flat_map(|schema| &schema.columns);
        let mut columns = stated.chain(fields.iter().map(|field| &field.column));
        columns.find(|column| column.name == name).map_or(ColumnType::String, |column| column.kind)
    };
    let kinds: Vec<ColumnType> = pieces.iter().map(|(name, _)| kind_of(name)).collect();
    // A last variable takes the rest of the line, unless it is a number or one of nginx's.
    let ends_in_text = pieces.last().is_some_and(|(_, after)| after.is_empty());
    let ends_in_number = ends_in_text
        && is_nginx
        && matches!(kinds.last(), Some(ColumnType::Int | ColumnType::BigInt | ColumnType::Double));
    if (!ends_in_text || ends_in_number) && !has(REST) {
        fields.push(Field::new(REST, ColumnType::String));
    }
    if has("request") && !REQUEST_PARTS.into_iter().any(has) {
        fields.extend(REQUEST_PARTS.map(Field::on_request));
    }
    if fields.is_empty() {
        return Err(
            refuse("names no field").hint("write variables, like `$ip [$time] \"$request\"`")
        );
    }

    let mut template = Template { is_padded: !is_nginx, ..Template::new(&lead, &pieces, &fields) };
    for (step, kind) in template.steps.iter_mut().zip(kinds) {
        step.may_be_last = ends_in_number && step.until.bytes().is_empty();
        if step.shape == Shape::Plain
            && matches!(step.until.bytes(), [b' ' | b':' | b',' | b'-', ..])
        {
            if kind == ColumnType::Timestamp {
                step.shape = Shape::Time;
            } else if step.until.bytes()[0] == b' '
                && (step.name.starts_with("upstream_") || step.name.ends_with("x_forwarded_for"))
            {
                step.shape = Shape::List;
            }
        }
    }
    Ok(Box::new(Pattern { fields, template }))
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
