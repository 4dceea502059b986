//! The thread that tells the fleet how far this pipeline is, and marks finished buckets.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::shared::Shared;
use super::snapshot::file_statuses;
use crate::commit::backoff;
use crate::fleet::{Progress, Reporter, Roster, Verdict};
use crate::model::{Micros, Result, SECOND, now};
use crate::observe::Stage;
use crate::spool::{Duty, FollowUp, Spool};
use crate::store::{Location, Store};

const RETRY_MAX: Micros = 15 * SECOND;

pub(super) struct Herald<'a> {
    shared: &'a Shared,
    spool: &'a Spool,
    root: String,
    store: Arc<dyn Store>,
    reporter: Reporter,
}

impl<'a> Herald<'a> {
    pub fn new(shared: &'a Shared, spool: &'a Arc<Spool>, root: &Location) -> Result<Self> {
        let (config, store) = (&shared.config, shared.stores.open(root)?);
        let reporter = Reporter::new(
            store.clone(),
            spool.clone(),
            &config.parse.host,
            &config.name,
            config.roll.lateness,
        );
        Ok(Self { shared, spool, root: root.to_string(), store, reporter })
    }

    pub fn run(mut self) {
        let interval = self.shared.config.watermark_interval;
        let mut failures = 0;
        loop {
            let (request, began_at) = (self.shared.live().reports.made, now());
            let pause = match self.report() {
                Ok(()) => {
                    failures = 0;
                    self.shared.recover(Stage::Watermark);
                    self.shared.update(|live| live.reports.served = request);
                    interval
                }
                Err(error) => {
                    failures += 1;
                    self.shared.fail(Stage::Watermark, error, began_at);
                    backoff(failures, interval.min(RETRY_MAX), &mut fastrand::Rng::new())
                }
            };
            self.shared.update(|live| live.has_tried_to_report = true);
            let pause = Duration::from_micros(pause as u64);
            if self.shared.wait(pause, |live| live.halt || live.reports.made != request).halt {
                return;
            }
        }
    }

    fn report(&mut self) -> Result<()> {
        if self.shared.mode.ad_hoc {
            return self.mark_finished_buckets(Micros::MAX);
        }
        let progress = self.progress();
        let retired = progress.retired;
        let watermark = self.reporter.report(progress, now())?;
        self.shared.update(|live| (live.watermark, live.has_tried_to_report) = (watermark, true));
        if retired {
            Roster::new(self.store.clone()).prune_retired()?;
        }
        self.mark_finished_buckets(if retired {
            Micros::MAX
        } else {
            watermark.unwrap_or(Micros::MIN)
        })
    }

    fn progress(&self) -> Progress {
        let (read_through, retired, paused) = {
            let live = self.shared.live();
            (live.read_through, live.retired, live.paused)
        };
        let read_through = read_through
            .map(|(at, instant)| at.min(now() - instant.elapsed().as_micros() as Micros));
        let files = file_statuses(self.shared).0;
        let unreadable =
            files.into_iter().find_map(|file| Some(format!("{}: {}", file.path, file.problem?)));
        let failing = self
            .shared
            .health
            .problems()
            .into_iter()
            .find(|problem| problem.stage != Stage::Watermark);
        let problem = paused
            .then(|| "reading is paused".to_owned())
            .or(failing.map(|problem| problem.message))
            .or(unreadable);
        // An error can quote a record, and with it what the query would have masked.
        let discreet = |_| "see `logferry status` on the host".to_owned();
        let problem =
            if self.shared.config.sql.is_some() { problem.map(discreet) } else { problem };
        Progress { read_through, problem, retired }
    }

    /// Looks at no span that this pipeline has not finished itself, which keeps the fleet's reads few.
    fn mark_finished_buckets(&mut self, own_watermark: Micros) -> Result<()> {
        let mut by_end: BTreeMap<Micros, Vec<FollowUp>> = BTreeMap::new();
        let (ours, elsewhere): (Vec<_>, Vec<_>) = self
            .spool
            .follow_ups(Duty::MarkSuccess)?
            .into_iter()
            .partition(|owed| owed.root == self.root);
        if !elsewhere.is_empty() {
            self.spool.discharge(&elsewhere)?;
        }
        for owed in ours {
            by_end.entry(owed.span_end.unwrap_or(Micros::MAX)).or_default().push(owed);
        }
        let mut roster = Roster::new(self.store.clone());
        for (end, buckets) in by_end.range(..=own_watermark) {
            let mut complete = false;
            for owed in buckets {
                if !self.reporter.has_success(&owed.directory)? {
                    complete =
                        complete || matches!(roster.check(*end, 1)?, Verdict::Complete { .. });
                    if !complete {
                        return Ok(());
                    }
                    self.reporter.mark_success(&owed.directory)?;
                }
            }
            self.spool.discharge(buckets)?;
        }
        Ok(())
    }
}
