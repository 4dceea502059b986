//! The thread that decides when to read.
//!
//! Between rounds the log files themselves are the buffer, so a trickle makes few, full blocks
//! and few transactions.

use std::time::{Duration, Instant};

use super::Plan;
use super::memory::release_memory;
use super::round::{Round, STREAM_POLL, Sources};
use super::shared::{Live, receive_within, until};
use crate::model::{Micros, Result, now};
use crate::observe::{Stage, State};
use crate::spool::Spool;
use crate::tail::Change;

const PACE_MIN: Duration = Duration::from_secs(1);
const PACE_MAX: Duration = Duration::from_secs(10);
const PACE_AFTER_RENAME: Duration = Duration::from_millis(100);
/// The rate of LMDB's own page writes that pacing keeps under: about 7 GB a day.
const OVERHEAD_BYTES_PER_SECOND: u64 = 80_000;
/// A command that ends sooner than this leaves every bucket to its final flush.
const BRIEF_RUN: Duration = Duration::from_secs(60);
/// After a round this large, memory is given back as soon as a round is small.
const BURST_BYTES: u64 = 1 << 20;
const VALUES_NOTE: &str = "bucket values";
const VALUES_SAVED_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Intake<'a> {
    sources: Sources<'a>,
    started: Instant,
    last_round: Instant,
    /// The least time from the last round to the next, for files that were only written to.
    pace: Duration,
    /// The most pressing event since the last round.
    urge: Option<Change>,
    last_seen: Micros,
    after_burst: bool,
    values_due: Instant,
}

impl<'a> Intake<'a> {
    pub fn new(sources: Sources<'a>) -> Self {
        let started = Instant::now();
        Self {
            sources,
            started,
            last_round: started,
            pace: Duration::ZERO,
            urge: Some(Change::Renamed),
            last_seen: now(),
            after_burst: false,
            values_due: started + VALUES_SAVED_EVERY,
        }
    }

    pub fn run(mut self) -> Result<()> {
        let Sources { shared, spool, plan, .. } = self.sources;
        plan.router.new_values.recall(spool.note(VALUES_NOTE)?.unwrap_or_default());
        while !shared.live().halt {
            if Instant::now() >= self.values_due {
                save_bucket_values(plan, spool);
                self.values_due = Instant::now() + VALUES_SAVED_EVERY;
            }
            let is_full = spool.is_full();
            let state = if is_full { State::SpoolFull } else { State::Running };
            if shared.live().state != state {
                shared.update(|live| live.state = state);
            }
            let scan_in = self.scan_in();
            if is_full || !shared.live().may_read() {
                self.stand_by(scan_in);
                continue;
            }
            match self.due_in(scan_in) {
                Duration::ZERO => self.round()?,
                due_in => self.await_event(due_in),
            }
        }
        save_bucket_values(plan, spool);
        Ok(())
    }

    fn scan_in(&mut self) -> Duration {
        // After the clock is set back, the next scan would be as far off as the step.
        if std::mem::replace(&mut self.last_seen, now()) > self.last_seen {
            self.urge = Some(Change::Renamed);
        }
        until(self.sources.shared.with_tailer(|tailer| tailer.next_scan_at()))
    }

    /// Scans but does not read, so that rotated files are opened before they are deleted.
    fn stand_by(&mut self, scan_in: Duration) {
        let Sources { shared, spool, .. } = self.sources;
        if scan_in.is_zero() || self.urge == Some(Change::Renamed) {
            shared.with_tailer(|tailer| tailer.scan(now()));
        }
        drop(shared.wait(PACE_MIN, |live| live.halt || live.may_read() && !spool.is_full()));
        self.urge = Some(Change::Written);
        self.await_event(Duration::ZERO);
    }

