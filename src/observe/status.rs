//! The snapshot of a host. Its serialised form is what `status --json` prints: add, never rename.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Problem, Stage};
use crate::model::{Micros, Totals};
use crate::tail::FileStatus;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub host: String,
    pub running: bool,
    pub at: Micros,
    /// Why the last reload was refused.
    pub config_problem: Option<String>,
    pub pipelines: Vec<PipelineStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PipelineStatus {
    pub name: String,
    pub state: State,
    pub destination: String,
    pub files: Vec<FileStatus>,
    /// Entries of `files` in the config that match nothing.
    pub unmatched: Vec<String>,
    pub spool_bytes: u64,
    pub spool_quota: u64,
    pub spooled_records: u64,
    pub open_buckets: u64,
    pub oldest_spooled_at: Option<Micros>,
    pub next_flush_at: Option<Micros>,
    pub last_commit_at: Option<Micros>,
    pub watermark: Option<Micros>,
    pub queued_partitions: u64,
    pub totals: Totals,
    pub problems: Vec<Problem>,
    pub error_counts: BTreeMap<Stage, u64>,
}

impl PipelineStatus {
    pub fn unread_bytes(&self) -> u64 {
        self.files.iter().fold(0, |sum, file| sum.saturating_add(file.unread_bytes))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Starting,
    Running,
    Paused,
    SpoolFull,
    Restarting,
    #[default]
    Stopped,
}

impl State {
    pub const ALL: [Self; 6] = [
        Self::Starting,
        Self::Running,
        Self::Paused,
        Self::SpoolFull,
        Self::Restarting,
        Self::Stopped,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Paused => "paused",
            Self::SpoolFull => "spool_full",
            Self::Restarting => "restarting",
            Self::Stopped => "stopped",
        }
    }
}
