//! Turns spooled chunks into published parts: when ([`roll`]), how ([`protocol`]), and again
//! after a failure (here).

mod protocol;
mod roll;
mod turns;
mod upload;

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

pub use protocol::{OpenStore, Protocol, Target};
pub use roll::{RollPolicy, Situation};
pub use turns::{Turn, Turns};
pub use upload::{REJECTS_DIRECTORY, part_name};

use crate::model::{Bucket, Error, Micros, Response, Result, SECOND};
use crate::spool::{BucketId, BucketState, Part};
use protocol::BATCH_PARTS_MAX;

const BACKOFF_FIRST: Micros = SECOND / 10;
const BACKOFF_MAX: Micros = 8 * SECOND;
/// For failures that wait on an operator: each try may cost a whole upload.
const BACKOFF_MAX_UNTIL_FIXED: Micros = 20 * SECOND;

/// Commits the buckets that are due. It reads no clock and starts no thread, so it can be simulated.
pub struct Committer {
    protocol: Protocol,
    policy: RollPolicy,
    random: fastrand::Rng,
    /// Due buckets still to try in this pass, the next one last.
    queue: Vec<BucketId>,
    /// Of the last batch, still to be told.
    outcomes: VecDeque<Outcome>,
    failing: HashMap<BucketId, Failing>,
    /// Buckets that failed since the last success. Many of them mean that the store is down.
    failed_in_a_row: Vec<BucketId>,
    resume_at: Micros,
    /// Buckets committed within the last `lateness`, other than in the midst of a backlog, and when.
    recent: HashMap<Arc<Bucket>, Micros>,
}

struct Failing {
    attempts: u32,
    since: Micros,
    retry_at: Micros,
    error: Error,
}

#[derive(Debug)]
pub enum Outcome {
    /// `None` if all its chunks were damaged and set aside.
    Committed(Option<Part>),
    /// With the start of this bucket's first failed attempt.
    Failed(Error, Micros),
    /// Nothing is to be done before this time, unless the spool or the situation changes.
    Idle(Option<Micros>),
}

impl Committer {
    pub fn new(protocol: Protocol, policy: RollPolicy, seed: u64) -> Self {
        Self {
            protocol,
            policy,
            random: fastrand::Rng::with_seed(seed),
            queue: Vec::new(),
            outcomes: VecDeque::new(),
            failing: HashMap::new(),
            failed_in_a_row: Vec::new(),
            resume_at: Micros::MIN,
            recent: HashMap::new(),
        }
    }

    /// Commits at most one batch, and tells of one part.
    pub fn step(&mut self, situation: Situation, clock: &dyn Fn() -> Micros) -> Outcome {
        if let Some(outcome) = self.outcomes.pop_front() {
            return outcome;
        }
        let now = clock();
        if self.queue.is_empty() {
            let next_at = self.fill_queue(situation, now);
            if self.queue.is_empty() {
                return Outcome::Idle(next_at);
            }
        }
        let mut batch = self.next_batch();
        for (id, result) in self.protocol.commit(&batch, self.policy.size, clock) {
            let Some(state) = batch.extract_if(.., |state| state.id == id).next() else { continue };
            if result.is_ok() && situation.has_caught_up_with(&state) {
                self.recent.insert(state.bucket.clone(), now);
            }
            let outcome = self.learn(&state, result, now..clock());
            self.outcomes.push_back(outcome);
        }
        if self.failed_in_a_row.is_empty() {
            self.queue.extend(batch.iter().rev().map(|untried| untried.id));
        }
        self.outcomes.pop_front().unwrap_or(Outcome::Idle(Some(now)))
    }

    /// A bucket that is in any trouble goes alone, so that it wastes no other's upload.
    fn next_batch(&mut self) -> Vec<BucketState> {
        let shares = |state: &BucketState| {
            !state.sealed
                && !self.failing.contains_key(&state.id)
                && self.failed_in_a_row.is_empty()
        };
        let mut batch: Vec<BucketState> = Vec::new();
        while let Some(&id) = self.queue.last().filter(|_| batch.len() < BATCH_PARTS_MAX) {
            let state = self.protocol.spool.bucket(id);
            if !batch.is_empty() && !batch.first().into_iter().chain(&state).all(shares) {
                break;
            }
            self.queue.pop();
            batch.extend(state);
        }
        batch
    }

