//! Reads blocks, has the pool refine them, and spools the results in file order.
//!
//! Work goes in rounds: a scan, then all that the files held. Between rounds the log files
//! themselves are the buffer, so a trickle makes few, full blocks and few transactions.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use smol::channel::{Receiver, TryRecvError};
use smol::future::FutureExt;

use super::Plan;
use super::memory::release_memory;
use super::shared::{Live, Shared, until};
use crate::commit::{Turn, Turns};
use crate::model::{Block, CursorChange, CursorKey, Error, Micros, Result, Totals, lock, now};
use crate::observe::{Stage, State};
use crate::parse::{Dialect, Parser, Previous};
use crate::spool::{Entry, Spool};
use crate::tail::{Change, Step, Tailer};

/// The source bytes of one transaction. One group is being refined while the last is written.
const GROUP_BYTES: usize = 6 << 20;
const GROUP_STEPS_MAX: usize = 1024;
/// One pipeline at a time reads a backlog: it keeps the whole pool busy anyway.
static BACKLOGS: Turns = Turns::new(1);
const BACKLOG_BYTES: u64 = 256 << 10;
const GROUPS_PER_TURN: u32 = 8;

const PACE_MIN: Duration = Duration::from_secs(1);
const PACE_MAX: Duration = Duration::from_secs(10);
const PACE_AFTER_RENAME: Duration = Duration::from_millis(100);
/// The rate of LMDB's own page writes that pacing keeps under: about 7 GB a day.
const OVERHEAD_BYTES_PER_SECOND: u64 = 80_000;
const STREAM_POLL: Duration = Duration::from_millis(100);
/// A command that ends sooner than this leaves every bucket to its final flush.
const BRIEF_RUN: Duration = Duration::from_secs(60);

pub(super) type Stream = Receiver<Result<Block<Dialect>>>;
type Refining = Result<(Entry, Option<String>), Block<Dialect>>;

/// A step whose block is with the pool.
struct Pending {
    result: Option<mpsc::Receiver<std::thread::Result<Refining>>>,
    cursors: Vec<CursorChange>,
    totals: Totals,
}

#[derive(Default)]
struct Round {
    bytes: u64,
    /// The most buckets that one entry had.
    buckets: u64,
    exhausted: bool,
}

pub(super) struct Intake<'a> {
    shared: &'a Shared,
    plan: &'a Arc<Plan>,
    spool: &'a Spool,
    stream: Option<&'a Stream>,
    started: Instant,
    scanned: Cell<Instant>,
}

impl<'a> Intake<'a> {
    pub fn new(
        shared: &'a Shared,
        plan: &'a Arc<Plan>,
        spool: &'a Spool,
        stream: Option<&'a Stream>,
    ) -> Self {
        Self {
            shared,
            plan,
            spool,
            stream,
            started: Instant::now(),
            scanned: Cell::new(Instant::now()),
        }
    }

    pub fn run(&self) -> Result<()> {
        let (mut last_round, mut pace) = (Instant::now(), Duration::ZERO);
        let mut urge = Some(Change::Renamed);
        let (mut untrimmed_bytes, mut last_seen) = (0, now());
        loop {
            let (may_read, requests) = {
                let live = self.shared.live();
                if live.halt {
                    return Ok(());
                }
                (live.may_read(), live.reads)
            };
            let is_full = self.spool.is_full();
            self.show_state(is_full);
            // After the clock is set back, the next scan would be as far off as the step.
            let was_set_back = std::mem::replace(&mut last_seen, now()) > last_seen;
            let scan_in = if was_set_back {
                Duration::ZERO
            } else {
                until(self.tailer(|tailer| tailer.next_scan_at()))
            };
            urge = urge.or(was_set_back.then_some(Change::Written));
            if !may_read || is_full {
                // Scanning opens rotated files before they are deleted.
                if scan_in.is_zero() || urge == Some(Change::Renamed) {
                    self.tailer(|tailer| tailer.scan(now()));
                }
                drop(
                    self.shared.wait(PACE_MIN, |live| {
                        live.halt || live.may_read() && !self.spool.is_full()
                    }),
                );
                urge = self.next_urge(Some(Change::Written), Duration::ZERO);
                continue;
            }
            let streaming = self.stream.filter(|_| self.shared.live().stream_open);
            let due_in = match urge {
                _ if requests.is_open() => Duration::ZERO,
                _ if streaming.is_some_and(|stream| !stream.is_empty() || stream.is_closed()) => {
                    Duration::ZERO
                }
                Some(Change::Renamed) => {
                    pace.min(PACE_AFTER_RENAME).saturating_sub(last_round.elapsed())
                }
                Some(Change::Written) => pace.saturating_sub(last_round.elapsed()),
                None => scan_in,
            };
            if !due_in.is_zero() {
                if urge.is_none() && untrimmed_bytes > 0 && last_round.elapsed() >= PACE_MAX {
                    untrimmed_bytes = 0;
                    release_memory();
                }
                let wait = if streaming.is_some() {
                    STREAM_POLL
                } else if untrimmed_bytes > 0 {
                    PACE_MAX
                } else {
                    due_in
                };
                urge = self.next_urge(urge, due_in.min(wait));
                continue;
            }
            last_round = Instant::now();
            let round = self.round(requests.is_open().then_some(requests.made))?;
            untrimmed_bytes += round.bytes;
            (pace, urge) = if round.exhausted {
                (round.pace(), None)
            } else {
                (Duration::ZERO, Some(Change::Written))
            };
        }
    }

