//! A running pipeline, as commands see it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Plan;
use super::intake::save_bucket_values;
use super::shared::{Live, Mode, Requests, Shared};
use super::snapshot::{file_statuses, save_status, status};
use super::supervisor::supervise;
use crate::config::PipelineConfig;
use crate::model::{Error, Micros, Response, Result, Totals, now};
use crate::observe::{PipelineStatus, Stage, State};
use crate::spool::{Part, Spool};
use crate::store::Stores;
use crate::tail::Input;

/// A held record is released after 5 quiet seconds, or 2 when catching up.
const HELD_WAIT: Duration = Duration::from_secs(6);
const HELD_WAIT_CATCHING_UP: Duration = Duration::from_secs(3);
const HELD_POLL: Duration = Duration::from_millis(200);
/// For the last look at the files before stopping.
const LAST_READ: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(100);

/// When a command stops waiting.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// For failures that may pass. Those that need an operator end the wait at once.
    pub failing_for: Duration,
    pub deadline: Option<Instant>,
}

impl Patience {
    pub const USUAL: Self = Self { failing_for: Duration::from_secs(120), deadline: None };
}

#[derive(Clone)]
pub struct Pipeline(Arc<Shared>);

impl Pipeline {
    /// Runs once `predecessor`, which has the same spool, has ended.
    pub(super) fn start(
        config: PipelineConfig,
        (mode, stores, descriptors_max): (Mode, Arc<Stores>, usize),
        input: Option<Input>,
        predecessor: Option<Self>,
    ) -> Result<Self> {
        let shared = Arc::new(Shared::new(config, mode, stores, descriptors_max, input));
        shared.live().paused = predecessor.as_ref().is_some_and(|old| old.0.live().paused);
        let pipeline = Self(shared.clone());
        std::thread::Builder::new().name("intake".to_owned()).spawn(move || {
            if let Some(Self(old)) = predecessor {
                old.command(|live| (live.stopped, live.halt) = (true, true));
                while old.wait(Duration::from_secs(60), |live| live.state == State::Stopped).state
                    != State::Stopped
                {}
            }
            supervise(&shared);
        })?;
        Ok(pipeline)
    }

    pub fn config(&self) -> &PipelineConfig {
        &self.0.config
    }

    pub fn plan(&self) -> Option<Arc<Plan>> {
        self.0.live().plan.clone()
    }

    pub fn status(&self) -> PipelineStatus {
        status(&self.0)
    }

    /// What this process has added to the totals, and the bytes that it has yet to read.
    pub fn progress(&self) -> (Totals, u64) {
        let (spool, before, unread_bytes) = {
            let live = self.0.live();
            (live.spool.clone(), live.totals_before, live.unread_bytes)
        };
        let totals = spool.zip(before).map(|(spool, before)| spool.usage().totals.since(before));
        (totals.unwrap_or_default(), unread_bytes)
    }

    /// Where and why the first record of this run was rejected.
    pub fn first_reject(&self) -> Option<String> {
        self.0.live().first_reject.clone()
    }

    pub(super) fn ledger(&self, after: Option<(Micros, u64)>) -> Result<Vec<Part>> {
        self.spool(Patience::USUAL)?.ledger(after)
    }

    pub(super) fn set_paused(&self, paused: bool) {
        self.0.command(|live| live.paused = paused);
    }

    /// Returns once all that the files held when it was called is committed and registered.
    pub(super) fn flush(&self, patience: Patience) -> Result<()> {
        let read_all = self.read_to_end(patience)?;
        self.commit_spooled(patience)?;
        read_all.then_some(()).ok_or_else(|| {
            Error::retry("reading is paused, so only what was already spooled is committed")
                .hint("`logferry resume` reads on")
        })
    }

