//! A pipeline's current problems, and the rule that keeps them from flooding the log.

use std::collections::BTreeMap;
use std::sync::Mutex;

use log::Level;
use serde::{Deserialize, Serialize};

use super::words::{counted, span};
use crate::model::{Error, HOUR, MINUTE, Micros, Response, lock};

/// The silence after a logged failure doubles from the first of these to the second.
const SILENCE_MIN: Micros = MINUTE;
const SILENCE_MAX: Micros = HOUR;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Config,
    Bucket,
    Spool,
    Commit,
    Catalog,
    Watermark,
}

impl Stage {
    pub const ALL: [Self; 6] =
        [Self::Config, Self::Bucket, Self::Spool, Self::Commit, Self::Catalog, Self::Watermark];

    pub fn name(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Bucket => "bucket",
            Self::Spool => "spool",
            Self::Commit => "commit",
            Self::Catalog => "catalog",
            Self::Watermark => "watermark",
        }
    }
}

/// An unbroken run of failures in one stage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub stage: Stage,
    /// Of the latest failure.
    pub message: String,
    pub since: Micros,
    pub count: u64,
}

pub struct Health {
    pipeline: String,
    stages: Mutex<BTreeMap<Stage, History>>,
}

impl Health {
    pub fn new(pipeline: &str) -> Self {
        Self { pipeline: pipeline.to_owned(), stages: Mutex::default() }
    }

    pub fn fail(&self, stage: Stage, error: &Error, now: Micros) {
        let line = lock(&self.stages).entry(stage).or_default().fail(stage, error, now);
        if let Some(line) = line {
            let level = if error.response == Response::Retry { Level::Warn } else { Level::Error };
            log::log!(level, "{}: {line}", self.pipeline);
        }
    }

    /// Cheap when nothing was wrong: call it after every success.
    pub fn recover(&self, stage: Stage) {
        let line = lock(&self.stages).get_mut(&stage).and_then(History::recover);
        if let Some(line) = line {
            log::info!("{}: {line}", self.pipeline);
        }
    }

    pub fn problems(&self) -> Vec<Problem> {
        lock(&self.stages).values().filter_map(|history| history.problem.clone()).collect()
    }

    pub fn error_counts(&self) -> BTreeMap<Stage, u64> {
        lock(&self.stages).iter().map(|(stage, history)| (*stage, history.failures)).collect()
    }
}

/// Repeats are told by stage and not by text, which often holds a name that is new for each attempt.
#[derive(Default)]
struct History {
    problem: Option<Problem>,
    problem_is_logged: bool,
    failures: u64,
    /// Outlasts a recovery, so that a stage that flaps is quiet too.
    logged_at: Option<Micros>,
    silence: Micros,
}

impl History {
    /// Gives the line to log, if one is due.
    fn fail(&mut self, stage: Stage, error: &Error, now: Micros) -> Option<String> {
        self.failures += 1;
        let problem =
            self.problem.get_or_insert_with(|| Problem { stage, since: now, ..Problem::default() });
        problem.count += 1;
        problem.message = error.to_string();
        if self.logged_at.is_some_and(|at| (at..at + self.silence).contains(&now)) {
            return None;
        }
        self.silence = if self.problem_is_logged { self.silence * 2 } else { SILENCE_MIN };
        self.silence = self.silence.min(SILENCE_MAX);
        (self.logged_at, self.problem_is_logged) = (Some(now), true);
        Some(match problem.count {
            1 => error.to_string(),
            count => format!(
                "{} has failed {} in {}: {error}",
                stage.name(),
                counted(count, "time"),
                span(now - problem.since)
            ),
        })
    }

    fn recover(&mut self) -> Option<String> {
        let Problem { stage, count, .. } = self.problem.take()?;
        self.silence = SILENCE_MIN;
        std::mem::take(&mut self.problem_is_logged)
            .then(|| format!("{} works again, after {}", stage.name(), counted(count, "failure")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    fn fail(history: &mut History, second: i64) -> Option<String> {
        history.fail(Stage::Commit, &Error::retry(format!("attempt {second}")), second * SECOND)
    }

    #[test]
    fn a_day_of_failures_is_a_few_lines_and_the_next_outage_is_logged_at_once() {
        let mut history = History::default();
        let lines: Vec<String> = (0..86_400).filter_map(|at| fail(&mut history, at)).collect();
        assert_eq!(lines[..2], ["attempt 0", "commit has failed 61 times in 1m: attempt 60"]);
        assert_eq!(lines.len(), 29);
        assert_eq!(history.recover().unwrap(), "commit works again, after 86,400 failures");
        assert_eq!(history.recover(), None);
        assert_eq!(fail(&mut history, 86_401).unwrap(), "attempt 86401");
    }

    #[test]
    fn a_flapping_stage_logs_two_lines_a_minute_and_counts_every_failure() {
        let mut history = History::default();
        let lines = (0..600).flat_map(|at| [fail(&mut history, at), history.recover()]);
        assert_eq!(lines.flatten().count(), 20);
        assert_eq!(history.failures, 600);
    }

    #[test]
    fn a_clock_set_back_does_not_silence_the_log() {
        let mut history = History::default();
        assert!(fail(&mut history, 86_400).is_some());
        assert!(fail(&mut history, 0).is_some());
    }
}
