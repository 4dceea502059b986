//! Lets pipelines take turns at work that needs much memory, so that they share one budget.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::model::lock;

/// A holder that makes no progress for this long stops counting, so a hang holds up nobody else.
const STALLED_AFTER: Duration = Duration::from_secs(2);

pub struct Turns {
    at_once: usize,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    next_ticket: u64,
    waiting: VecDeque<u64>,
    /// Each holder's ticket and last progress.
    holders: Vec<(u64, Instant)>,
}

pub struct Turn<'a> {
    turns: &'a Turns,
    ticket: u64,
}

impl Turns {
    pub const fn new(at_once: usize) -> Self {
        let state = State { next_ticket: 0, waiting: VecDeque::new(), holders: Vec::new() };
        Self { at_once, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Waits for a turn; they are given in the order of asking.
    pub fn take(&self) -> Turn<'_> {
        let mut state = self.state();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        state.waiting.push_back(ticket);
        loop {
            let busy = state.holders.iter().filter(|(_, at)| at.elapsed() < STALLED_AFTER).count();
            if busy < self.at_once && state.waiting.front() == Some(&ticket) {
                state.waiting.pop_front();
                state.holders.push((ticket, Instant::now()));
                self.changed.notify_all();
                return Turn { turns: self, ticket };
            }
            let woken = self.changed.wait_timeout(state, STALLED_AFTER / 4);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Turn<'_> {
    pub fn made_progress(&self) {
        if let Some(holder) =
            self.turns.state().holders.iter_mut().find(|holder| holder.0 == self.ticket)
        {
            holder.1 = Instant::now();
        }
    }

    pub fn is_wanted(&self) -> bool {
        !self.turns.state().waiting.is_empty()
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.state().holders.retain(|holder| holder.0 != self.ticket);
        self.turns.changed.notify_all();
    }
}
