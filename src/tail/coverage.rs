//! The time up to which everything that was written has been read.
//!
//! A busy log always has a last record that waits, so this cannot wait for a moment with nothing
//! unread. It notes what the files held at one scan, and advances once that much is read.

use super::tracks::Tracks;
use crate::model::{CursorKey, Micros};

struct Goal {
    scanned_at: Micros,
    /// The offset that each file must reach.
    ends: Vec<(CursorKey, u64)>,
}

#[derive(Default)]
pub struct Coverage {
    pub read_through: Option<Micros>,
    /// The oldest goal that is not reached, and the newest.
    goals: Vec<Goal>,
}

impl Coverage {
    /// After a full scan that could see every file.
    pub fn aim(&mut self, tracks: &Tracks, scanned_at: Micros) {
        let end = |key| {
            let cursor = &tracks[key].cursor;
            if cursor.gzip { u64::MAX } else { cursor.stamp.size }
        };
        self.goals.truncate(1);
        let ends = tracks.behind.iter().map(|&key| (key, end(key))).collect();
        self.goals.push(Goal { scanned_at, ends });
    }

    pub fn check(&mut self, tracks: &Tracks) {
        for goal in &mut self.goals {
            goal.ends.retain(|&(key, end)| {
                tracks.behind.contains(&key) && tracks[key].cursor.offset < end
            });
        }
        if let Some(reached) = self.goals.iter().rposition(|goal| goal.ends.is_empty()) {
            self.read_through = Some(self.goals[reached].scanned_at);
            self.goals.drain(..=reached);
        }
    }
}