    /// Reads to the end, commits all, and reads no more.
    pub(super) fn finish(&self, patience: Patience) -> Result<()> {
        let since = now();
        self.0.command(|live| (live.catch_up, live.paused) = (true, false));
        self.await_reading(since, patience, |live| !live.stream_open)?;
        while !self.read_to_end(patience)? && !self.0.live().reading_closed {
            self.await_reading(now(), patience, |live| !live.paused)?;
        }
        if self.0.live().reading_closed {
            return Err(stopped());
        }
        self.close_reading(patience)?;
        self.commit_spooled(patience)?;
        self.report(patience)
    }

    pub(super) fn await_failure_to_start(&self) -> Result<()> {
        let failure = |live: &Live| {
            live.troubles
                .get(&Stage::Config)
                .filter(|trouble| trouble.hopeless)
                .map(|trouble| trouble.error.clone())
        };
        loop {
            if let Some(error) =
                failure(&self.0.wait(Duration::from_secs(3600), |live| failure(live).is_some()))
            {
                return Err(error);
            }
        }
    }

    /// After [`Pipeline::finish`]: fails if anything is left in the files.
    pub(super) fn check_drained(&self) -> Result<()> {
        let (files, _) = file_statuses(&self.0);
        let Some(file) = files.iter().find(|file| file.problem.is_some() || file.unread_bytes > 0)
        else {
            return Ok(());
        };
        Err(match &file.problem {
            Some(problem) => Error::retry(format!("{} is unread: {problem}", file.path)),
            None => Error::retry(format!("{} is still being written", file.path))
                .hint("stop its writer, then drain again"),
        })
    }

    pub(super) fn retire(&self, patience: Patience) -> Result<()> {
        self.0.update(|live| live.retired = true);
        self.report(patience)
    }

    /// Undoes a drain that did not succeed.
    pub(super) fn go_on(&self) {
        self.0.command(|live| {
            (live.retired, live.reading_closed, live.catch_up, live.halt) =
                (false, false, false, true);
        });
    }

    /// Commits what it can within `timeout`. The rest stays in the spool.
    pub(super) fn wind_down(&self, timeout: Duration) -> Result<()> {
        let within = |time| Patience { failing_for: time, deadline: Some(Instant::now() + time) };
        let patience = within(timeout);
        if !matches!(self.0.live().state, State::Running | State::SpoolFull | State::Starting) {
            return Ok(());
        }
        if self.config().reads_standard_input {
            // What was taken from the stream cannot be read again, so all of it is waited for.
            self.0.input_closed.store(true, Ordering::Relaxed);
            self.set_paused(false);
            self.await_reading(now(), patience, |live| !live.stream_open)?;
        }
        // A backlog in the files is left for the next start.
        let _ = self.read_once(within(LAST_READ.min(timeout / 2)));
        let committed = self.close_reading(patience).and_then(|()| self.commit_spooled(patience));
        committed.and_then(|()| self.report(patience).or(Ok(())))
    }

    /// Ends the threads without waiting for them: one may be in a remote call.
    pub(super) fn stop(&self) {
        save_status(&self.0);
        let spool = self.0.live().spool.clone();
        if let Some((plan, spool)) = self.plan().zip(spool) {
            save_bucket_values(&plan, &spool);
        }
        self.0.command(|live| (live.stopped, live.halt) = (true, true));
    }

    /// False if a pause or a stop came first.
    fn read_to_end(&self, patience: Patience) -> Result<bool> {
        let mut has_read = self.read_once(patience)?;
        // A file that is still being written may always hold its last record, so the wait is bounded.
        let held_wait = if self.0.live().catch_up { HELD_WAIT_CATCHING_UP } else { HELD_WAIT };
        let start = Instant::now();
        let still_holds = || self.0.wait(HELD_POLL, |live| !live.holds_records).holds_records;
        while has_read && start.elapsed() < held_wait && still_holds() {
            has_read = self.read_once(patience)?;
        }
        Ok(has_read)
    }

    fn read_once(&self, patience: Patience) -> Result<bool> {
        let since = now();
        let request = self.0.command(|live| live.reads.make());
        let is_served = |live: &Live| live.reads.served >= request;
        self.await_reading(since, patience, |live| {
            is_served(live) || live.paused || live.reading_closed
        })?;
        Ok(is_served(&self.0.live()))
    }