    /// Cuts short every backoff: someone is waiting.
    pub fn retry_now(&mut self) {
        self.resume_at = Micros::MIN;
        self.failing.values_mut().for_each(|failing| failing.retry_at = Micros::MIN);
    }

    /// Whether enough buckets have failed in a row to expect the same of the rest.
    pub fn is_stuck(&self) -> bool {
        self.failed_in_a_row.len() as u64 >= self.protocol.spool.usage().buckets.clamp(1, 4)
    }

    /// Why some bucket is not getting through, if one is not.
    pub fn problem(&self) -> Option<&Error> {
        self.failing.values().max_by_key(|failing| failing.retry_at).map(|failing| &failing.error)
    }

    /// Queues what is due, and returns when the first of the rest will be.
    fn fill_queue(&mut self, situation: Situation, now: Micros) -> Option<Micros> {
        self.recent.retain(|_, at| (0..self.policy.lateness).contains(&(now - *at)));
        let spool = &self.protocol.spool;
        let buckets = spool.buckets();
        // Setting its last chunk aside ends a bucket without a commit.
        self.failing.retain(|id, _| buckets.binary_search_by_key(id, |state| state.id).is_ok());
        // A wait that is longer than any backoff means that the clock was set back.
        let wait = |until: Micros| if until > now + BACKOFF_MAX_UNTIL_FIXED { now } else { until };
        let allowed_at = |state: &BucketState| {
            let retry_at = self.failing.get(&state.id).map(|failing| failing.retry_at);
            wait(retry_at.unwrap_or(Micros::MIN)).max(wait(self.resume_at))
        };
        let under_pressure = spool.is_under_pressure();
        let largest =
            buckets.iter().filter(|state| allowed_at(state) <= now).max_by_key(|state| state.bytes);
        let largest = largest.map(|state| state.id);

        let mut next_at = None;
        for state in buckets.iter().rev() {
            let facts = roll::Facts {
                state,
                output_ratio: self.protocol.output_ratio,
                last_commit_at: self.recent.get(&state.bucket).copied(),
                crowds_the_spool: under_pressure && largest.is_none_or(|id| id == state.id),
            };
            // A failed bucket stays due, so that its problem clears as soon as it can.
            let failed = self.failing.contains_key(&state.id);
            let due_at = if failed { now } else { self.policy.due_at(&facts, situation, now) };
            match due_at.max(allowed_at(state)) {
                at if at <= now => self.queue.push(state.id),
                at => next_at = Some(at.min(next_at.unwrap_or(at))),
            }
        }
        // Those that have failed least go first.
        let attempts = |id: &BucketId| self.failing.get(id).map_or(0, |failing| failing.attempts);
        self.queue.sort_by_key(|id| std::cmp::Reverse(attempts(id)));
        next_at
    }

    fn learn(
        &mut self,
        state: &BucketState,
        result: Result<Option<Part>>,
        attempt: Range<Micros>,
    ) -> Outcome {
        let now = attempt.end;
        let earlier = self.failing.remove(&state.id);
        let error = match result {
            Ok(part) => {
                self.failed_in_a_row.clear();
                return Outcome::Committed(part);
            }
            Err(error) => error,
        };
        let (attempts, since) = earlier.map_or((1, attempt.start), |failing| {
            (failing.attempts.saturating_add(1), failing.since)
        });
        let longest = match error.response {
            Response::Retry => BACKOFF_MAX,
            Response::FixConfig | Response::SuspectData => BACKOFF_MAX_UNTIL_FIXED,
        };
        let retry_at = now + backoff(attempts, longest, &mut self.random);
        self.failing.insert(state.id, Failing { attempts, since, retry_at, error: error.clone() });
        // One failed transaction fails a whole batch, but says no more about the store than one part.
        let is_news = !matches!(self.outcomes.back(), Some(Outcome::Failed(..)));
        if is_news && self.failed_in_a_row.len() < 16 && !self.failed_in_a_row.contains(&state.id) {
            self.failed_in_a_row.push(state.id);
        }
        self.resume_at =
            now + backoff(self.failed_in_a_row.len() as u32, BACKOFF_MAX, &mut self.random);
        self.queue.clear();
        Outcome::Failed(error, since)
    }
}

/// Doubles with each attempt, with jitter so that a fleet does not retry in step.
pub fn backoff(attempts: u32, longest: Micros, random: &mut fastrand::Rng) -> Micros {
    let ceiling = (BACKOFF_FIRST << attempts.min(20)).min(longest);
    random.i64(ceiling / 2..=ceiling)
}
