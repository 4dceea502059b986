//! One writer's watermark: every record older than it that this writer will ever ship on time is published.

use std::io::Read;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{HOSTS_DIRECTORY, Member, Roster};
use crate::model::{Error, Micros, Result};
use crate::spool::{Duty, Spool};
use crate::store::{Store, staging_name, sweep_staging};

const FORMAT_VERSION: u32 = 1;
const MARK_BYTES_MAX: u64 = 64 << 10;

/// The JSON file. Other releases read it: rename nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub version: u32,
    pub host: String,
    pub pipeline: String,
    /// `None` until the writer has once read all its files.
    pub watermark_micros: Option<Micros>,
    /// How far the reading, less `lateness`, was behind the writer's own clock when it wrote this.
    pub read_age_micros: Micros,
    /// It was drained, and will ship nothing more.
    pub retired: bool,
    /// What the writer knows to be holding it back.
    pub problem: Option<String>,
}

impl Mark {
    /// `None` if there is no such file.
    pub(super) fn read(store: &dyn Store, name: &str) -> Result<Option<Self>> {
        let Some(file) = store.read(&format!("{HOSTS_DIRECTORY}/{name}"))? else { return Ok(None) };
        let mut bytes = Vec::new();
        file.take(MARK_BYTES_MAX).read_to_end(&mut bytes)?;
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(mark) if mark.version == FORMAT_VERSION => Ok(Some(mark)),
            Ok(mark) => Err(Error::suspect(format!(
                "its mark has format version {}; upgrade logferry",
                mark.version
            ))),
            Err(error) => Err(Error::suspect(format!("its mark is damaged: {error}"))),
        }
    }
}

/// What the reading side reports. Take it before calling [`Reporter::report`], never during.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The start of the last scan whose every record is in the spool or beyond it.
    pub read_through: Option<Micros>,
    pub problem: Option<String>,
    pub retired: bool,
}

pub struct Reporter {
    store: Arc<dyn Store>,
    spool: Arc<Spool>,
    name: String,
    lateness: Micros,
    /// What every mark of this writer has in common.
    mark: Mark,
    /// The last watermark as the fleet saw it, which stands until the files have been read again.
    published: Option<Micros>,
    /// The mark of an earlier run has been looked for.
    resumed: bool,
}

impl Reporter {
    pub fn new(
        store: Arc<dyn Store>,
        spool: Arc<Spool>,
        host: &str,
        pipeline: &str,
        lateness: Micros,
    ) -> Self {
        // A state directory that was cloned with a machine's image must not share its mark.
        let machine = std::fs::read("/etc/machine-id").unwrap_or_default();
        let state = xxhash_rust::xxh3::xxh3_64(&[spool.id().as_bytes(), &machine].concat());
        let mark = Mark {
            version: FORMAT_VERSION,
            host: host.to_owned(),
            pipeline: pipeline.to_owned(),
            ..Mark::default()
        };
        let name = format!("{host}@{pipeline}@{state:016x}.json");
        Self { store, spool, name, lateness, mark, published: None, resumed: false }
    }

    /// Replaces the mark, and returns the watermark that the fleet now sees.
    pub fn report(&mut self, progress: Progress, now: Micros) -> Result<Option<Micros>> {
        if !self.resumed {
            self.resume()?;
        }
        let read = progress
            .read_through
            .filter(|time| *time <= now)
            .map(|time| time - self.lateness)
            .or(self.published);
        // Records move from the files to the spool to the queue, so looking in that order misses none.
        let spooled = self.spool.usage().oldest_event;
        let queue = self.spool.follow_ups(Duty::Register)?;
        let held = queue.iter().map(|owed| owed.oldest_event).chain(spooled);
        let watermark = read.map(|read| held.fold(read, Micros::min));

        let mark = Mark {
            watermark_micros: watermark,
            read_age_micros: now - read.unwrap_or(now),
            retired: progress.retired,
            problem: progress.problem,
            ..self.mark.clone()
        };
        let bytes = serde_json::to_vec(&mark).map_err(|error| Error::suspect(error.to_string()))?;
        let reported_at = self.replace(&format!("{HOSTS_DIRECTORY}/{}", self.name), &bytes)?;
        self.published =
            Member { name: self.name.clone(), reported_at, mark: Ok(mark) }.watermark();
        Ok(self.published)
    }

    pub fn mark_success(&mut self, directory: &str) -> Result<()> {
        self.replace(&success_path(directory), b"").map(drop)
    }

    pub fn has_success(&self, directory: &str) -> Result<bool> {
        Ok(self.store.published_length(&success_path(directory))?.is_some())
    }

    /// Keeps the watermark of the last run until this one has read its files.
    fn resume(&mut self) -> Result<()> {
        sweep_staging(&*self.store, self.writer())?;
        if self.published.is_none() {
            self.published = Roster::new(self.store.clone())
                .member(&self.name)?
                .and_then(|earlier| earlier.watermark());
        }
        self.resumed = true;
        Ok(())
    }

    fn replace(&mut self, path: &str, bytes: &[u8]) -> Result<Micros> {
        let staging = staging_name(self.writer());
        let replaced = self.store.replace(&staging, path, bytes);
        // After a failure there may be a staging file to sweep.
        self.resumed &= replaced.is_ok();
        replaced
    }

    fn writer(&self) -> &str {
        self.name.trim_end_matches(".json")
    }
}

fn success_path(directory: &str) -> String {
    format!("{directory}/_SUCCESS")
}