    /// Waits up to `timeout` for an event, and returns the more pressing of it and `urge`.
    fn next_urge(&self, urge: Option<Change>, timeout: Duration) -> Option<Change> {
        let events = &self.shared.events.1;
        let timer = async {
            smol::Timer::after(timeout).await;
            None
        };
        let first = smol::block_on(async { events.recv().await.ok() }.or(timer));
        let all =
            urge.into_iter().chain(first).chain(std::iter::from_fn(|| events.try_recv().ok()));
        all.max_by_key(|change| *change == Change::Renamed)
    }

    fn show_state(&self, is_full: bool) {
        let state = if is_full { State::SpoolFull } else { State::Running };
        if self.shared.live().state != state {
            self.shared.update(|live| live.state = state);
        }
    }

    fn round(&self, request: Option<u64>) -> Result<Round> {
        let catch_up = self.shared.update(|live| {
            live.intake_busy = true;
            live.catch_up
        });
        let unread_bytes = self.tailer(|tailer| {
            if catch_up {
                tailer.set_catch_up();
            }
            if request.is_some() {
                tailer.scan_all(now())
            } else {
                tailer.scan(now())
            }
            tailer.unread_bytes()
        });
        self.shared.live().unread_bytes = unread_bytes;

        self.scanned.set(Instant::now());
        let mut round = Round::default();
        while !round.exhausted && self.has_room() {
            let turn =
                (unread_bytes > BACKLOG_BYTES || self.stream.is_some()).then(|| BACKLOGS.take());
            self.read_groups(&mut round, turn.as_ref())?;
        }
        match self.plan.router.overflow(now()) {
            Some(error) if round.bytes > 0 => self.shared.fail(Stage::Bucket, error, now()),
            Some(_) => {}
            None => self.shared.recover(Stage::Bucket),
        }

        let (holds_records, read_through) =
            self.tailer(|tailer| (tailer.holds_records(), tailer.read_through()));
        let stream_open =
            self.stream.is_some_and(|stream| !stream.is_closed() || !stream.is_empty());
        self.shared.update(|live| {
            live.intake_busy = false;
            // After a halt, some of what was read may not have been spooled.
            if round.exhausted && !live.halt {
                (live.holds_records, live.stream_open) = (holds_records, stream_open);
                if let Some(at) =
                    read_through.filter(|at| live.read_through.is_none_or(|known| known.0 != *at))
                {
                    let age = u64::try_from(now() - at).ok().map(Duration::from_micros);
                    live.read_through = age
                        .and_then(|age| Some((at, Instant::now().checked_sub(age)?)))
                        .or(live.read_through);
                }
                live.reads.served = request.unwrap_or(live.reads.served);
                let rolls_by_time = self.shared.mode.follows || self.started.elapsed() > BRIEF_RUN;
                live.situation.caught_up_at = rolls_by_time.then(now);
            }
        });
        Ok(round)
    }

    /// A long round must not blind us to new lines in other files, or to a rotation.
    fn scan_in_passing(&self) {
        if self.shared.mode.follows && self.scanned.get().elapsed() >= PACE_MIN {
            self.tailer(|tailer| tailer.scan(now()));
            self.scanned.set(Instant::now());
            // This round may be past its last read.
            let _ = self.shared.events.0.try_send(Change::Written);
        }
    }

    fn has_room(&self) -> bool {
        self.shared.live().may_read() && !self.spool.is_full()
    }

    /// Reads until the round is over, there is no room, or another pipeline should have its turn.
    fn read_groups(&self, round: &mut Round, turn: Option<&Turn>) -> Result<()> {
        let mut refined = Vec::new();
        for group in 1.. {
            let yields = group > GROUPS_PER_TURN && turn.is_some_and(Turn::is_wanted);
            if round.exhausted || yields || !self.has_room() {
                break;
            }
            self.scan_in_passing();
            let pending = self.dispatch(round);
            self.store(&refined);
            refined.clear();
            refined = self.collect(pending.0);
            round.buckets = refined
                .iter()
                .map(|entry| entry.portions.len() as u64)
                .fold(round.buckets, u64::max);
            if let Some(error) = pending.1 {
                self.store(&refined);
                return Err(error);
            }
            turn.iter().for_each(|turn| turn.made_progress());
        }
        self.store(&refined);
        Ok(())
    }

