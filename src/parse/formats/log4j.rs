//! `log4j`: a timestamp, a level, a `[thread]` and a logger in the usual orders, then the message
//! with its stack trace. What is not recognised stays in the message.

use super::raw::put_stamp;
use super::{Dialect, Field, Format, Plan, Reader, Row};
use crate::parse::scan::{find_by, skip, skip_colours};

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

/// What an item shows about the items so far.
enum Verdict {
    /// They belong to the layout.
    Sure,
    /// They may be the first words of the message.
    Unsure,
    /// The message starts after this one.
    Complete,
    /// The message started before it.
    Overrun,
}

impl<'a> Head<'a> {
    /// Takes the items that `text` starts with, and gives the rest.
    fn read(&mut self, text: &'a str) -> &'a str {
        let mut rest = skip_blanks(text);
        let (mut ahead, mut sure_rest) = (*self, rest);
        for _ in 0..ITEMS_MAX {
            let Some((item, is_group, after)) = next_item(rest) else { break };
            rest = skip_blanks(after);
            let verdict = if ahead.take_level(item, is_group) {
                Verdict::Sure
            } else if is_group {
                ahead.take_group(item)
            } else {
                ahead.take_word(item, rest)
            };
            match verdict {
                Verdict::Sure => (*self, sure_rest) = (ahead, rest),
                Verdict::Unsure => {}
                Verdict::Complete => {
                    *self = ahead;
                    return rest;
                }
                Verdict::Overrun => break,
            }
        }
        sure_rest
    }

    fn take_level(&mut self, item: &'a str, is_group: bool) -> bool {
        let word = item.strip_suffix(':').unwrap_or(item);
        // After another word, `error` in lower case is prose.
        let any_case = is_group || self.logger.is_none();
        let is_level =
            |level: &&str| *level == word || any_case && level.eq_ignore_ascii_case(word);
        let is_taken = self.level.is_none() && LEVELS.iter().any(is_level);
        if is_taken {
            self.level = Some(word);
        }
        is_taken
    }

    fn take_group(&mut self, item: &'a str) -> Verdict {
        if self.thread.is_none() && self.logger.is_none() && !item.is_empty() {
            self.thread = Some(item);
            return Verdict::Sure;
        }
        let other = if self.is_spring { self.thread.replace(item) } else { Some(item) };
        self.take_context(other.unwrap_or_default())
    }

    fn take_word(&mut self, word: &'a str, rest: &str) -> Verdict {
        let is_labelled =
            || self.level.is_some() && word.strip_suffix(':').is_some_and(is_class_name);
        match word {
            "-" | ":" | "|" | "--" => {
                let leads_to_logger =
                    self.logger.is_none() && (word == "|" || starts_with_logger(rest));
                if self.level.is_none() || leads_to_logger {
                    Verdict::Unsure
                } else {
                    Verdict::Complete
                }
            }
            "---" => {
                self.is_spring = true;
                Verdict::Unsure
            }
            _ if rest.starts_with("--- ") => self.take_context(word),
            _ if self.logger.is_some() => Verdict::Overrun,
            _ if is_labelled() => {
                self.logger = word.strip_suffix(':');
                Verdict::Complete
            }
            _ => {
                self.logger = Some(word);
                Verdict::Unsure
            }
        }
    }

    fn take_context(&mut self, item: &'a str) -> Verdict {
        let Some(slot) = self.context.get_mut(self.context_count) else { return Verdict::Overrun };
        *slot = item;
        self.context_count += usize::from(!item.is_empty());
        Verdict::Unsure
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

/// As after the first dash of `INFO - app.db - message`.
fn starts_with_logger(text: &str) -> bool {
    next_item(text).is_some_and(|(item, _, after)| is_class_name(item) && after.starts_with(" - "))
}

fn is_class_name(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
        && (word.contains('.') || word.bytes().filter(u8::is_ascii_uppercase).count() > 1)
}

/// Colour codes count as blanks: containers often log what was meant for a terminal.
fn skip_blanks(text: &str) -> &str {
    let mut at = 0;
    loop {
        let end = skip(text.as_bytes(), at, |byte| matches!(byte, b' ' | b'\t'));
        at = skip_colours(text.as_bytes(), end);
        if at == end {
            return &text[at..];
        }
    }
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
    let (word, after) =
        text.split_at(find_by(bytes, 0, |byte| byte <= b' ').unwrap_or(bytes.len()));
    (!word.is_empty()).then_some((word, false, after))
}
