//! `wait` and `hosts`.

use std::time::{Duration, Instant};

use clap::Args;
use jiff::tz::TimeZone;

use super::grid::print_grid;
use super::options::{ConfigFlag, StoreFlags};
use super::{Exit, at_run_time, say};
use crate::config::{Span, parse_time};
use crate::fleet::{Member, Roster, Verdict};
use crate::model::{Error, Micros, Response, Result, SECOND, now, timestamp_of};
use crate::observe::words::{counted, span};
use crate::store::Location;

/// Polling slows from the first of these to the second, to spare the NameNode.
const POLL_FIRST: Duration = Duration::from_millis(200);
const POLL_MAX: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Wait {
    /// The destination's root
    url: String,
    /// The end of the time span, like 2026-03-01T23:00:00Z; in UTC if it has no offset
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_time(text, &TimeZone::UTC))]
    until: Micros,
    /// Also wait until this many hosts are past that time
    #[arg(long, value_name = "N", default_value_t = 1)]
    min_hosts: usize,
    /// Give up after this long, naming the laggards; 0 looks once [default: never]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    store: StoreFlags,
}

#[derive(Args)]
pub struct Hosts {
    /// The destination's root
    url: String,
    /// Stop waiting for this host. Whatever it has not shipped is missing or will be late
    #[arg(long, value_name = "HOST")]
    retire: Option<String>,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    store: StoreFlags,
}

fn roster(url: &str, store: &StoreFlags, config: &ConfigFlag) -> Result<Roster> {
    let root = Location::parse(url)?;
    Ok(Roster::new(store.stores_for(&root, config)?.open(&root)?))
}

impl Wait {
    pub fn run(self) -> Result<Exit> {
        let mut roster = roster(&self.url, &self.store, &self.config)?;
        let deadline = self.timeout.map(|timeout| Instant::now() + timeout.0);
        let (mut poll, mut has_warned) = (POLL_FIRST, false);
        loop {
            let verdict = roster.check(self.until, self.min_hosts);
            let left = deadline
                .map_or(poll, |deadline| deadline.saturating_duration_since(Instant::now()));
            match verdict {
                Ok(Verdict::Complete { hosts }) => {
                    say(format!(
                        "Complete up to {}, on {}",
                        time(self.until),
                        counted(hosts as u64, "host")
                    ));
                    return Ok(Exit::Done);
                }
                Ok(verdict) if left.is_zero() => return Err(self.explain(&roster, &verdict)),
                Ok(_) => {}
                Err(error) if left.is_zero() || error.response == Response::FixConfig => {
                    return Err(at_run_time(error));
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    log::warn!("still trying: {error}")
                }
                Err(_) => {}
            }
            std::thread::sleep(poll.min(left));
            poll = poll.mul_f32(1.25).min(POLL_MAX);
        }
    }

    fn explain(&self, roster: &Roster, verdict: &Verdict) -> Error {
        let incomplete = format!("not complete up to {}", time(self.until));
        match verdict {
            Verdict::Behind(first) => {
                let laggards = roster.laggards(self.until).ok().filter(|all| !all.is_empty());
                let laggards = laggards.unwrap_or_else(|| vec![(**first).clone()]);
                print_members(&laggards);
                let mut hosts: Vec<_> = laggards.iter().map(Member::host).collect();
                hosts.dedup();
                Error::retry(format!("{incomplete}: waiting for {}", hosts.join(", ")))
                    .hint("run `logferry status` there; if a host is gone for good, `logferry hosts URL --retire HOST`")
            }
            Verdict::TooFewHosts { hosts } | Verdict::Complete { hosts } => {
                let (found, wanted) = (counted(*hosts as u64, "host"), self.min_hosts.max(1));
                Error::retry(format!("{incomplete}: {found} past that time, of at least {wanted}"))
                    .hint("check the URL; hosts register there when `logferry run` starts")
            }
        }
    }
}

impl Hosts {
    pub fn run(self) -> Result<Exit> {
        let roster = roster(&self.url, &self.store, &self.config)?;
        if let Some(host) = &self.retire {
            let marks = roster.retire(host).map_err(at_run_time)?;
            say(format!(
                "Retired {host} ({}). If it runs again, it registers again.",
                counted(marks as u64, "mark")
            ));
            return Ok(Exit::Done);
        }
        match &roster.members().map_err(at_run_time)?[..] {
            [] => say("No host is registered there."),
            members => print_members(members),
        }
        Ok(Exit::Done)
    }
}

fn print_members(members: &[Member]) {
    let row = |member: &Member| {
        let note = match &member.mark {
            Ok(mark) if mark.retired => "retired".to_owned(),
            Ok(mark) => mark.problem.clone().unwrap_or_default(),
            Err(error) => error.message.clone(),
        };
        let watermark = member.watermark().map_or("none yet".to_owned(), time);
        let reported = format!("{} ago", span(now() - member.reported_at));
        vec![member.host().to_owned(), member.pipeline().to_owned(), watermark, reported, note]
    };
    let header =
        ["HOST", "PIPELINE", "COMPLETE UP TO", "REPORTED", "NOTE"].map(String::from).to_vec();
    print_grid(&[header].into_iter().chain(members.iter().map(row)).collect::<Vec<_>>(), None);
}

fn time(time: Micros) -> String {
    timestamp_of(time.div_euclid(SECOND) * SECOND).to_string()
}
