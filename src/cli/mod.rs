//! The commands. Results go to standard output, diagnostics to standard error.

mod audit;
mod check;
mod control;
mod fleet;
mod grid;
mod options;
mod preview;
mod rescue;
mod run;
mod summary;
mod table;

use std::io::Write;
use std::path::PathBuf;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};

use crate::model::{Context, Error, Response, Result, printable};
use crate::observe::{self, Request};
use crate::pipeline;

/// Ships local logs to HDFS, Hive and object stores, each record exactly once
#[derive(Parser)]
#[command(name = "logferry", version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more; give it twice for still more
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

const EXIT_CODES: &str =
    "Exit codes: 0 done, 1 failed, 2 usage, 3 done with rejects, 78 bad config.";

#[derive(Subcommand)]
enum Command {
    /// Ship files with no config; run again, it ships only what is new
    Ship(Box<run::Ship>),
    /// Run the pipelines of a config
    Run(run::Run),
    /// Show the first rows, their types and paths, and the rejects; write nothing
    Preview(Box<preview::Preview>),
    /// Validate a config
    Check(check::Check),
    /// Show lag, spool, last commit and problems, whether running or stopped
    Status(control::Status),
    /// Commit all that was written so far, and wait for it
    Flush(control::Control),
    /// Stop reading; what is spooled is still committed
    Pause(control::Control),
    /// Read again after a pause
    Resume(control::Control),
    /// Read to the end, commit all, and retire this host from the fleet
    Drain(run::Drain),
    /// Hold the ledger of committed parts against the destination
    Audit(Box<audit::Audit>),
    /// Check or rescue the spool of a stopped service
    #[command(subcommand)]
    Spool(rescue::Rescue),
    /// Print or create the Hive table for a pipeline
    #[command(subcommand)]
    Table(table::TableCommand),
    /// Block until every host has committed up to a time
    Wait(Box<fleet::Wait>),
    /// List each host's progress, or retire a dead one
    Hosts(Box<fleet::Hosts>),
    /// Write the man pages into a directory
    #[command(hide = true)]
    Manual { directory: PathBuf },
    /// Print a shell's completions
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Rejects = 3,
    BadConfig = 78,
}

impl Exit {
    /// Runs no destructors of C libraries: Kerberos aborts if a thread is still inside it then.
    fn now(self) -> ! {
        let _ = std::io::stdout().flush();
        // SAFETY: all that must last has been synced, and `_exit` has no other requirement.
        unsafe { libc::_exit(self as i32) }
    }

    fn done_if(success: bool) -> Self {
        if success { Self::Done } else { Self::Failed }
    }
}

pub fn main() -> ! {
    let cli = Cli::parse();
    pipeline::prepare_process();
    observe::init_log(cli.verbose);
    let exit = dispatch(cli.command).unwrap_or_else(|error| {
        complain(&error);
        if error.response == Response::FixConfig { Exit::BadConfig } else { Exit::Failed }
    });
    exit.now()
}

fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Ship(ship) => ship.run(),
        Command::Run(run) => run.run(),
        Command::Preview(preview) => preview.run(),
        Command::Check(check) => check.run(),
        Command::Status(status) => status.run(),
        Command::Flush(control) => control.send(Request::Flush, "Flushed"),
        Command::Pause(control) => control.send(Request::Pause, "Paused"),
        Command::Resume(control) => control.send(Request::Resume, "Resumed"),
        Command::Drain(drain) => drain.run(),
        Command::Audit(audit) => audit.run(),
        Command::Spool(rescue) => rescue.run(),
        Command::Table(table) => table.run(),
        Command::Wait(wait) => wait.run(),
        Command::Hosts(hosts) => hosts.run(),
        Command::Manual { directory } => {
            let written = std::fs::create_dir_all(&directory)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory));
            written
                .context(|| format!("cannot write to {}", directory.display()))
                .map(|()| Exit::Done)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "logferry", &mut script);
            let _ = std::io::stdout().write_all(&script);
            Ok(Exit::Done)
        }
    }
}

/// Exits with a usage error, for what clap cannot express.
fn misuse(command: &str, message: &str) -> ! {
    let mut cli = Cli::command();
    cli.build();
    let command = cli.find_subcommand(command).cloned();
    command.unwrap_or(cli).error(clap::error::ErrorKind::MissingRequiredArgument, message).exit()
}

/// Prints a line of a result. It may hold log text, and nobody may be reading any more.
fn say(line: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", printable(line.as_ref()));
}

fn complain(error: &Error) {
    let mut stderr = std::io::stderr();
    let _ = writeln!(stderr, "error: {}", printable(&error.message));
    if let Some(hint) = &error.hint {
        let _ = writeln!(stderr, "  hint: {}", printable(hint));
    }
}

/// Once a command is under way, a failure is no longer one of its config, whoever must fix it.
fn at_run_time(error: Error) -> Error {
    Error { response: Response::Retry, ..error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
