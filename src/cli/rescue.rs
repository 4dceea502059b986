//! `spool verify` and `spool export`, for a spool that no process has open.

use std::collections::BTreeMap;
use std::sync::Arc;

use clap::{Args, Subcommand};

use super::options::{StateFlags, StoreFlags, once_for_each_root};
use super::{Exit, at_run_time, complain, say};
use crate::commit::{Committer, OpenStore, Outcome, Protocol, RollPolicy, Situation, Target};
use crate::config::{self, PipelineConfig, shown};
use crate::model::{Error, Result, now};
use crate::observe::words::{counted, grouped, size};
use crate::pipeline::Home;
use crate::spool::{Part, Spool};
use crate::store::Location;

const ATTEMPTS_PER_BUCKET: u64 = 2;

#[derive(Subcommand)]
pub enum Rescue {
    /// Check every chunk against its checksum
    Verify(Verify),
    /// Commit the spooled records to another destination, in place of their own
    Export(Box<Export>),
}

#[derive(Args)]
pub struct Verify {
    /// [default: all]
    pipeline: Option<String>,
    #[command(flatten)]
    state: StateFlags,
}

#[derive(Args)]
pub struct Export {
    /// Needed if several spools hold records
    pipeline: Option<String>,
    /// Where the records go, in their usual directories
    #[arg(long, value_name = "URL")]
    to: String,
    /// Also take parts that may already be at their old destination, without asking it
    #[arg(long)]
    in_doubt: bool,
    #[command(flatten)]
    state: StateFlags,
    #[command(flatten)]
    store: StoreFlags,
}

impl Rescue {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Verify(verify) => verify.run(),
            Self::Export(export) => export.run(),
        }
    }
}

impl Verify {
    fn run(self) -> Result<Exit> {
        let mut intact = true;
        for (home, name) in self.state.spools(self.pipeline.as_deref())? {
            let lock = home.lock()?;
            let spool = home.open_spool(&name, &lock)?;
            let (found, usage) = (spool.verify()?, spool.usage());
            let (records, chunks) =
                (counted(usage.records, "record"), counted(found.chunks, "chunk"));
            say(format!(
                "{name}: {records} in {chunks} ({}), {} damaged",
                size(usage.bytes),
                grouped(found.damaged_chunks)
            ));
            if found.damaged_chunks > 0 {
                intact = false;
                let records = counted(found.damaged_records, "record");
                say(format!(
                    "  The damaged chunks hold {records}; shipping sets them aside and commits the rest"
                ));
            }
        }
        Ok(Exit::done_if(intact))
    }
}

impl Export {
    fn run(self) -> Result<Exit> {
        let root = Location::parse(&self.to)?;
        let stores = self.store.stores_for(&root, &self.state.config)?;
        stores.check(&root)?;
        let mut holding = Vec::new();
        for (home, name) in self.state.spools(self.pipeline.as_deref())? {
            if home.open_spool(&name, &home.lock()?)?.usage().buckets > 0 {
                holding.push((home, name));
            }
        }
        match &holding[..] {
            [] => say("The spool is empty."),
            [(home, name)] => return self.export(home, name, root).map_err(at_run_time),
            several => {
                let names: Vec<_> = several.iter().map(|(_, name)| name.as_str()).collect();
                return Err(Error::retry("several spools hold records")
                    .hint(format!("name one of: {}", names.join(", "))));
            }
        }
        Ok(Exit::Done)
    }

    fn export(self, home: &Home, name: &str, root: Location) -> Result<Exit> {
        home.become_owner()?;
        let lock = home.lock()?;
        let spool = Arc::new(home.open_spool(name, &lock)?);
        if self.in_doubt {
            let sealed = spool.buckets().into_iter().filter(|state| state.sealed);
            spool.unseal(&sealed.map(|state| state.id).collect::<Vec<_>>())?;
        }
        // They may hold what a query masks, and the config that says so may be gone.
        let rejects = PipelineConfig::local_rejects(&home.0, name)?;
        let target = Target {
            root: root.clone(),
            rejects: Some(rejects.clone()),
            encoding: None,
            host: config::host(None)?,
            duties: Vec::new(),
        };
        let exported = root.clone();
        let open_store: OpenStore = Arc::new(once_for_each_root(move |root| {
            // The flags are for the new destination; a part in doubt is settled by the config.
            let flags = if *root == exported { &self.store } else { &StoreFlags::default() };
            flags.stores_for(root, &self.state.config)?.open(root)
        }));
        let before = spool.usage().totals;
        let mut by_root = BTreeMap::from([(root.to_string(), (0, 0))]);
        let failure =
            commit_all(&spool, Protocol::new(spool.clone(), open_store, target), |part| {
                let (records, parts) = by_root.entry(part.root.clone()).or_default();
                (*records, *parts) = (*records + part.records, *parts + 1);
            });

        let done = spool.usage().totals.since(before);
        for (url, (records, parts)) in by_root {
            let (amount, place) = (
                format!("{} in {}", counted(records, "record"), counted(parts, "part")),
                Location::parse(&url)?,
            );
            say(match &place {
                place if *place == root => format!("Exported {amount} to {}", shown(place)),
                place if *place == rejects => {
                    format!("Kept rejects, {amount}, in {}", shown(place))
                }
                place => format!("Settled {amount} where they were sealed for, {}", shown(place)),
            });
        }
        let Some(error) = failure else { return Ok(Exit::done_if(done.quarantined == 0)) };
        say(format!("  {} kept in the spool", counted(spool.usage().records, "record")));
        if spool.buckets().iter().any(|state| state.sealed) {
            say(
                "  Some may already be at their old destination; --in-doubt exports them all the same",
            );
        }
        complain(&error);
        Ok(Exit::Failed)
    }
}

/// Returns the last error if some records remain.
fn commit_all(
    spool: &Spool,
    protocol: Protocol,
    mut committed: impl FnMut(&Part),
) -> Option<Error> {
    let policy = RollPolicy { size: RollPolicy::USUAL_SIZE, age: 0, idle: 0, lateness: 0 };
    let mut committer = Committer::new(protocol, policy, 0);
    let situation = Situation { flush_before: u64::MAX, caught_up_at: None };
    // Parts in doubt can all fail before the first of the others is tried.
    let in_doubt = spool.buckets().iter().filter(|state| state.sealed).count() as u64;
    let mut failures = 0;
    loop {
        match committer.step(situation, &now) {
            Outcome::Failed(error, _) if failures >= in_doubt + ATTEMPTS_PER_BUCKET => {
                return Some(error);
            }
            Outcome::Failed(..) => failures += 1,
            Outcome::Committed(part) => {
                failures = 0;
                part.iter().for_each(&mut committed);
            }
            Outcome::Idle(_) if spool.usage().buckets == 0 => return None,
            Outcome::Idle(_) => {}
        }
        committer.retry_now();
    }
}
