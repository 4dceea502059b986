//! Keeps a field with endless values from flooding the destination with directories.

use std::sync::Mutex;

use foldhash::HashMap;

use crate::model::{Error, HOUR, Micros, lock};

/// A value that is not seen for this long counts as new again.
const HOURS_REMEMBERED: i64 = 24;

pub struct NewValues {
    per_hour_max: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    hour: i64,
    new_this_hour: u32,
    refused_this_hour: bool,
    seen: SeenValues,
    /// `seen` has changed since it was last stored.
    is_unsaved: bool,
}

/// The hour in which each value's hash was last seen.
pub type SeenValues = HashMap<u64, i64>;

impl NewValues {
    pub fn new(per_hour_max: u32) -> Self {
        Self { per_hour_max, state: Mutex::default() }
    }

    pub fn admit(&self, values: &[u8], now: Micros) -> Result<(), String> {
        let mut state = lock(&self.state);
        let hour = now / HOUR;
        if hour != state.hour {
            state.seen.retain(|_, last| hour - *last < HOURS_REMEMBERED);
            (state.hour, state.new_this_hour, state.refused_this_hour) = (hour, 0, false);
        }
        let hash = xxhash_rust::xxh3::xxh3_64(values);
        if !state.seen.contains_key(&hash) {
            if state.new_this_hour >= self.per_hour_max {
                state.refused_this_hour = true;
                return Err(self.reason());
            }
            state.new_this_hour += 1;
        }
        state.is_unsaved |= state.seen.insert(hash, hour) != Some(hour);
        Ok(())
    }

    pub fn recall(&self, seen: SeenValues) {
        lock(&self.state).seen = seen;
    }

    /// Has `store` keep what to [`recall`](Self::recall) after a restart, if that has changed.
    pub fn save(&self, store: impl FnOnce(&SeenValues) -> bool) {
        let mut state = lock(&self.state);
        state.is_unsaved = state.is_unsaved && !store(&state.seen);
    }

    /// Set while `max_buckets` is turning records away.
    pub fn overflow(&self, now: Micros) -> Option<Error> {
        let state = lock(&self.state);
        (state.refused_this_hour && state.hour == now / HOUR).then(|| {
            Error::config(format!("records are going to the rejects: {}", self.reason()))
                .hint("use a field with fewer values in `bucket`, or raise `max_buckets`")
        })
    }

    fn reason(&self) -> String {
        format!(
            "the fields in `bucket` had over {} new values this hour (max_buckets)",
            self.per_hour_max
        )
    }
}
