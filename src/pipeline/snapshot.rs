//! A pipeline's status, from its threads while it runs and from its spool when it does not.

use std::sync::TryLockError;
use std::time::{Duration, Instant};

use super::shared::Shared;
use crate::config::shown;
use crate::model::{Result, now};
use crate::observe::{PipelineStatus, Problem, Stage, State};
use crate::spool::{Duty, Spool};
use crate::tail::FileStatus;

/// What the pipeline last said of itself, for `status` while it is stopped.
const STATUS_NOTE: &str = "status";

pub(super) fn status(shared: &Shared) -> PipelineStatus {
    let (files, unmatched) = file_statuses(shared);
    let live = shared.live();
    let root = live.plan.as_ref().and_then(|plan| plan.root.as_ref());
    let status = PipelineStatus {
        name: shared.config.name.clone(),
        state: if live.paused { State::Paused } else { live.state },
        destination: root.map(shown).or(shared.config.destination()).unwrap_or_default(),
        files,
        unmatched,
        spool_quota: shared.config.spool_size,
        next_flush_at: live.next_flush_at,
        watermark: live.watermark,
        problems: shared.health.problems(),
        error_counts: shared.health.error_counts(),
        ..PipelineStatus::default()
    };
    let Some(spool) = live.spool.clone() else { return status };
    drop(live);
    with_spool(status.clone(), &spool).unwrap_or_else(|error| {
        let problem =
            Problem { stage: Stage::Spool, message: error.to_string(), since: now(), count: 1 };
        PipelineStatus { problems: [status.problems, vec![problem]].concat(), ..status }
    })
}

/// The files, and the globs that match none. A hung filesystem must not hang the caller too.
pub(super) fn file_statuses(shared: &Shared) -> (Vec<FileStatus>, Vec<String>) {
    let start = Instant::now();
    let tailer = loop {
        match shared.tailer.try_lock() {
            Ok(tailer) => break tailer,
            Err(TryLockError::Poisoned(poisoned)) => break poisoned.into_inner(),
            Err(TryLockError::WouldBlock) if start.elapsed() < Duration::from_secs(3) => {
                std::thread::sleep(Duration::from_millis(1));
            }
            Err(TryLockError::WouldBlock) => {
                let problem = Some(
                    "a scan or read has not returned for seconds; is the filesystem hung?"
                        .to_owned(),
                );
                let path = shared.config.tail.files.join(", ");
                return (vec![FileStatus { path, unread_bytes: 0, problem }], Vec::new());
            }
        }
    };
    tailer.as_ref().map(|tailer| (tailer.files(), tailer.unmatched())).unwrap_or_default()
}

/// Leaves what `status` shows while the pipeline is stopped. Without it nothing is lost.
pub(super) fn save_status(shared: &Shared) {
    let mut status = status(shared);
    status.files.retain(|file| file.problem.is_some() || file.unread_bytes > 0);
    status.files.truncate(100);
    let spool = shared.live().spool.clone();
    if let Some(Err(error)) = spool.map(|spool| spool.set_note(STATUS_NOTE, &status)) {
        log::debug!("{error}");
    }
}

pub fn stopped_status(name: &str, spool: &Spool) -> Result<PipelineStatus> {
    let last: PipelineStatus = spool.note(STATUS_NOTE)?.unwrap_or_default();
    let status = PipelineStatus {
        name: name.to_owned(),
        state: State::Stopped,
        next_flush_at: None,
        ..last
    };
    with_spool(status, spool)
}

fn with_spool(status: PipelineStatus, spool: &Spool) -> Result<PipelineStatus> {
    let usage = spool.usage();
    Ok(PipelineStatus {
        spool_bytes: usage.bytes,
        spooled_records: usage.records,
        open_buckets: usage.buckets,
        oldest_spooled_at: usage.oldest_spooled_at,
        totals: usage.totals,
        last_commit_at: spool.last_commit_at()?,
        queued_partitions: spool.follow_ups(Duty::Register)?.len() as u64,
        ..status
    })
}
