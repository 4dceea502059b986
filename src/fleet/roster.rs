//! Reads every writer's mark, to tell whether a time span is complete.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{HOSTS_DIRECTORY, Mark};
use crate::model::{Error, HOUR, Micros, Result};
use crate::store::{Entry, Store};

/// A retired mark is kept this long, so that `--min-hosts` holds for the hours that it served.
const RETIRED_KEPT: Micros = 7 * 24 * HOUR;

#[derive(Clone, Debug)]
pub struct Member {
    /// Of the mark's file.
    pub name: String,
    /// By the store's clock.
    pub reported_at: Micros,
    /// An error if it cannot be read.
    pub mark: Result<Mark>,
}

fn host_of(mark_name: &str) -> &str {
    mark_name.split('@').next().unwrap_or_default()
}

impl Member {
    pub fn host(&self) -> &str {
        host_of(&self.name)
    }

    pub fn pipeline(&self) -> &str {
        self.name.split('@').nth(1).unwrap_or_default()
    }

    pub fn is_retired(&self) -> bool {
        self.mark.as_ref().is_ok_and(|mark| mark.retired)
    }

    /// Capped by the store's clock, so that a host whose own runs ahead cannot finish an hour early.
    pub fn watermark(&self) -> Option<Micros> {
        let mark = self.mark.as_ref().ok()?;
        let cap = self.reported_at.saturating_sub(mark.read_age_micros.max(0));
        Some(mark.watermark_micros?.min(cap))
    }

    fn is_past(&self, until: Micros) -> bool {
        self.watermark().is_some_and(|watermark| watermark >= until)
    }

    fn blocks(&self, until: Micros) -> bool {
        !self.is_past(until) && !self.is_retired()
    }
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Complete {
        hosts: usize,
    },
    /// The first writer found to be behind.
    Behind(Box<Member>),
    TooFewHosts {
        hosts: usize,
    },
}

pub struct Roster {
    store: Arc<dyn Store>,
    /// Marks as last read. Asking again reads only what could change the answer.
    known: BTreeMap<String, Member>,
}

impl Roster {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, known: BTreeMap::new() }
    }

    /// Every writer, freshly read.
    pub fn members(&self) -> Result<Vec<Member>> {
        Ok(self.list()?.iter().filter_map(|entry| self.read(entry)).collect())
    }

    pub fn laggards(&self, until: Micros) -> Result<Vec<Member>> {
        Ok(self.members()?.into_iter().filter(|member| member.blocks(until)).collect())
    }

    /// Complete once every writer is past `until`, and at least `hosts_min` hosts (and one) are.
    pub fn check(&mut self, until: Micros, hosts_min: usize) -> Result<Verdict> {
        let mut judged = BTreeMap::new();
        let mut listings = 0;
        // A listing can miss a file that is being replaced, and a host can register meanwhile:
        // go on until a second or later listing shows nobody new.
        loop {
            let mut entries = self.list()?;
            listings += 1;
            entries.retain(|entry| !judged.contains_key(&entry.name));
            if entries.is_empty() && listings > 1 {
                break;
            }
            // The writer that has been silent longest is the likeliest laggard.
            entries.sort_by_key(|entry| entry.modified);
            for entry in entries {
                match self.judge(&entry, until) {
                    Some(member) if member.blocks(until) => {
                        return Ok(Verdict::Behind(Box::new(member)));
                    }
                    member => judged.insert(entry.name, member),
                };
            }
        }
        let present = judged.values().flatten().filter(|member| member.is_past(until));
        let hosts = present.map(Member::host).collect::<BTreeSet<_>>().len();
        Ok(if hosts >= hosts_min.max(1) {
            Verdict::Complete { hosts }
        } else {
            Verdict::TooFewHosts { hosts }
        })
    }

    pub(super) fn member(&self, name: &str) -> Result<Option<Member>> {
        Ok(self.list()?.iter().find(|entry| entry.name == name).and_then(|entry| self.read(entry)))
    }

    /// Removes a dead host's marks.
    pub fn retire(&self, host: &str) -> Result<usize> {
        let entries = self.list()?;
        let own: Vec<_> = entries
            .iter()
            .filter(|entry| host_of(&entry.name) == host || entry.name == host)
            .collect();
        if own.is_empty() {
            return Err(Error::retry(format!("no host `{host}` is registered there"))
                .hint("`logferry hosts URL` lists those that are"));
        }
        own.iter().try_for_each(|entry| self.remove(&entry.name))?;
        Ok(own.len())
    }

    /// Keeps a fleet whose hosts come and go from piling up marks.
    pub fn prune_retired(&self) -> Result<()> {
        let entries = self.list()?;
        let latest = entries.iter().map(|entry| entry.modified).max().unwrap_or_default();
        let old = entries.iter().filter(|entry| entry.modified < latest - RETIRED_KEPT);
        old.filter_map(|entry| self.read(entry))
            .filter(Member::is_retired)
            .try_for_each(|member| self.remove(&member.name))
    }

    fn judge(&mut self, entry: &Entry, until: Micros) -> Option<Member> {
        let settled = |member: &&Member| {
            member.is_past(until) || member.is_retired() && member.reported_at == entry.modified
        };
        if let Some(member) = self.known.get(&entry.name).filter(settled) {
            return Some(member.clone());
        }
        let member = self.read(entry)?;
        self.known.insert(entry.name.clone(), member.clone());
        Some(member)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = self.store.list(HOSTS_DIRECTORY)?;
        entries.retain(|entry| !entry.is_directory && !entry.name.starts_with('.'));
        Ok(entries)
    }

    /// `None` if the mark was removed since it was listed.
    fn read(&self, entry: &Entry) -> Option<Member> {
        let mark = Mark::read(&*self.store, &entry.name).transpose()?;
        Some(Member { name: entry.name.clone(), reported_at: entry.modified, mark })
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.store.remove(&format!("{HOSTS_DIRECTORY}/{name}"))
    }
}
