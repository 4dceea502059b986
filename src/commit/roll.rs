//! When a bucket's records become a part.

use crate::model::{MINUTE, Micros};
use crate::spool::BucketState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RollPolicy {
    /// Of the output.
    pub size: u64,
    pub age: Micros,
    pub idle: Micros,
    pub lateness: Micros,
}

/// What the reading side has to say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Situation {
    /// Chunks with a lower sequence number were asked for, by a flush or a stop.
    pub flush_before: u64,
    /// When reading last came to the end of its files.
    pub caught_up_at: Option<Micros>,
}

impl Situation {
    /// If not, a backlog that is still being read may hold more for this bucket.
    pub(super) fn has_caught_up_with(self, state: &BucketState) -> bool {
        self.caught_up_at.is_some_and(|at| at >= state.first_spooled_at)
    }
}

pub(super) struct Facts<'a> {
    pub state: &'a BucketState,
    /// Output bytes for each spooled byte.
    pub output_ratio: f64,
    pub last_commit_at: Option<Micros>,
    /// The spool needs room, and this bucket would give the most.
    pub crowds_the_spool: bool,
}

impl RollPolicy {
    /// An HDFS block.
    pub const USUAL_SIZE: u64 = 128 << 20;

    pub(super) fn due_at(&self, facts: &Facts, situation: Situation, now: Micros) -> Micros {
        let state = facts.state;
        let clock_went_back = state.first_spooled_at > now + MINUTE;
        if state.sealed
            || state.first_sequence < situation.flush_before
            || state.bytes as f64 * facts.output_ratio >= self.size as f64
            || facts.crowds_the_spool
            || clock_went_back
        {
            return now;
        }
        let aged = (state.first_spooled_at + self.age).min(state.last_spooled_at + self.idle);
        match state.bucket.span_end {
            // Counting from the last commit too keeps late records from making a part each.
            Some(end) if situation.has_caught_up_with(state) => {
                aged.min(end.max(facts.last_commit_at.unwrap_or(end)) + self.lateness)
            }
            _ => aged,
        }
    }
}