    /// Hands a group's blocks to the pool. An error ends the group, which is still to be spooled.
    fn dispatch(&self, round: &mut Round) -> (Vec<Pending>, Option<Error>) {
        // With two groups under way, a small spool is overrun by at most a quarter.
        let bytes_max = GROUP_BYTES.min(self.spool.quota() as usize / 8).max(1);
        let watermark = self.shared.live().watermark.unwrap_or(Micros::MIN);
        let (mut pending, mut bytes, start) = (Vec::new(), 0, Instant::now());
        while bytes < bytes_max && pending.len() < GROUP_STEPS_MAX && start.elapsed() < PACE_MIN {
            let Step { block, cursors, lost_bytes, hole_bytes } = match self.next_step() {
                Ok(Some(step)) => step,
                ended => {
                    round.exhausted = true;
                    return (pending, ended.err());
                }
            };
            let result = block.map(|block| {
                bytes += block.bytes.len();
                round.bytes += block.bytes.len() as u64;
                let (plan, (sender, receiver)) = (self.plan.clone(), mpsc::sync_channel(1));
                rayon_core::spawn(move || {
                    let refine =
                        AssertUnwindSafe(|| plan.entry(block, Previous::Unknown, watermark));
                    let _ = sender.send(catch_unwind(refine));
                });
                receiver
            });
            pending.push(Pending {
                result,
                cursors,
                totals: Totals { lost_bytes, hole_bytes, ..Totals::default() },
            });
        }
        (pending, None)
    }

    fn next_step(&self) -> Result<Option<Step<Dialect>>> {
        if let Some(step) = self.tailer(|tailer| tailer.next(now(), &mut Vec::new())) {
            return Ok(Some(step));
        }
        let Some(stream) = self.stream else { return Ok(None) };
        let block = match stream.try_recv() {
            Ok(block) => Some(block),
            Err(TryRecvError::Closed) => None,
            Err(TryRecvError::Empty) => {
                smol::block_on(async { stream.recv().await.ok() }.or(async {
                    smol::Timer::after(STREAM_POLL).await;
                    None
                }))
            }
        };
        let step =
            |block| Step { block: Some(block), cursors: Vec::new(), lost_bytes: 0, hole_bytes: 0 };
        Ok(block.transpose()?.map(step))
    }

    /// Waits for the pool. Every earlier group is in the spool by now.
    fn collect(&self, pending: Vec<Pending>) -> Vec<Entry> {
        let mut last_times: HashMap<CursorKey, Micros> = HashMap::new();
        let finish = |Pending { result, cursors, totals }| {
            let refining = result.map(|result| {
                result
                    .recv()
                    .expect("the pool always answers")
                    .unwrap_or_else(|panic| resume_unwind(panic))
            });
            let in_order = |block: Block<Dialect>| {
                let stored = || self.spool.last_time(block.cursor).ok().flatten();
                let previous =
                    Previous::Time(last_times.get(&block.cursor).copied().or_else(stored));
                let watermark = self.shared.live().watermark.unwrap_or(Micros::MIN);
                self.plan
                    .entry(block, previous, watermark)
                    .unwrap_or_else(|_| unreachable!("a known time settles any block"))
            };
            let (entry, reject) =
                refining.map(|refining| refining.unwrap_or_else(in_order)).unwrap_or_default();
            last_times.extend(entry.last_time);
            if let Some(reject) = reject {
                self.shared.live().first_reject.get_or_insert(reject);
            }
            Entry { cursors, totals: entry.totals.plus(totals), ..entry }
        };
        pending.into_iter().map(finish).collect()
    }

    /// Tries until the entries are spooled. A halt drops them, unless they cannot be read again.
    fn store(&self, mut entries: &[Entry]) {
        let mut at_once = entries.len();
        let gives_up = |live: &Live| live.stopped || live.halt && self.stream.is_none();
        while !entries.is_empty() && !gives_up(&self.shared.live()) {
            let began_at = now();
            let (first, rest) = entries.split_at(at_once.min(entries.len()));
            match self.spool.append(first, began_at) {
                Ok(()) => {
                    entries = rest;
                    self.shared.recover(Stage::Spool);
                    let read: u64 = first.iter().map(|entry| entry.totals.read_bytes).sum();
                    self.shared.update(|live| {
                        live.appends += 1;
                        live.unread_bytes = live.unread_bytes.saturating_sub(read);
                    });
                }
                // A nearly full disk may still take less.
                Err(_) if at_once > 1 => at_once /= 2,
                Err(error) => {
                    let error = error.hint("reading is paused until there is room on that disk");
                    self.shared.fail(Stage::Spool, error, began_at);
                    self.scan_in_passing();
                    let commits = self.shared.update(|live| {
                        live.appends += 1;
                        live.commits
                    });
                    drop(
                        self.shared
                            .wait(PACE_MIN, |live| gives_up(live) || live.commits != commits),
                    );
                }
            }
        }
    }

    fn tailer<T>(&self, call: impl FnOnce(&mut Tailer<Parser>) -> T) -> T {
        call(lock(&self.shared.tailer).as_mut().expect("the supervisor sets the tailer first"))
    }
}

impl Round {
    /// Each transaction rewrites a few pages and two more for each bucket, however little it adds.
    fn pace(&self) -> Duration {
        let overhead = (8 + 2 * self.buckets) * 4096;
        if self.bytes > 4 * overhead {
            return PACE_MIN;
        }
        Duration::from_millis(1000 * overhead / OVERHEAD_BYTES_PER_SECOND).clamp(PACE_MIN, PACE_MAX)
    }
}
