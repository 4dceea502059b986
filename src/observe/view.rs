//! The `status` command: once or live, as text or as JSON.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use serde::Serialize;

use super::Status;
use super::findings::{Finding, findings};
use super::report::Report;
use crate::model::{Context, Result};

const JSON_VERSION: u32 = 1;
const REFRESH: Duration = Duration::from_secs(2);
/// Rates span this many refreshes, because the accounts of a trickle move only every ten seconds.
const RATE_REFRESHES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct StatusView {
    /// Print JSON; with --watch, one object a line
    #[arg(long)]
    pub json: bool,
    /// Refresh every two seconds, with rates, until interrupted
    #[arg(long, short)]
    pub watch: bool,
    /// For monitoring: print only the problems, and exit 1 if there are any
    #[arg(long, conflicts_with = "watch")]
    pub check: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    version: u32,
    healthy: bool,
    findings: &'a [Finding],
    #[serde(flatten)]
    status: &'a Status,
}

/// True when the host is healthy. A watch returns only once its output is closed.
pub fn show_status(view: &StatusView, fetch: &dyn Fn() -> Result<Status>) -> Result<bool> {
    let mut recent = VecDeque::new();
    let mut healthy = false;
    loop {
        let screen = Screen::of_stdout();
        let text = match fetch() {
            Ok(status) => {
                let findings = findings(&status);
                healthy = findings.is_empty();
                let text = view.render(&status, &findings, recent.front(), screen);
                recent.push_back(status);
                text
            }
            // A live view outlasts a restart of the service.
            Err(error) if !recent.is_empty() => {
                log::warn!("{error}");
                String::new()
            }
            Err(error) => return Err(error),
        };
        if !print(&text)? || !view.watch {
            return Ok(healthy);
        }
        if recent.len() > RATE_REFRESHES {
            recent.pop_front();
        }
        std::thread::sleep(REFRESH);
    }
}

/// False when the reader has gone.
fn print(text: &str) -> Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true).context(|| "writing to standard output"),
    }
}

impl StatusView {
    fn render(
        &self,
        status: &Status,
        findings: &[Finding],
        earlier: Option<&Status>,
        screen: Option<Screen>,
    ) -> String {
        let healthy = findings.is_empty();
        if self.json {
            let json = serde_json::json!(Json { version: JSON_VERSION, healthy, findings, status });
            return if self.watch { format!("{json}\n") } else { format!("{json:#}\n") };
        }
        // In a pipe each message stays on one line, for grep.
        let width = screen.map_or(usize::MAX, |screen| screen.columns);
        let Report { mut lines, .. } = if self.check {
            Report::brief(status, findings, width)
        } else {
            Report::full(status, findings, earlier, width)
        };
        if screen.is_some() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) {
            lines[0] = format!("\x1b[1;{}m{}\x1b[0m", if healthy { 32 } else { 31 }, lines[0]);
        }
        match (self.watch, screen) {
            (true, Some(screen)) => screen.repaint(lines),
            (true, None) => lines.join("\n") + "\n\n",
            (false, _) => lines.join("\n") + "\n",
        }
    }
}

#[derive(Clone, Copy)]
struct Screen {
    columns: usize,
    rows: usize,
}

impl Screen {
    fn of_stdout() -> Option<Self> {
        let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
        // A serial console reports no size.
        let or = |count: u16, usual| if count == 0 { usual } else { usize::from(count) };
        Some(Self { columns: or(size.ws_col, 80), rows: or(size.ws_row, 24) })
    }

    /// Draws over the last frame. It changes no terminal mode, so Ctrl-C has nothing to restore.
    fn repaint(self, mut lines: Vec<String>) -> String {
        if lines.len() >= self.rows {
            let hidden = lines.split_off(self.rows.saturating_sub(2)).len();
            lines.push(format!("... and {hidden} more lines, which `logferry status` shows"));
        }
        format!("\x1b[H\x1b[K{}\n\x1b[J", lines.join("\n\x1b[K"))
    }
}
