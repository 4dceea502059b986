//! `nginx` and `apache`: the combined access log, and the common one that lacks its last two fields.

use super::template::{REST, Template};
use super::{Dialect, Field, Format, Plan, Reader};
use crate::model::ColumnType;

struct Access {
    name: &'static str,
    fields: Vec<Field>,
    template: Template,
    /// The field for the `host:port` that Apache's `vhost_combined` puts first.
    vhost: Option<usize>,
}

pub fn nginx() -> Box<dyn Format> {
    Box::new(Access::new("an nginx", &[("remote_addr", " - ")], &[]))
}

pub fn apache() -> Box<dyn Format> {
    let access =
        Access::new("an Apache", &[("remote_addr", " "), ("ident", " ")], &["ident", "vhost"]);
    let vhost = access.fields.iter().position(|field| field.column.name == "vhost");
    Box::new(Access { vhost, ..access })
}

impl Access {
    fn new(name: &'static str, client: &[(&str, &str)], more_fields: &[&str]) -> Self {
        let text = |name: &&str| Field::new(name, ColumnType::String);
        let mut fields =
            Field::dated_strings(&["remote_addr", "remote_user", "method", "path", "protocol"]);
        fields.extend([
            Field::new("status", ColumnType::Int),
            Field::new("bytes", ColumnType::BigInt),
        ]);
        fields.extend(["referer", "user_agent"].iter().chain(more_fields).chain(&[REST]).map(text));
        fields.push(Field::on_request("request"));
        let shared = [
            ("remote_user", " ["),
            ("ts", "] \""),
            ("request", "\" "),
            ("status", " "),
            ("bytes", " \""),
            ("referer", "\" \""),
            ("user_agent", "\""),
        ];
        let mut template = Template::new("", &[client, &shared].concat(), &fields);
        template.steps.iter_mut().for_each(|step| step.may_be_last = step.name == "bytes");
        Self { name, fields, template, vhost: None }
    }
}

impl Format for Access {
    fn reader<'a>(&'a self, _: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        let mut scratch = Vec::new();
        Box::new(move |input, row| {
            let mut text = input.text.trim_ascii_start();
            if let Some(field) = self.vhost
                && let Some((vhost, rest)) = split_vhost(text)
            {
                row.field(field, vhost);
                text = rest;
            }
            self.template.read(text, row, &mut scratch).map_err(|problem| {
                format!(
                    "not {} access log line: {problem}; for another format, set `pattern`",
                    self.name
                )
            })
        })
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }
}

fn split_vhost(text: &str) -> Option<(&str, &str)> {
    let (first, rest) = text.split_once(' ').filter(|(_, rest)| !rest.starts_with('-'))?;
    first.split_once(':')?.1.parse::<u16>().ok().map(|_| (first, rest))
}
