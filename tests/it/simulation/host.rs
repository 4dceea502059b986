//! A simulated host: a log in memory, and the real spool, committer and reporter.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use logferry::commit::{Committer, OpenStore, Outcome, Protocol, RollPolicy, Situation, Target};
use logferry::encode::deflate_ahead;
use logferry::fleet::{Progress, Reporter};
use logferry::model::{
    Bucket, Compression, CursorChange, Encoding, Format, MINUTE, Micros, ParquetTimestamps, SECOND,
    Schema, Totals, lock,
};
use logferry::spool::{Duty, Entry, Layout, Portion, Spool};
use logferry::store::{Location, Store};

use super::store::{Crash, FaultyStore, Shared};

pub const SPAN: Micros = 10 * MINUTE;
pub const LATENESS: Micros = MINUTE;
const PLAIN_TEXT: Encoding = Encoding {
    format: Format::Text,
    compression: Compression::None,
    level: None,
    timestamps: ParquetTimestamps::Int64,
};

#[derive(Clone)]
pub struct Record {
    pub id: String,
    pub time: Micros,
    /// Enough of it makes a part reach its size.
    pub padding: usize,
}

impl Record {
    pub fn directory(&self) -> String {
        format!("span={}", self.time / SPAN)
    }
}

/// What a restart keeps.
pub struct Host {
    pub name: String,
    pub root: String,
    /// How far its clock is ahead of the store's.
    pub skew: Micros,
    pub duties: Vec<Duty>,
    pub log: Arc<Mutex<Vec<Record>>>,
    world: Shared,
    directory: tempfile::TempDir,
    process: Option<Process>,
}

/// What a crash loses.
pub struct Process {
    pub spool: Arc<Spool>,
    pub situation: Situation,
    pub read_through: Option<Micros>,
    committer: Committer,
    reporter: Reporter,
}

impl Host {
    pub fn new(name: &str, world: &Shared) -> Self {
        Self {
            name: name.to_owned(),
            root: "file:///first".to_owned(),
            skew: 0,
            duties: Vec::new(),
            log: Arc::default(),
            world: world.clone(),
            // Syncs to memory cost nothing.
            directory: tempfile::tempdir_in("/dev/shm").unwrap(),
            process: None,
        }
    }

    pub fn write(&self, time: Micros, padding: usize) {
        let mut log = lock(&self.log);
        let id = format!("{}-{}", self.name, log.len());
        log.push(Record { id, time, padding });
    }

    pub fn crash(&mut self) {
        self.process = None;
    }

    pub fn process(&mut self) -> &mut Process {
        if self.process.is_none() {
            self.process = Some(self.start());
        }
        self.process.as_mut().unwrap()
    }

    /// Spools up to `records_max` records, and says whether that was all.
    pub fn read(&mut self, records_max: usize) -> bool {
        let (log, world, now) = (self.log.clone(), self.world.clone(), self.now());
        let process = self.process();
        let is_all = spool_next(&process.spool, &log, &world, now, records_max);
        if is_all {
            (process.read_through, process.situation.caught_up_at) = (Some(now), Some(now));
        }
        is_all
    }

    /// `None` if it crashed.
    pub fn commit(&mut self) -> Option<Outcome> {
        let now = self.now();
        self.survive(|process| process.committer.step(process.situation, &|| now))
    }

    pub fn flush(&mut self) {
        let process = self.process();
        process.situation.flush_before = process.spool.next_sequence();
    }

    pub fn report(&mut self, retired: bool) -> bool {
        let now = self.now();
        let report = |process: &mut Process| {
            let progress = Progress { read_through: process.read_through, problem: None, retired };
            process.reporter.report(progress, now).is_ok()
        };
        self.survive(report) == Some(true)
    }

    fn now(&self) -> Micros {
        lock(&self.world).now + self.skew
    }

