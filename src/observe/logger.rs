//! Our own log: one line an event, on standard error.

use std::io::{self, IsTerminal, Write};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::model::{now, printable, timestamp_of};

/// Verbosity 0 shows our own notices; 1 adds our details and other crates' warnings; 2 adds more of both.
pub fn init_log(verbosity: u8) {
    // Other crates never get to `Debug`, where they print requests, credentials included.
    let (ours, others) = match verbosity {
        0 => (LevelFilter::Info, LevelFilter::Off),
        1 => (LevelFilter::Debug, LevelFilter::Warn),
        _ => (LevelFilter::Trace, LevelFilter::Info),
    };
    let logger = Logger { ours, others, sink: Sink::of_stderr() };
    if log::set_logger(Box::leak(Box::new(logger))).is_ok() {
        log::set_max_level(ours);
    }
}

struct Logger {
    ours: LevelFilter,
    others: LevelFilter,
    sink: Sink,
}

#[derive(Clone, Copy)]
enum Sink {
    Journal,
    Terminal,
    File,
}

impl Sink {
    fn of_stderr() -> Self {
        // Children inherit JOURNAL_STREAM, so it counts only while it names our own stderr.
        let stream = rustix::fs::fstat(io::stderr()).map(|s| format!("{}:{}", s.st_dev, s.st_ino));
        if stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream)) {
            Self::Journal
        } else if io::stderr().is_terminal() {
            Self::Terminal
        } else {
            Self::File
        }
    }

    fn line(self, level: Level, message: &str) -> String {
        let (priority, label) = match level {
            Level::Error => (3, "error: "),
            Level::Warn => (4, "warning: "),
            Level::Info => (6, ""),
            Level::Debug | Level::Trace => (7, "debug: "),
        };
        let message = printable(message);
        match self {
            Self::Journal => format!("<{priority}>{message}\n"),
            // Erases the line first: a progress bar may be on it.
            Self::Terminal => format!("\r\x1b[K{label}{message}\n"),
            Self::File => format!("{:.3} {label}{message}\n", timestamp_of(now())),
        }
    }
}

fn is_ours(target: &str) -> bool {
    target.split("::").next() == Some(env!("CARGO_CRATE_NAME"))
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= if is_ours(metadata.target()) { self.ours } else { self.others }
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let message = match record.target() {
            target if is_ours(target) => record.args().to_string(),
            target => format!("{target}: {}", record.args()),
        };
        // A closed or full log must not stop the shipping.
        let _ = io::stderr().write_all(self.sink.line(record.level(), &message).as_bytes());
    }

    fn flush(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_forge_a_journal_entry() {
        assert_eq!(Sink::Journal.line(Level::Warn, "a\n<0>b"), "<4>a\\n<0>b\n");
    }
}
