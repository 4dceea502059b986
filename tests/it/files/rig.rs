//! A tailer in a scratch directory, with the steps that it has handed out.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;
use logferry::model::{self, Block, Ending, Error, Framer, Micros, Result, SECOND};
use logferry::tail::{Step, TailOptions, Tailer};
use tempfile::TempDir;

/// Lines. In a file that starts with `E`, an indented line continues the record before it.
pub struct Lines;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Traces,
    Utf16,
}

impl Framer for Lines {
    type Dialect = Kind;

    fn sniff(&self, head: &[u8], _: Ending) -> Result<Option<Kind>> {
        Ok(Some(match head {
            [b'?', ..] => return Err(Error::config("no timestamp")),
            [b'E', ..] => Kind::Traces,
            [0xff, 0xfe, ..] => Kind::Utf16,
            _ => Kind::Plain,
        }))
    }

    fn whole_records(&self, kind: &Kind, bytes: &[u8], ending: Ending) -> usize {
        let mut ends = memchr::memrchr_iter(b'\n', bytes).map(|at| at + 1);
        let end = match (kind, ending) {
            (_, Ending::Finished) => Some(bytes.len()),
            (Kind::Utf16, _) => ends.find(|&end| bytes.get(end) == Some(&0)).map(|end| end + 1),
            (Kind::Traces, Ending::Open) => {
                ends.find(|&end| bytes.get(end).is_some_and(|&b| b != b' '))
            }
            _ => ends.next(),
        };
        end.unwrap_or(0)
    }

    fn first_line_end(&self, kind: &Kind, bytes: &[u8]) -> Option<usize> {
        let end: &[u8] = if *kind == Kind::Utf16 { b"\n\0" } else { b"\n" };
        memchr::memmem::find(bytes, end).map(|at| at + end.len())
    }
}

pub struct Rig {
    directory: TempDir,
    pub options: TailOptions,
    pub tailer: Tailer<Lines>,
    pub steps: Vec<Step<Kind>>,
    /// How far our clock is ahead of the one that dates the files.
    pub ahead: Micros,
}

impl Rig {
    pub fn new(files: &[&str]) -> Self {
        let options = TailOptions { descriptors_max: 64, ..TailOptions::default() };
        let tailer = Tailer::new(options.clone(), Arc::new(Lines), Vec::new()).unwrap();
        let mut rig = Self {
            directory: TempDir::new().unwrap(),
            options,
            tailer,
            steps: Vec::new(),
            ahead: 0,
        };
        rig.restart_with(files);
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn now(&self) -> Micros {
        model::now() + self.ahead
    }

    pub fn saved(&self) -> BTreeMap<u64, Vec<u8>> {
        let mut saved = BTreeMap::new();
        for change in self.steps.iter().flat_map(|step| &step.cursors) {
            match &change.value {
                Some(value) => saved.insert(change.key, value.clone()),
                None => saved.remove(&change.key),
            };
        }
        saved
    }

    pub fn restart(&mut self) {
        let saved = self.saved().into_iter().collect();
        self.tailer = Tailer::new(self.options.clone(), Arc::new(Lines), saved).unwrap();
    }

    pub fn restart_with(&mut self, files: &[&str]) {
        self.options.files =
            files.iter().map(|name| self.path(name).display().to_string()).collect();
        self.restart();
    }

    pub fn scan(&mut self) {
        self.tailer.scan_all(self.now());
    }

    /// Takes up to `count` steps, and gives their blocks as text.
    pub fn step(&mut self, count: usize) -> String {
        let (first, now) = (self.steps.len(), self.now());
        let steps = std::iter::from_fn(|| self.tailer.next(now, &mut Vec::new()));
        self.steps.extend(steps.take(count));
        let blocks = self.steps[first..].iter().flat_map(|step| &step.block);
        blocks.map(|block| String::from_utf8_lossy(&block.bytes)).collect()
    }

    /// A full scan and its round.
    pub fn read(&mut self) -> String {
        self.scan();
        self.step(usize::MAX)
    }

    pub fn read_after(&mut self, seconds: i64) -> String {
        self.ahead += seconds * SECOND;
        self.read()
    }

    /// Rounds until all that waits for a rotation to go quiet is read.
    pub fn settle(&mut self) -> String {
        (0..3).map(|_| self.read_after(6)).collect()
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block<Kind>> {
        self.steps.iter().flat_map(|step| &step.block)
    }

    pub fn shipped(&self) -> Vec<u8> {
        self.blocks().map(|block| &block.bytes[..]).collect::<Vec<_>>().concat()
    }

    pub fn lost_bytes(&self) -> u64 {
        self.steps.iter().map(|step| step.lost_bytes).sum()
    }

    /// Each as `name: problem`.
    pub fn problems(&self) -> Vec<String> {
        let files = self.tailer.files().into_iter();
        files
            .filter_map(|it| Some(format!("{}: {}", it.path.rsplit('/').next()?, it.problem?)))
            .collect()
    }

    pub fn open_descriptors(&self) -> usize {
        let targets = fs::read_dir("/proc/self/fd")
            .unwrap()
            .flatten()
            .flat_map(|fd| fs::read_link(fd.path()));
        targets.filter(|target| target.starts_with(self.directory.path())).count()
    }

    pub fn writer(&self, name: &str) -> File {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        File::options().create(true).append(true).open(self.path(name)).unwrap()
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.writer(name).write_all(bytes.as_ref()).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn truncate(&self, name: &str) {
        self.writer(name).set_len(0).unwrap();
    }

    pub fn modified(&self, name: &str) -> SystemTime {
        fs::metadata(self.path(name)).unwrap().modified().unwrap()
    }

    /// Dates the last write, since the clock of files can stand still for milliseconds.
    pub fn backdate(&self, name: &str, seconds: u64) {
        self.writer(name).set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
    }

    /// As gzip does it: the archive gets the file's time, and the file goes.
    pub fn compress(&self, name: &str) {
        let modified = self.modified(name);
        let archive = format!("{name}.gz");
        self.append(&archive, gzip(fs::read(self.path(name)).unwrap()));
        self.writer(&archive).set_modified(modified).unwrap();
        self.remove(name);
    }
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Distinct lines of 50 bytes.
pub fn lines(numbers: Range<u64>) -> String {
    numbers
        .map(|n| format!("line {n:08} {:035x}\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)))
        .collect()
}

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}