    fn survive<T>(&mut self, work: impl FnOnce(&mut Process) -> T) -> Option<T> {
        let process = self.process();
        match catch_unwind(AssertUnwindSafe(|| work(process))) {
            Ok(result) => return Some(result),
            Err(panic) if panic.is::<Crash>() => self.crash(),
            Err(panic) => resume_unwind(panic),
        }
        None
    }

    fn start(&self) -> Process {
        let mut random = lock(&self.world).random.fork();
        // The small quota brings in compression and commits under pressure.
        let quota = if random.bool() { 1 << 30 } else { 16 << 10 };
        let spool = Arc::new(Spool::open(self.directory.path(), quota).unwrap());
        let (reader, log, world, skew) =
            (spool.clone(), self.log.clone(), self.world.clone(), self.skew);
        let meanwhile = Arc::new(move || {
            let (reads, now) = {
                let mut world = lock(&world);
                (world.random.u8(..10) == 0, world.now + skew)
            };
            if reads {
                spool_next(&reader, &log, &world, now, 1);
            }
        });
        let world = self.world.clone();
        let open_store: OpenStore = Arc::new(move |root| {
            let store = FaultyStore {
                world: world.clone(),
                root: root.to_string(),
                meanwhile: meanwhile.clone(),
            };
            Ok(Arc::new(store) as Arc<dyn Store>)
        });
        let root = Location::parse(&self.root).unwrap();
        let reporter =
            Reporter::new(open_store(&root).unwrap(), spool.clone(), &self.name, "logs", LATENESS);
        let target = Target {
            root,
            rejects: None,
            encoding: Some(PLAIN_TEXT),
            host: self.name.clone(),
            duties: self.duties.clone(),
        };
        let policy = RollPolicy {
            size: 1 << random.u8(6..20),
            age: random.i64(SECOND..2 * SPAN),
            idle: SPAN,
            lateness: LATENESS,
        };
        let committer = Committer::new(
            Protocol::new(spool.clone(), open_store, target),
            policy,
            random.u64(..),
        );
        Process { spool, situation: Situation::default(), read_through: None, committer, reporter }
    }
}

/// Goes on from the spool's own cursor, as the tailer does after a restart.
fn spool_next(
    spool: &Spool,
    log: &Mutex<Vec<Record>>,
    world: &Shared,
    now: Micros,
    records_max: usize,
) -> bool {
    let cursor = spool
        .cursors()
        .unwrap()
        .pop()
        .map_or(0, |(_, bytes)| usize::from_le_bytes(bytes.try_into().unwrap()));
    let log = lock(log);
    // Another layout ends a part, as a change of columns does.
    let format = if lock(world).random.u8(..8) == 0 { Format::Jsonl } else { Format::Text };
    let layout = Arc::new(Layout::new(format, Schema::default()));
    let entry = |(record, next): (&Record, usize)| {
        let line = format!("{} {}\n", record.id, "x".repeat(record.padding)).into_bytes();
        let (full_bytes, mut bytes) = (line.len() as u32, Vec::new());
        let gzip = Encoding { compression: Compression::Gzip, ..PLAIN_TEXT };
        let is_deflated = next.is_multiple_of(4) && deflate_ahead(&gzip, &line, &mut bytes);
        let bytes = if is_deflated { bytes } else { line };
        let span_end = Some((record.time / SPAN + 1) * SPAN);
        let bucket = Arc::new(Bucket { directory: record.directory(), rejects: false, span_end });
        Entry {
            cursors: vec![CursorChange { key: 1, value: Some(next.to_le_bytes().to_vec()) }],
            last_time: None,
            totals: Totals { read: 1, ..Totals::default() },
            portions: vec![Portion {
                bucket,
                layout: layout.clone(),
                bytes: 0..bytes.len(),
                full_bytes,
                is_deflated,
                records: 1,
                oldest_event: record.time,
            }],
            bytes,
        }
    };
    let entries: Vec<Entry> =
        log[cursor..].iter().zip(cursor + 1..).take(records_max).map(entry).collect();
    if !entries.is_empty() {
        spool.append(&entries, now).unwrap();
    }
    cursor + entries.len() == log.len()
}