    fn close_reading(&self, patience: Patience) -> Result<()> {
        let since = now();
        self.0.command(|live| live.reading_closed = true);
        // With a full disk, the intake is waiting for the flush that follows.
        self.await_reading(since, patience, |live| {
            !live.intake_busy || live.troubles.contains_key(&Stage::Spool)
        })
    }

    fn commit_spooled(&self, patience: Patience) -> Result<()> {
        let (spool, since) = (self.spool(patience)?, now());
        let sequence = spool.next_sequence();
        self.0.update(|live| {
            live.situation.flush_before = live.situation.flush_before.max(sequence);
            live.flushes += 1;
        });
        loop {
            // The spool's lock can be held through a sync, so it is not taken under ours.
            let commits = self.0.live().commits;
            if !spool.holds_chunks_before(sequence) {
                break;
            }
            self.await_stages(
                since,
                patience,
                |_| &[Stage::Commit],
                |live| live.commits != commits,
            )?;
        }
        if self.config().table.is_none() {
            return Ok(());
        }
        self.request(
            patience,
            &[Stage::Catalog],
            |live| &mut live.registrations,
            |live| live.registrations,
        )
    }

    fn report(&self, patience: Patience) -> Result<()> {
        if self.0.mode.ad_hoc && !self.config().success_file {
            return Ok(());
        }
        self.request(patience, &[Stage::Watermark], |live| &mut live.reports, |live| live.reports)
    }

    fn request(
        &self,
        patience: Patience,
        stages: &'static [Stage],
        to_make: fn(&mut Live) -> &mut Requests,
        to_watch: fn(&Live) -> Requests,
    ) -> Result<()> {
        let since = now();
        let request = self.0.update(|live| to_make(live).make());
        self.await_stages(since, patience, |_| stages, |live| to_watch(live).served >= request)
    }

    fn spool(&self, patience: Patience) -> Result<Arc<Spool>> {
        self.await_stages(Micros::MIN, patience, |_| &[], |live| live.spool.is_some())?;
        self.0.live().spool.clone().ok_or_else(stopped)
    }

    fn await_reading(
        &self,
        since: Micros,
        patience: Patience,
        done: impl Fn(&Live) -> bool,
    ) -> Result<()> {
        // A failing store stops reading only by way of a full spool.
        let stages = |live: &Live| -> &'static [Stage] {
            if live.state == State::SpoolFull { &[Stage::Commit] } else { &[Stage::Spool] }
        };
        self.await_stages(since, patience, stages, done)
    }

    /// Waits for `done`, unless one of `stages`, or the pipeline as a whole, goes on failing after `since`.
    fn await_stages(
        &self,
        since: Micros,
        patience: Patience,
        stages: impl Fn(&Live) -> &'static [Stage],
        done: impl Fn(&Live) -> bool,
    ) -> Result<()> {
        loop {
            let live = self.0.wait(TICK, &done);
            if done(&live) {
                return Ok(());
            }
            if live.stopped {
                return Err(stopped());
            }
            let is_late = patience.deadline.is_some_and(|deadline| Instant::now() >= deadline);
            for stage in [Stage::Config].iter().chain(stages(&live)) {
                let Some(trouble) = live.troubles.get(stage) else { continue };
                let is_fresh = trouble.at >= since || *stage == Stage::Config;
                let failing_for = Duration::from_micros((now() - trouble.since).max(0) as u64);
                if is_late || is_fresh && (trouble.hopeless || failing_for >= patience.failing_for)
                {
                    return Err(given_up(*stage, &trouble.error));
                }
            }
            if is_late {
                return Err(Error::retry("time ran out"));
            }
        }
    }
}

/// Only a pipeline that cannot start has a bad config; the rest are failures at run time.
fn given_up(stage: Stage, error: &Error) -> Error {
    match stage {
        Stage::Config => error.clone(),
        _ => Error { response: Response::Retry, ..error.clone() },
    }
}

fn stopped() -> Error {
    Error::retry("the pipeline was stopped or reloaded meanwhile").hint("try again")
}
