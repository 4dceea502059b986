//! The one definition of healthy: a host with no findings.

use serde::Serialize;

use super::words::{counted, size, span};
use super::{PipelineStatus, Problem, Stage, State, Status};
use crate::model::{MINUTE, Micros};

/// A part this long overdue, with no commit meanwhile, is stuck even if nothing has failed.
const OVERDUE_MAX: Micros = 15 * MINUTE;
/// Files that are named; the rest are counted.
const FILES_NAMED_MAX: usize = 3;

/// A reason why data is not arriving, and what to do about it.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub pipeline: Option<String>,
    pub cause: String,
    pub next_step: String,
}

pub fn findings(status: &Status) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut add = |pipeline: Option<&String>, (cause, next_step): (String, &str)| {
        found.push(Finding { pipeline: pipeline.cloned(), cause, next_step: next_step.to_owned() });
    };
    if !status.running {
        let next_step = "`systemctl start logferry` starts it; `journalctl -u logferry` says why \
                         it stopped.";
        add(None, ("The service is not running.".to_owned(), next_step));
    }
    if let Some(problem) = &status.config_problem {
        let cause = format!("The last reload was refused, so the old config is in use: {problem}");
        add(None, (cause, "Fix the config until `logferry check` passes, then reload."));
    }
    for pipeline in &status.pipelines {
        // Both write to the destination, so a failing commit explains a failing watermark.
        let cannot_commit = pipeline.problems.iter().any(|problem| problem.stage == Stage::Commit);
        let problems = pipeline.problems.iter();
        let problems = problems.filter(|p| !(cannot_commit && p.stage == Stage::Watermark));
        let failures = problems.map(|problem| of_problem(problem, status));
        let standstill = status.running.then(|| of_state(pipeline, status.at)).flatten();
        for finding in failures.chain(of_files(pipeline)).chain(standstill) {
            add(Some(&pipeline.name), finding);
        }
    }
    found
}

type CauseAndStep = (String, &'static str);

fn of_problem(problem: &Problem, status: &Status) -> CauseAndStep {
    let (effect, next_step) = match problem.stage {
        Stage::Config => ("Cannot start", "`logferry check --connect` says what to fix."),
        Stage::Bucket => ("Cannot bucket", "`logferry preview` shows where records would go."),
        Stage::Spool => (
            "Cannot use the spool",
            "Check the state directory's disk; `logferry spool verify` looks for damage.",
        ),
        Stage::Commit => (
            "Cannot commit",
            "Records wait in the spool. `logferry check --connect` tests the destination.",
        ),
        Stage::Catalog => (
            "Cannot update the table",
            "Queries miss new partitions meanwhile. `logferry check --connect` tests the table.",
        ),
        Stage::Watermark => (
            "Cannot report this host's progress",
            "`logferry check --connect` tests the destination.",
        ),
    };
    let history = match (problem.count, span(status.at - problem.since)) {
        _ if !status.running => "when it last ran".to_owned(),
        (1, age) => format!("{age} ago"),
        (count, length) => format!("{} in {length}", counted(count, "failure")),
    };
    (format!("{effect} ({history}): {}", problem.message), next_step)
}

fn of_files(pipeline: &PipelineStatus) -> Vec<CauseAndStep> {
    let mut failing = pipeline.files.iter().filter_map(|f| Some((&f.path, f.problem.as_ref()?)));
    let mut found = Vec::new();
    for (path, problem) in failing.by_ref().take(FILES_NAMED_MAX) {
        let cause = if problem.contains(path.as_str()) {
            format!("A log is not being read: {problem}")
        } else {
            format!("A log is not being read: {path}: {problem}")
        };
        found.push((cause, "Fix that, or add the file to `exclude`. Reading resumes by itself."));
    }
    let rest = failing.count() as u64;
    if rest > 0 {
        let cause = format!("{} cannot be read.", counted(rest, "more log"));
        found.push((cause, "`logferry status --json` lists every file."));
    }
    found
}

fn of_state(pipeline: &PipelineStatus, now: Micros) -> Option<CauseAndStep> {
    match pipeline.state {
        State::Starting => None,
        State::Paused => {
            Some(("Paused by an operator.".to_owned(), "`logferry resume` ends that."))
        }
        State::SpoolFull => Some((
            format!(
                "The spool is full ({} of {}), so reading waits. Logs that are deleted meanwhile \
                 are lost.",
                size(pipeline.spool_bytes),
                size(pipeline.spool_quota)
            ),
            "Restore the destination, free the disk, or raise `spool_size` and reload.",
        )),
        // The failure is the better explanation of what follows.
        _ if !pipeline.problems.is_empty() => None,
        State::Restarting => {
            Some(("The pipeline is restarting.".to_owned(), "`journalctl -u logferry` says why."))
        }
        State::Stopped => (pipeline.open_buckets > 0).then(|| {
            let cause = "Its spool holds records, but the service does not run it.".to_owned();
            (cause, "Run that pipeline or `ship` again, or use `logferry spool export`.")
        }),
        State::Running => {
            let overdue = now - pipeline.next_flush_at?.max(pipeline.last_commit_at.unwrap_or(0));
            (overdue > OVERDUE_MAX).then(|| {
                let cause = format!("A part has been due for {} with no commit.", span(overdue));
                (cause, "`logferry flush` commits now, or says what stops it.")
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HOUR;

    fn causes(pipeline: PipelineStatus) -> Vec<String> {
        let status =
            Status { running: true, at: 9 * HOUR, pipelines: vec![pipeline], ..Status::default() };
        findings(&status).into_iter().map(|finding| finding.cause).collect()
    }

    #[test]
    fn an_overdue_part_is_a_finding_only_when_nothing_is_being_committed() {
        let due = |next_flush_at, last_commit_at| {
            let state = State::Running;
            causes(PipelineStatus { state, next_flush_at, last_commit_at, ..Default::default() })
        };
        assert!(due(None, Some(0)).is_empty());
        assert!(due(Some(10 * HOUR), Some(0)).is_empty());
        assert!(due(Some(HOUR), Some(9 * HOUR - MINUTE)).is_empty());
        assert_eq!(due(Some(8 * HOUR), None), ["A part has been due for 1h00m with no commit."]);
    }

    #[test]
    fn every_state_in_which_nothing_is_read_is_a_finding() {
        for state in State::ALL {
            let found = causes(PipelineStatus { state, open_buckets: 1, ..Default::default() });
            assert_eq!(found.is_empty(), matches!(state, State::Starting | State::Running));
        }
    }
}
