//! The thread that commits due buckets.

use super::memory::release_memory;
use super::shared::{Shared, until};
use crate::commit::{Committer, Outcome};
use crate::model::{Micros, Response, now};
use crate::observe::Stage;

pub(super) fn deliver(shared: &Shared, mut committer: Committer) {
    let mut flushes_seen = 0;
    // Starting up counts as work.
    let mut has_worked = true;
    loop {
        let (situation, appends, flushes) = {
            let live = shared.live();
            if live.halt {
                return;
            }
            (live.situation, live.appends, live.flushes)
        };
        if std::mem::replace(&mut flushes_seen, flushes) != flushes {
            committer.retry_now();
        }
        match committer.step(situation, &now) {
            Outcome::Committed(part) => {
                part.iter().for_each(|part| {
                    log::debug!("committed {} records as {}/{}", part.records, part.root, part.path)
                });
                has_worked = true;
                if committer.problem().is_none() {
                    shared.recover(Stage::Commit);
                }
                shared.update(|live| {
                    live.commits += 1;
                    // The store is reachable, whatever some other bucket suffers.
                    live.troubles.remove(&Stage::Commit);
                });
            }
            Outcome::Failed(error, since) => {
                let hopeless = error.response != Response::Retry && committer.is_stuck();
                shared.fail_with(Stage::Commit, error, since, hopeless);
            }
            Outcome::Idle(next_at) => {
                if shared.mode.follows && std::mem::take(&mut has_worked) {
                    release_memory();
                }
                shared.live().next_flush_at = next_at;
                drop(shared.wait(until(next_at.unwrap_or(Micros::MAX)), |live| {
                    live.halt
                        || (live.situation, live.appends, live.flushes)
                            != (situation, appends, flushes)
                }));
            }
        }
    }
}
