//! When the next full scan is due. No I/O.

use std::time::Duration;

use crate::model::{MINUTE, Micros, SECOND};

const PERIOD_MIN: Micros = 2 * SECOND;
const PERIOD_MAX: Micros = MINUTE;
/// Periodic scans take one part in this many of the time.
const IDLE_SHARE: Micros = 200;
/// The same for scans that events ask for.
const BUSY_SHARE: Micros = 20;
/// How soon to look again at a rotation that is under way.
const UNSETTLED_PERIOD: Micros = SECOND / 4;

#[derive(Default)]
pub struct Schedule {
    last_at: Option<Micros>,
    cost: Micros,
    /// Something changed that only a full scan can explain.
    pub requested: bool,
    pub unsettled: bool,
}

impl Schedule {
    pub fn scanned(&mut self, now: Micros, cost: Duration, unsettled: bool) {
        let cost = cost.as_micros() as Micros;
        // One scan that was slow by chance should not put off the next ones.
        let cost = if self.last_at.is_some() { cost.min(self.cost * 2 + 1000) } else { cost };
        *self = Self { last_at: Some(now), cost, requested: false, unsettled };
    }

    pub fn due_at(&self) -> Micros {
        let Some(last_at) = self.last_at else { return 0 };
        let soonest = (self.cost * BUSY_SHARE).min(PERIOD_MAX);
        last_at
            + match (self.requested, self.unsettled) {
                (true, _) => soonest,
                (false, true) => soonest.max(UNSETTLED_PERIOD),
                (false, false) => (self.cost * IDLE_SHARE).clamp(PERIOD_MIN, PERIOD_MAX),
            }
    }

    /// Also when the clock was set back.
    pub fn is_due(&self, now: Micros) -> bool {
        now >= self.due_at() || self.last_at.is_some_and(|last_at| now < last_at)
    }
}
