//! Drives the real binary in a scratch directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(120);

/// A directory that is the commands' working directory, and holds their state in `state`.
pub struct Scratch(tempfile::TempDir);

pub struct Running {
    child: Child,
    output: PathBuf,
}

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn append(&self, relative: &str, text: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    /// Writes `c.toml`.
    pub fn configure(&self, text: &str) {
        fs::write(self.path("c.toml"), format!("state_dir = 'state'\n{text}")).unwrap();
    }

    /// The arguments are split at spaces, except inside single quotes.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_logferry"));
        for (index, piece) in arguments.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(piece)
            } else {
                command.args(piece.split_whitespace())
            };
        }
        command
            .current_dir(self.0.path())
            .env_clear()
            .env("TZ", "UTC")
            .env("STATE_DIRECTORY", self.path("state"));
        command.stdin(Stdio::null());
        command
    }

    /// Runs to the end, checks the exit code, and returns standard output and error.
    pub fn run(&self, arguments: &str, code: i32) -> String {
        self.spawn(&mut self.command(arguments)).wait(code)
    }

    /// Like `run`, and the output must hold each of `expected`.
    pub fn expect(&self, arguments: &str, code: i32, expected: &[&str]) {
        let output = self.run(arguments, code);
        for text in expected {
            assert!(output.contains(text), "`{arguments}` did not say `{text}`:\n{output}");
        }
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        let (file, output) =
            tempfile::NamedTempFile::new_in(self.0.path()).unwrap().keep().unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        Running { child, output }
    }

    /// Starts `run -c c.toml`, and waits until it answers.
    pub fn service(&self) -> Running {
        let running = self.spawn(&mut self.command("run -c c.toml"));
        wait_for("the service to start", || running.output().contains("is running"));
        running
    }

    /// Every file under `root` that a reader would see, by its path from there.
    pub fn parts(&self, root: &str) -> Vec<String> {
        fn walk(directory: &Path, prefix: &str, found: &mut Vec<String>) {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                let name = entry.file_name().into_string().unwrap();
                match entry.path() {
                    _ if name.starts_with(['_', '.']) => {}
                    path if path.is_dir() => walk(&path, &format!("{prefix}{name}/"), found),
                    _ => found.push(format!("{prefix}{name}")),
                }
            }
        }
        let mut found = Vec::new();
        walk(&self.path(root), "", &mut found);
        found.sort();
        found
    }

    /// The sorted lines of the gzipped parts in each directory under `root`.
    pub fn buckets(&self, root: &str) -> BTreeMap<String, Vec<String>> {
        let mut buckets: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for part in self.parts(root) {
            let mut text = String::new();
            flate2::read::GzDecoder::new(File::open(self.path(root).join(&part)).unwrap())
                .read_to_string(&mut text)
                .unwrap();
            let lines =
                buckets.entry(part.rsplit_once('/').unwrap_or_default().0.to_owned()).or_default();
            lines.extend(text.lines().map(str::to_owned));
            lines.sort();
        }
        buckets
    }

    pub fn lines(&self, root: &str) -> Vec<String> {
        sorted(&self.buckets(root).into_values().flatten().collect::<Vec<_>>().join("\n"))
    }
}

impl Running {
    pub fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn input(&mut self) -> std::process::ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn wait(mut self, code: i32) -> String {
        wait_for("logferry to exit", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.output());
        self.output()
    }

    pub fn stop(self) -> String {
        self.signal(Signal::TERM);
        self.wait(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn sorted(text: &str) -> Vec<String> {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Numbered lines, timed in the hour from 22:00 on 1 March 2026.
pub fn numbered(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("2026-03-01T22:{:02}:00Z line {number}\n", number % 60)).collect()
}
