//! One round of reading: a scan, then all that the files held. The pool refines the blocks, and
//! the results are spooled in file order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use smol::channel::Receiver;

use super::Plan;
use super::shared::{Live, Shared, receive_within};
use crate::commit::{Turn, Turns};
use crate::model::{Block, CursorChange, CursorKey, Error, Micros, Result, Task, Totals, now};
use crate::observe::Stage;
use crate::parse::{Dialect, Previous};
use crate::spool::{Entry, Spool};
use crate::tail::{Change, Step};

/// The source bytes of one transaction. One group is being refined while the last is written.
const GROUP_BYTES: usize = 4 << 20;
const GROUP_STEPS_MAX: usize = 1024;
const POOLED_BYTES_MIN: usize = 32 << 10;
/// One pipeline at a time reads a backlog: it keeps the whole pool busy anyway.
static BACKLOGS: Turns = Turns::new(1);
const BACKLOG_BYTES: u64 = 256 << 10;
const GROUPS_PER_TURN: u32 = 8;
/// The longest that a round goes without a transaction, a scan or another try at a full disk.
const BEAT: Duration = Duration::from_secs(1);
pub(super) const STREAM_POLL: Duration = Duration::from_millis(100);

pub(super) type Stream = Receiver<Result<Block<Dialect>>>;
type Refining = Result<(Entry, Option<String>), Block<Dialect>>;

/// A step whose block is with the pool.
struct Pending {
    result: Option<Task<Refining>>,
    cursors: Vec<CursorChange>,
    totals: Totals,
}

/// What every round of one run works with.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub shared: &'a Shared,
    pub plan: &'a Arc<Plan>,
    pub spool: &'a Spool,
    pub stream: Option<&'a Stream>,
}

pub(super) struct Round<'a> {
    shared: &'a Shared,
    plan: &'a Arc<Plan>,
    spool: &'a Spool,
    stream: Option<&'a Stream>,
    scanned: Instant,
    pub bytes: u64,
    /// The most buckets that one block had.
    pub buckets: u64,
    /// It came to the end, and was not cut short by a pause or a full spool.
    pub exhausted: bool,
}

impl<'a> Round<'a> {
    /// Reads what the tailer's last scan found.
    pub fn read(Sources { shared, plan, spool, stream }: Sources<'a>) -> Result<Self> {
        let mut round = Self {
            shared,
            plan,
            spool,
            stream,
            scanned: Instant::now(),
            bytes: 0,
            buckets: 0,
            exhausted: false,
        };
        let unread_bytes = shared.with_tailer(|tailer| tailer.unread_bytes());
        shared.live().unread_bytes = unread_bytes;
        while !round.exhausted && round.has_room() {
            let turn = (unread_bytes > BACKLOG_BYTES || stream.is_some()).then(|| BACKLOGS.take());
            round.read_groups(turn.as_ref())?;
        }
        Ok(round)
    }

    /// A long round must not blind us to new lines in other files, or to a rotation.
    fn scan_in_passing(&mut self) {
        if self.shared.mode.follows && self.scanned.elapsed() >= BEAT {
            self.shared.with_tailer(|tailer| tailer.scan(now()));
            self.scanned = Instant::now();
            // This round may be past its last read.
            let _ = self.shared.events.0.try_send(Change::Written);
        }
    }

    fn has_room(&self) -> bool {
        self.shared.live().may_read() && !self.spool.is_full()
    }

    /// Reads until the round is over, there is no room, or another pipeline should have its turn.
    fn read_groups(&mut self, turn: Option<&Turn>) -> Result<()> {
        let mut refined = Vec::new();
        for group in 1.. {
            let yields = group > GROUPS_PER_TURN && turn.is_some_and(Turn::is_wanted);
            if self.exhausted || yields || !self.has_room() {
                break;
            }
            self.scan_in_passing();
            let (pending, failure) = self.dispatch();
            self.store(&refined);
            refined.clear();
            refined = self.collect(pending);
            self.buckets = refined
                .iter()
                .map(|entry| entry.portions.len() as u64)
                .fold(self.buckets, u64::max);
            if let Some(error) = failure {
                self.store(&refined);
                return Err(error);
            }
            turn.iter().for_each(|turn| turn.made_progress());
        }
        self.store(&refined);
        Ok(())
    }

    /// Hands a group's blocks to the pool. An error ends the group, which is still to be spooled.
    fn dispatch(&mut self) -> (Vec<Pending>, Option<Error>) {
        // With two groups under way, a small spool is overrun by at most a quarter.
        let bytes_max = GROUP_BYTES.min(self.spool.quota() as usize / 8).max(1);
        let watermark = self.shared.live().watermark.unwrap_or(Micros::MIN);
        let (mut pending, mut bytes, start) = (Vec::new(), 0, Instant::now());
        while bytes < bytes_max && pending.len() < GROUP_STEPS_MAX && start.elapsed() < BEAT {
            let Step { block, cursors, lost_bytes, hole_bytes } = match self.next_step() {
                Ok(Some(step)) => step,
                ended => {
                    self.exhausted = true;
                    return (pending, ended.err());
                }
            };
            let result = block.map(|block| {
                bytes += block.bytes.len();
                self.bytes += block.bytes.len() as u64;
                let (plan, is_small) = (self.plan.clone(), block.bytes.len() < POOLED_BYTES_MIN);
                let refine = move || plan.entry(block, Previous::Unknown, watermark);
                if is_small { Task::run_here(refine) } else { Task::spawn(refine) }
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
        if let Some(step) = self.shared.with_tailer(|tailer| tailer.next(now(), &mut Vec::new())) {
            return Ok(Some(step));
        }
        let Some(stream) = self.stream else { return Ok(None) };
        let block = receive_within(stream, STREAM_POLL);
        let step =
            |block| Step { block: Some(block), cursors: Vec::new(), lost_bytes: 0, hole_bytes: 0 };
        Ok(block.transpose()?.map(step))
    }

    /// Waits for the pool. Every earlier group is in the spool by now.
    fn collect(&self, pending: Vec<Pending>) -> Vec<Entry> {
        let mut last_times: HashMap<CursorKey, Micros> = HashMap::new();
        let finish = |Pending { result, cursors, totals }| {
            let refining = result.map(Task::wait);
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
    fn store(&mut self, mut entries: &[Entry]) {
        let mut at_once = entries.len();
        let can_read_again = self.stream.is_none();
        let gives_up = |live: &Live| live.stopped || live.halt && can_read_again;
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
                    drop(self.shared.wait(BEAT, |live| gives_up(live) || live.commits != commits));
                }
            }
        }
    }
}