    fn due_in(&self, scan_in: Duration) -> Duration {
        let live = self.sources.shared.live();
        let stream = self.sources.stream.filter(|_| live.stream_open);
        if live.reads.is_open()
            || stream.is_some_and(|stream| !stream.is_empty() || stream.is_closed())
        {
            return Duration::ZERO;
        }
        let after = |pace: Duration| pace.saturating_sub(self.last_round.elapsed());
        let due_in = match self.urge {
            Some(Change::Renamed) => after(self.pace.min(PACE_AFTER_RENAME)),
            Some(Change::Written) => after(self.pace),
            None => scan_in,
        };
        stream.map_or(due_in, |_| due_in.min(STREAM_POLL))
    }

    fn await_event(&mut self, timeout: Duration) {
        let events = &self.sources.shared.events.1;
        let first = receive_within(events, timeout);
        let all =
            self.urge.into_iter().chain(first).chain(std::iter::from_fn(|| events.try_recv().ok()));
        self.urge = all.max_by_key(|change| *change == Change::Renamed);
    }

    fn round(&mut self) -> Result<()> {
        let Sources { shared, plan, stream, .. } = self.sources;
        self.last_round = Instant::now();
        let (catch_up, requests) = shared.update(|live| {
            live.intake_busy = true;
            (live.catch_up, live.reads)
        });
        shared.with_tailer(|tailer| {
            if catch_up {
                tailer.set_catch_up();
            }
            if requests.is_open() { tailer.scan_all(now()) } else { tailer.scan(now()) }
        });
        let round = Round::read(self.sources)?;

        match plan.router.new_values.overflow(now()) {
            Some(error) if round.bytes > 0 => shared.fail(Stage::Bucket, error, now()),
            Some(_) => {}
            None => shared.recover(Stage::Bucket),
        }
        let (holds_records, read_through) =
            shared.with_tailer(|tailer| (tailer.holds_records(), tailer.read_through()));
        let stream_open = stream.is_some_and(|stream| !stream.is_closed() || !stream.is_empty());
        let rolls_by_time = shared.mode.follows || self.started.elapsed() > BRIEF_RUN;
        shared.update(|live| {
            live.intake_busy = false;
            // After a halt, some of what was read may not have been spooled.
            if round.exhausted && !live.halt {
                (live.holds_records, live.stream_open) = (holds_records, stream_open);
                live.reads.served = requests.made;
                live.situation.caught_up_at = rolls_by_time.then(now);
                read_through.into_iter().for_each(|at| note_read_through(live, at));
            }
        });

        if std::mem::replace(&mut self.after_burst, round.bytes >= BURST_BYTES)
            && !self.after_burst
            && shared.mode.follows
        {
            release_memory();
        }
        (self.pace, self.urge) = if round.exhausted {
            (pace_after(&round), None)
        } else {
            (Duration::ZERO, Some(Change::Written))
        };
        Ok(())
    }
}

/// Or after a restart every value in steady use would count against `max_buckets` at once.
pub(super) fn save_bucket_values(plan: &Plan, spool: &Spool) {
    // A full disk is reported, and waited out, where records are spooled.
    plan.router.new_values.save(|seen| spool.set_note_if_room(VALUES_NOTE, seen).is_ok());
}

/// A time that was noted before, or that lies ahead because the clock was set back, is no news.
fn note_read_through(live: &mut Live, at: Micros) {
    let is_new = live.read_through.is_none_or(|(known, _)| known != at);
    let age = u64::try_from(now() - at).ok().filter(|_| is_new).map(Duration::from_micros);
    if let Some(instant) = age.and_then(|age| Instant::now().checked_sub(age)) {
        live.read_through = Some((at, instant));
    }
}

/// Each transaction rewrites a few pages and two more for each bucket, however little it adds.
fn pace_after(round: &Round) -> Duration {
    let overhead = (8 + 2 * round.buckets) * 4096;
    if round.bytes > 4 * overhead {
        return PACE_MIN;
    }
    Duration::from_millis(1000 * overhead / OVERHEAD_BYTES_PER_SECOND).clamp(PACE_MIN, PACE_MAX)
}
