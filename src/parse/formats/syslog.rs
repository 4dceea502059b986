//! `syslog`: RFC 5424, RFC 3164, and the files that rsyslog writes, which have no `<priority>`.

use super::{Dialect, Field, Format, Plan, Reader, Row};
use crate::parse::scan::{excerpt, find, find_closing_quote, skip};
use crate::parse::time::Spelling;

const NAMES: [&str; 8] =
    ["host", "app", "pid", "facility", "severity", "msgid", "structured_data", "message"];
const TS: usize = 0;
const HOST: usize = 1;
const APP: usize = 2;
const PID: usize = 3;
const FACILITY: usize = 4;
const SEVERITY: usize = 5;
const MSGID: usize = 6;
const STRUCTURED_DATA: usize = 7;
const MESSAGE: usize = 8;

const SEVERITIES: [&str; 8] =
    ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"];
const FACILITIES: [&str; 24] = [
    "kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv",
    "ftp", "ntp", "audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4",
    "local5", "local6", "local7",
];

struct Syslog(Vec<Field>);

pub fn new() -> Box<dyn Format> {
    Box::new(Syslog(Field::dated_strings(&NAMES)))
}

impl Format for Syslog {
    fn reader<'a>(&'a self, _: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        Box::new(|input, row| {
            let text = priority(input.text.trim_ascii_start(), row)?;
            match text.strip_prefix("1 ") {
                Some(rest) if !rest.starts_with(char::is_alphabetic) => structured(rest, row),
                _ => traditional(text, row),
            }
        })
    }

    fn fields(&self) -> &[Field] {
        &self.0
    }
}

/// Reads a leading `<34>`, and gives what follows.
fn priority<'a>(text: &'a str, row: &mut Row) -> Result<&'a str, String> {
    let Some(rest) = text.strip_prefix('<') else { return Ok(text) };
    let parsed =
        rest.split_once('>').and_then(|(digits, rest)| Some((digits.parse::<usize>().ok()?, rest)));
    let (number, rest) = parsed
        .filter(|(number, _)| number / 8 < FACILITIES.len())
        .ok_or("not syslog: its priority is not a number from 0 to 191")?;
    row.field(FACILITY, FACILITIES[number / 8]);
    row.field(SEVERITY, SEVERITIES[number % 8]);
    Ok(rest)
}

fn word(text: &str) -> (&str, &str) {
    find(text.as_bytes(), 0, b' ').map_or((text, ""), |end| (&text[..end], &text[end + 1..]))
}

/// RFC 5424: `TIME HOST APP PID MSGID [DATA] MESSAGE`, where `-` is no value.
fn structured(mut text: &str, row: &mut Row) -> Result<(), String> {
    for field in [TS, HOST, APP, PID, MSGID] {
        let value;
        (value, text) = word(text);
        if value != "-" {
            row.field(field, value);
        }
    }
    let (data, message) = match word(text) {
        ("-", message) => ("", message),
        _ => text.split_at(
            data_end(text.as_bytes())
                .ok_or("not RFC 5424 syslog: expected `-` or `[data]` after five fields")?,
        ),
    };
    let mut message = message;
    if !data.is_empty() {
        row.field(STRUCTURED_DATA, data);
        message = message.strip_prefix(' ').unwrap_or(message);
    }
    row.field(MESSAGE, message.strip_prefix('\u{feff}').unwrap_or(message));
    Ok(())
}

/// The end of `[id key="value"][id ...]`.
fn data_end(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    while bytes.get(at) == Some(&b'[') {
        while *bytes.get(at)? != b']' {
            if bytes[at] == b'"' {
                at = find_closing_quote(bytes, at + 1)?;
            }
            at += 1;
        }
        at += 1;
    }
    (at > 0).then_some(at)
}

/// `TIME HOST APP[PID]: MESSAGE`, where all but the time may be missing.
fn traditional(text: &str, row: &mut Row) -> Result<(), String> {
    let found = row.stamps.prefix(text.as_bytes());
    let Some((found, (stamp, rest))) =
        found.and_then(|found| Some((found, text.split_at_checked(found.length)?)))
    else {
        return Err(format!("not syslog: no timestamp starts {}", excerpt(text)));
    };
    if found.spelling == Spelling::Ambiguous {
        row.field(TS, stamp);
    } else {
        row.stamp(TS, found.stamp, stamp);
    }
    let mut rest = rest.strip_prefix(':').unwrap_or(rest).trim_ascii_start();
    let (host, after_host) = word(rest);
    if !host.is_empty() && (!host.ends_with(':') || host.ends_with("::")) {
        row.field(HOST, host);
        rest = after_host.trim_ascii_start();
    }
    let message = tag(rest, row).unwrap_or(rest);
    row.field(MESSAGE, message);
    Ok(())
}

/// Reads `app[pid]: ` or `app: `, and gives what follows.
fn tag<'a>(text: &'a str, row: &mut Row) -> Option<&'a str> {
    let (app, rest) =
        text.split_at(skip(text.as_bytes(), 0, |byte| !matches!(byte, b' ' | b':' | b'[')));
    let (pid, rest) = match rest.strip_prefix('[') {
        Some(rest) => {
            let (pid, rest) = rest.split_once(']').filter(|(pid, _)| !pid.contains(' '))?;
            (Some(pid), rest.strip_prefix(':').unwrap_or(rest))
        }
        None => (None, rest.strip_prefix(':')?),
    };
    if app.is_empty() {
        return None;
    }
    row.field(APP, app);
    pid.into_iter().for_each(|pid| row.field(PID, pid));
    Some(rest.strip_prefix(' ').unwrap_or(rest))
}
