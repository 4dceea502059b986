//! What a pipeline's threads, and those who wait on them, tell one another.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use smol::channel::{Receiver, Sender};
use smol::future::FutureExt;

use super::Plan;
use crate::commit::Situation;
use crate::config::PipelineConfig;
use crate::model::{Error, Micros, Response, Totals, lock, now};
use crate::observe::{Health, Stage, State};
use crate::parse::Parser;
use crate::spool::Spool;
use crate::store::Stores;
use crate::tail::{Change, Input, Tailer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode {
    /// Goes on after catching up.
    pub follows: bool,
    /// `ship`: may infer columns, and is no member of the fleet.
    pub ad_hoc: bool,
}

pub(super) struct Shared {
    pub config: PipelineConfig,
    pub mode: Mode,
    pub stores: Arc<Stores>,
    pub health: Health,
    pub descriptors_max: usize,
    pub input: Mutex<Option<Input>>,
    /// Set to make standard input end.
    pub input_closed: Arc<AtomicBool>,
    /// Locked for one call at a time, so that `status` can look in between.
    pub tailer: Mutex<Option<Tailer<Parser>>>,
    /// Wakes the intake, which waits on file events and so not on `changed`.
    pub events: (Sender<Change>, Receiver<Change>),
    live: Mutex<Live>,
    changed: Condvar,
}

/// A request is served by work that began after it was made.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Requests {
    pub made: u64,
    pub served: u64,
}

impl Requests {
    pub fn make(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    pub fn is_open(self) -> bool {
        self.made > self.served
    }
}

pub(super) struct Trouble {
    pub error: Error,
    /// Of the first failed attempt, and of the last.
    pub since: Micros,
    pub at: Micros,
    /// Waiting will not help.
    pub hopeless: bool,
}

#[derive(Default)]
pub(super) struct Live {
    pub state: State,
    pub spool: Option<Arc<Spool>>,
    pub plan: Option<Arc<Plan>>,
    /// The totals when this process opened the spool.
    pub totals_before: Option<Totals>,
    pub troubles: BTreeMap<Stage, Trouble>,

    /// The threads are to end. The pipeline then starts again, unless it is `stopped`.
    pub halt: bool,
    pub stopped: bool,
    pub paused: bool,
    /// Reading is over for good; `intake_busy` until its last transaction.
    pub reading_closed: bool,
    pub intake_busy: bool,
    /// Quiet files count as finished.
    pub catch_up: bool,
    pub reads: Requests,
    pub holds_records: bool,
    pub stream_open: bool,
    pub unread_bytes: u64,
    /// The start of the last scan that was spooled whole, by both clocks: the wall clock can be set.
    pub read_through: Option<(Micros, Instant)>,
    pub first_reject: Option<String>,

    pub situation: Situation,
    /// These grow with each transaction of their kind.
    pub appends: u64,
    pub commits: u64,
    pub flushes: u64,
    pub next_flush_at: Option<Micros>,

    pub registrations: Requests,
    pub reports: Requests,
    pub has_tried_to_report: bool,
    pub retired: bool,
    pub watermark: Option<Micros>,
}

impl Live {
    pub fn may_read(&self) -> bool {
        !(self.halt || self.paused || self.reading_closed)
    }
}

impl Shared {
    pub fn new(
        config: PipelineConfig,
        mode: Mode,
        stores: Arc<Stores>,
        descriptors_max: usize,
        input: Option<Input>,
    ) -> Self {
        let live = Live {
            state: State::Starting,
            catch_up: !mode.follows,
            stream_open: input.is_some(),
            ..Live::default()
        };
        // An ad hoc pipeline's name is ours, not the user's.
        let health = Health::new(if mode.ad_hoc { "ship" } else { &config.name });
        Self {
            config,
            mode,
            stores,
            health,
            descriptors_max,
            input: Mutex::new(input),
            input_closed: Arc::default(),
            tailer: Mutex::default(),
            events: smol::channel::bounded(16),
            live: Mutex::new(live),
            changed: Condvar::new(),
        }
    }

    /// For looking; change it through [`Shared::update`].
    pub fn live(&self) -> MutexGuard<'_, Live> {
        lock(&self.live)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Live) -> T) -> T {
        let result = change(&mut self.live());
        self.changed.notify_all();
        result
    }

    /// An update that the intake has to see.
    pub fn command<T>(&self, change: impl FnOnce(&mut Live) -> T) -> T {
        let result = self.update(change);
        let _ = self.events.0.try_send(Change::Written);
        result
    }

    /// Returns once `done` holds or `timeout` has passed, whichever is first.
    pub fn wait(&self, timeout: Duration, done: impl Fn(&Live) -> bool) -> MutexGuard<'_, Live> {
        let woken = self.changed.wait_timeout_while(self.live(), timeout, |live| !done(live));
        woken.unwrap_or_else(PoisonError::into_inner).0
    }

    pub fn with_tailer<T>(&self, call: impl FnOnce(&mut Tailer<Parser>) -> T) -> T {
        call(lock(&self.tailer).as_mut().expect("the supervisor sets the tailer first"))
    }

    pub fn fail(&self, stage: Stage, error: Error, began_at: Micros) {
        let hopeless = error.response != Response::Retry;
        self.fail_with(stage, error, began_at, hopeless);
    }

    pub fn fail_with(&self, stage: Stage, error: Error, began_at: Micros, hopeless: bool) {
        let at = now();
        // A command that is about to give up with this error need not log it too.
        if self.mode.follows || error.response == Response::Retry || stage == Stage::Bucket {
            self.health.fail(stage, &error, at);
        }
        self.update(|live| {
            let since =
                live.troubles.get(&stage).map_or(began_at, |trouble| trouble.since.min(began_at));
            live.troubles.insert(stage, Trouble { error, since, at, hopeless });
        });
    }

    pub fn recover(&self, stage: Stage) {
        self.health.recover(stage);
        self.live().troubles.remove(&stage);
    }
}

/// The wait until a time, cut to a minute in case the clock is set.
pub(super) fn until(time: Micros) -> Duration {
    Duration::from_micros(time.saturating_sub(now()).clamp(0, crate::model::MINUTE) as u64)
}

/// `None` if nothing comes in time, or the channel is closed.
pub fn receive_within<T>(channel: &Receiver<T>, timeout: Duration) -> Option<T> {
    let timer = async {
        smol::Timer::after(timeout).await;
        None
    };
    smol::block_on(async { channel.recv().await.ok() }.or(timer))
}
