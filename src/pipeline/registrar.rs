//! The thread that talks to the catalog: it empties the queue of partitions, and notices a changed table.

use super::shared::{Shared, until};
use super::{Plan, TableLink};
use crate::catalog::{Partition, Table};
use crate::commit::backoff;
use crate::model::{Context, MINUTE, Micros, Response, Result, SECOND, now};
use crate::observe::Stage;
use crate::spool::{Duty, FollowUp, Spool};

const REFRESH_EVERY: Micros = MINUTE;
const RETRY_MAX: Micros = 15 * SECOND;
const BATCH_PARTITIONS: usize = 100;

pub(super) struct Registrar<'a> {
    pub shared: &'a Shared,
    pub spool: &'a Spool,
    pub link: &'a TableLink,
    /// As the running plan has it.
    pub table: &'a Table,
}

impl Registrar<'_> {
    pub fn run(&self) {
        let mut refresh_at = if self.shared.mode.follows { now() } else { Micros::MAX };
        let mut unusable = None;
        let mut failures = 0;
        loop {
            let (commits, request) =
                self.shared.update(|live| (live.commits, live.registrations.made));
            let began_at = now();
            let refreshes = until(refresh_at).is_zero();
            if refreshes {
                refresh_at = began_at + REFRESH_EVERY;
                unusable = self.refresh().err();
            }
            let registered = self.register(failures);
            failures = if registered.is_ok() { 0 } else { failures + 1 };
            match (registered, &unusable) {
                (Err(error), _) => {
                    let hopeless = error.response != Response::Retry && failures > 2;
                    self.shared.fail_with(Stage::Catalog, error, began_at, hopeless);
                }
                (Ok(()), Some(error)) if refreshes => {
                    self.shared.health.fail(Stage::Catalog, error, now())
                }
                (Ok(()), Some(_)) => {}
                (Ok(()), None) => self.shared.recover(Stage::Catalog),
            }
            let mut wake_at = refresh_at;
            if self.shared.live().halt {
                return;
            } else if failures == 0 {
                self.shared.update(|live| live.registrations.served = request);
            } else {
                wake_at =
                    wake_at.min(now() + backoff(failures, RETRY_MAX, &mut fastrand::Rng::new()));
            }
            drop(self.shared.wait(until(wake_at), |live| {
                live.halt
                    || live.registrations.made != request
                    || failures == 0 && live.commits != commits
            }));
        }
    }

    /// Restarts the pipeline on a changed table, if it can still be filled.
    fn refresh(&self) -> Result<()> {
        let table = self.link.fetch()?;
        if table != *self.table {
            Plan::new(&self.shared.config, Some(&table), None)
                .context(|| "the table has changed, and records are still written as before")?;
            self.link.remember(self.spool, &table)?;
            log::info!(
                "{}: the table {} has changed; new records follow it",
                self.shared.config.name,
                table.name
            );
            self.shared.command(|live| live.halt = true);
        }
        Ok(())
    }

    fn register(&self, failures: u32) -> Result<()> {
        let mut owed = self.spool.follow_ups(Duty::Register)?;
        // One partition that the catalog refuses fails its whole batch, often with an error that
        // looks like an outage. Singly and in a new order each time, it holds up no other.
        let at_once = if failures < 2 { BATCH_PARTITIONS } else { 1 };
        fastrand::shuffle(&mut owed);
        let mut outcome = Ok(());
        for batch in owed.chunks(at_once).take_while(|_| !self.shared.live().halt) {
            match self.add(batch) {
                Err(error) if error.response == Response::Retry => return Err(error),
                added => outcome = outcome.and(added),
            }
        }
        outcome
    }

    fn add(&self, owed: &[FollowUp]) -> Result<()> {
        let partitions: Vec<_> =
            owed.iter().map(|owed| Partition { directory: owed.directory.clone() }).collect();
        self.link.catalog.add_partitions(self.table, &partitions)?;
        self.spool.discharge(owed)
    }
}
