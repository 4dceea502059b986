//! `log4j`: a timestamp, a level, a `[thread]` and a logger in the usual orders, then the message
//! with its stack trace. What is not recognised stays in the message.

use super::raw::put_stamp;
use super::{Dialect, Field, Format, Plan, Reader, Row};
use crate::parse::scan::{find_space, skip};

const NAMES: [&str; 5] = ["level", "thread", "logger", "context", "message"];
const LEVEL: usize = 1;
const THREAD: usize = 2;
const LOGGER: usize = 3;
const CONTEXT: usize = 4;
const MESSAGE: usize = 5;

const LEVELS: [&str; 14] = [
    "INFO", "DEBUG", "WARN", "ERROR", "TRACE", "FATAL", "WARNING", "SEVERE", "CRITICAL", "NOTICE",
    "CONFIG", "FINE", "FINER", "FINEST",
];
/// A layout has no more items than this before its message.
const ITEMS_MAX: usize = 10;

struct Log4j(Vec<Field>);

pub fn new() -> Box<dyn Format> {
    Box::new(Log4j(Field::dated_strings(&NAMES)))
}

impl Format for Log4j {
    fn reader<'a>(&'a self, _: &'a Plan, _: &'a Dialect) -> Reader<'a> {
        let mut context = String::new();
        Box::new(move |input, row| {
            let (before, after) = match put_stamp(input, row) {
                Some(around) if !input.is_headless => around,
                _ => ("", input.text),
            };
            let mut head = Head::default();
            let is_bracketed = before.ends_with('[') && after.starts_with(']');
            let (before, after) = if is_bracketed {
                (&before[..before.len() - 1], &after[1..])
            } else {
                (before, after)
            };
            let is_understood = !input.is_headless && head.read(before).is_empty();
            let message = if is_understood { head.read(after) } else { input.text };
            head.put(row, &mut context);
            row.field(MESSAGE, message);
            Ok(())
        })
    }

    fn fields(&self) -> &[Field] {
        &self.0
    }

    fn is_dated_by_landmark(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Default)]
struct Head<'a> {
    level: Option<&'a str>,
    thread: Option<&'a str>,
    logger: Option<&'a str>,
    /// Other items, like a process number or a trace id.
    context: [&'a str; 4],
    context_count: usize,
    /// Spring Boot's `---` was seen, after which the last bracket is the thread.
    is_spring: bool,
}

impl<'a> Head<'a> {
    /// Takes the items that `text` starts with, and gives the rest.
    fn read(&mut self, text: &'a str) -> &'a str {
        // Items are sure only up to the level and thread, unless a separator ends them all.
        let mut rest = skip_blanks(text);
        let (mut ahead, mut sure_rest) = (*self, rest);
        let mut is_sure = true;
        for _ in 0..ITEMS_MAX {
            let Some((item, is_bracketed, after)) = next_item(rest) else { break };
            rest = skip_blanks(after);
            let bare = item.strip_suffix(':').unwrap_or(item);
            if ahead.level.is_none() && LEVELS.iter().any(|level| level.eq_ignore_ascii_case(bare))
            {
                (ahead.level, is_sure) = (Some(bare), true);
            } else if is_bracketed
                && ahead.thread.is_none()
                && !item.is_empty()
                && ahead.logger.is_none()
            {
                ahead.thread = Some(item);
            } else if is_bracketed {
                let other = if ahead.is_spring { ahead.thread.replace(item) } else { Some(item) };
                is_sure = false;
                if !ahead.add_context(other.unwrap_or_default()) {
                    break;
                }
            } else if matches!(item, "-" | ":" | "|" | "--") {
                if ahead.level.is_some()
                    && (item != "|" || ahead.logger.is_some())
                    && !starts_with_logger(&ahead, rest)
                {
                    *self = ahead;
                    return rest;
                }
            } else if item == "---" {
                ahead.is_spring = true;
            } else if item.bytes().all(|byte| byte.is_ascii_digit()) && rest.starts_with("--- ") {
                is_sure = false;
                ahead.add_context(item);
            } else if ahead.logger.is_some() {
                break;
            } else if bare.len() < item.len() && ahead.level.is_some() && is_class_name(bare) {
                *self = Self { logger: Some(bare), ..ahead };
                return rest;
            } else {
                (ahead.logger, is_sure) = (Some(item), false);
            }
            if is_sure {
                (*self, sure_rest) = (ahead, rest);
            }
        }
        sure_rest
    }

    fn add_context(&mut self, item: &'a str) -> bool {
        let Some(slot) = self.context.get_mut(self.context_count) else { return false };
        *slot = item;
        self.context_count += usize::from(!item.is_empty());
        true
    }

    fn put(&self, row: &mut Row, context: &mut String) {
        for (field, value) in [(LEVEL, self.level), (THREAD, self.thread), (LOGGER, self.logger)] {
            value.into_iter().for_each(|value| row.field(field, value));
        }
        if self.context_count > 0 {
            context.clear();
            context.extend(self.context[..self.context_count].iter().flat_map(|item| [" ", item]));
            row.field(CONTEXT, &context[1..]);
        }
    }
}

/// Whether a separator only leads to the logger, as in `INFO - app.db - message`.
fn starts_with_logger(head: &Head, text: &str) -> bool {
    head.logger.is_none()
        && next_item(text)
            .is_some_and(|(item, _, after)| is_class_name(item) && after.starts_with(" - "))
}

fn is_class_name(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && (word.contains('.') || word.bytes().filter(u8::is_ascii_uppercase).count() > 1)
}

fn skip_blanks(text: &str) -> &str {
    &text[skip(text.as_bytes(), 0, |byte| matches!(byte, b' ' | b'\t'))..]
}

/// The next word or `[group]` of this line, whether it is a group, and what follows it.
fn next_item(text: &str) -> Option<(&str, bool, &str)> {
    let bytes = text.as_bytes();
    if *bytes.first()? == b'[' {
        let mut depth = 0;
        for at in memchr::memchr3_iter(b'[', b']', b'\n', bytes) {
            match bytes[at] {
                b'[' => depth += 1,
                b']' if depth == 1 => {
                    return Some((text[1..at].trim_ascii(), true, &text[at + 1..]));
                }
                b']' => depth -= 1,
                _ => break,
            }
        }
        return None;
    }
    let (word, after) = text.split_at(find_space(bytes, 0).unwrap_or(bytes.len()));
    (!word.is_empty()).then_some((word, false, after))
}
