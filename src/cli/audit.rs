//! `audit`: is every committed part still there, and do the counts add up?

use std::io::{Read, Seek, Write};

use clap::Args;

use super::control::{ask, status_of};
use super::options::{StateFlags, StoreFlags, once_for_each_root};
use super::{Exit, at_run_time, say};
use crate::config::{Span, shown};
use crate::encode;
use crate::model::{Context, Micros, Result, now};
use crate::observe::words::{counted, grouped};
use crate::observe::{PipelineStatus, Request};
use crate::pipeline::Home;
use crate::spool::Part;
use crate::store::{Location, Store};

#[derive(Args)]
pub struct Audit {
    /// [default: all]
    pipeline: Option<String>,
    /// Read each part back, and check its checksum and its rows
    #[arg(long)]
    deep: bool,
    /// Only parts committed this recently [default: the whole ledger, 30 days]
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    #[command(flatten)]
    state: StateFlags,
    #[command(flatten)]
    store: StoreFlags,
}

impl Audit {
    pub fn run(self) -> Result<Exit> {
        let mut holds = true;
        for (home, name) in self.state.spools(self.pipeline.as_deref())? {
            holds &= self.audit(&home, &name).map_err(at_run_time)?;
        }
        Ok(Exit::done_if(holds))
    }

    fn audit(&self, home: &Home, name: &str) -> Result<bool> {
        let open =
            once_for_each_root(|root| self.store.stores_for(root, &self.state.config)?.open(root));
        let (mut parts, mut faults) = (0, 0);
        let mut after = self.since.map(|since| ((now() - since.micros()).max(0), 0));
        loop {
            let page = ledger(home, name, after)?;
            let Some(last) = page.last() else { break };
            after = Some(last.place());
            for part in &page {
                let root = Location::parse(&part.root)?;
                parts += 1;
                if let Some(fault) = self.fault(part, &*open(&root)?)? {
                    faults += 1;
                    say(format!("{}: {fault}", shown(&root.join(&part.path))));
                }
            }
        }
        say(format!("{name}: {} checked, {} at fault", counted(parts, "part"), grouped(faults)));
        let status = status_of(home)?.pipelines.into_iter().find(|status| status.name == name);
        Ok(status.is_none_or(|status| accounts_hold(&status)) && faults == 0)
    }

    fn fault(&self, part: &Part, store: &dyn Store) -> Result<Option<String>> {
        let missing = format!("missing, with its {}", counted(part.records, "record"));
        match store.published_length(&part.path)? {
            None => return Ok(Some(missing)),
            Some(length) if length != part.length => {
                return Ok(Some(format!(
                    "has {}, but {} were committed",
                    counted(length, "byte"),
                    grouped(part.length)
                )));
            }
            Some(_) if !self.deep => return Ok(None),
            Some(_) => {}
        }
        let Some(remote) = store.read(&part.path)? else { return Ok(Some(missing)) };
        let (copy, checksum) =
            download(remote).context(|| format!("cannot read back {}", part.path))?;
        if part.checksum.is_some_and(|committed| committed != checksum) {
            return Ok(Some("its checksum differs from the one committed".to_owned()));
        }
        Ok(match encode::count_rows(&part.encoding, copy) {
            Ok(rows) if rows == part.rows => None,
            Ok(rows) => Some(format!(
                "has {}, but {} were committed",
                counted(rows, "row"),
                grouped(part.rows)
            )),
            Err(error) => Some(format!("cannot be decoded: {error}")),
        })
    }
}

fn ledger(home: &Home, name: &str, after: Option<(Micros, u64)>) -> Result<Vec<Part>> {
    match ask(home, &Request::Ledger(name.to_owned(), after))? {
        Some(page) => Ok(page),
        None => home.open_spool(name, &home.lock()?)?.ledger(after),
    }
}

/// To a file with no name, since Parquet is read from its end.
fn download(mut remote: impl Read) -> std::io::Result<(std::fs::File, u32)> {
    let (mut copy, mut checksum) = (tempfile::tempfile()?, crc32fast::Hasher::new());
    let mut buffer = vec![0; 1 << 20];
    while let count @ 1.. = remote.read(&mut buffer)? {
        checksum.update(&buffer[..count]);
        copy.write_all(&buffer[..count])?;
    }
    copy.rewind()?;
    Ok((copy, checksum.finalize()))
}

fn accounts_hold(status: &PipelineStatus) -> bool {
    let totals = status.totals;
    let terms = [
        (totals.committed, "committed"),
        (status.spooled_records, "spooled"),
        (totals.rejected, "rejected"),
        (totals.filtered, "filtered"),
        (totals.quarantined, "in damaged chunks"),
    ];
    let balances = terms.iter().map(|term| term.0).sum::<u64>() == totals.read;
    let shown = &terms[..if totals.quarantined > 0 { 5 } else { 4 }];
    let sum: Vec<_> =
        shown.iter().map(|(count, what)| format!("{} {what}", grouped(*count))).collect();
    say(format!(
        "  {} read {} {}",
        grouped(totals.read),
        if balances { "=" } else { "IS NOT" },
        sum.join(" + ")
    ));
    if totals.lost_bytes > 0 {
        say(format!("  {} lost before they could be read", counted(totals.lost_bytes, "byte")));
    }
    balances && totals.quarantined == 0
}
