//! `ship`, `run` and `drain`: the commands that start pipelines, and their signals.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_signal::{Signal, Signals};
use clap::Args;
use smol::channel::{Receiver, Sender};
use smol::stream::StreamExt;

use super::options::{AdHocFlags, ConfigFlag, StateFlags, TimeoutFlag, check_pipeline};
use super::summary::{ProgressBar, summarise};
use super::{Exit, at_run_time, complain, misuse, say};
use crate::config::Config;
use crate::model::{Context, Error, Result};
use crate::observe::{self, Handler, Request, systemd};
use crate::pipeline::{Mode, Service, receive_within};
use crate::store::Stores;
use crate::tail::Input;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);
const DRAINED: &str = "Drained: nothing remains, and this host is retired.";

#[derive(Args)]
pub struct Ship {
    /// Keep tailing the files
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    timeout: TimeoutFlag,
    #[command(flatten)]
    pipeline: AdHocFlags,
}

#[derive(Args)]
pub struct Run {
    /// The pipelines to run [default: all]
    #[arg(value_name = "PIPELINE")]
    pipelines: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
    /// Catch up, commit and exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    timeout: TimeoutFlag,
}

#[derive(Args)]
pub struct Drain {
    #[command(flatten)]
    state: StateFlags,
    #[command(flatten)]
    timeout: TimeoutFlag,
}

impl Ship {
    pub fn run(self) -> Result<Exit> {
        let keys = &self.pipeline.keys;
        if keys.files.is_empty() {
            misuse("ship", "name the files to ship, or - for standard input");
        }
        if keys.to.is_none() && keys.table.is_none() {
            misuse("ship", "name the destination with --to URL, or --table DB.TABLE");
        }
        self.pipeline.home()?.become_owner()?;
        let config = self.pipeline.config()?;
        let pipeline = &config.pipelines[0];
        check_pipeline(pipeline, &Stores::new(config.stores.clone()), true)?;
        let input = pipeline.reads_standard_input.then(Input::standard).transpose()?;
        // The end of standard input is the end of the job, if there is nothing else to follow.
        let ends = !self.follow || pipeline.tail.files.is_empty();
        let process = Process::start(config, Mode { follows: self.follow, ad_hoc: true }, input)?;
        let patience = self.timeout.patience();
        if ends {
            process.in_background(move |service| service.finish(patience));
        } else {
            process.in_background(|service| service.await_failure_to_start());
        }
        process.report(process.attend(None))
    }
}

impl Run {
    pub fn run(self) -> Result<Exit> {
        let load = || self.config.load(&self.pipelines);
        let process = Process::start(load()?, Mode { follows: !self.once, ad_hoc: false }, None)?;
        if self.pipelines.is_empty() {
            for left in process.service.left_behind().unwrap_or_default() {
                log::warn!(
                    "`{}` is not in the config, but its spool holds records; put it back, or use `logferry spool export`",
                    left.name
                );
            }
        }
        if self.once {
            let patience = self.timeout.patience();
            process.in_background(move |service| service.finish(patience));
            return process.report(process.attend(None));
        }
        log::info!("logferry {} is running", env!("CARGO_PKG_VERSION"));
        if let Err(error) = process.attend(Some(&load)) {
            log::warn!("stopped with records still in the spool, for the next start: {error}");
        }
        process.service.stop();
        Ok(Exit::Done)
    }
}

impl Drain {
    pub fn run(self) -> Result<Exit> {
        let home = self.state.home()?;
        if observe::ask(&home.0, &Request::Drain).map_err(at_run_time)?.is_none() {
            let mut config = self.state.config.load(&[])?;
            config.pipelines.iter_mut().for_each(|pipeline| pipeline.state_dir.clone_from(&home.0));
            let process = Process::start(
                Config { state_dir: home.0, ..config },
                Mode { follows: false, ad_hoc: false },
                None,
            )?;
            let patience = self.timeout.patience();
            process.in_background(move |service| service.drain(patience));
            let outcome = process.attend(None);
            process.service.stop();
            outcome?;
        }
        say(DRAINED);
        Ok(Exit::Done)
    }
}

enum Event {
    Reload,
    Stop,
    Ended(Result<()>),
}

/// A running service, with its sockets and signals.
struct Process {
    service: Arc<Service>,
    mode: Mode,
    events: (Sender<Event>, Receiver<Event>),
    started: Instant,
    _servers: Vec<observe::Server>,
}

impl Process {
    fn start(config: Config, mode: Mode, input: Option<Input>) -> Result<Self> {
        let started = Instant::now();
        let events = smol::channel::unbounded();
        forward_signals(events.0.clone())?;
        let (state_dir, metrics) =
            (config.state_dir.clone(), config.metrics.filter(|_| mode.follows));
        let service = Arc::new(Service::start(config, mode, input)?);
        let (answering, ended) = (service.clone(), events.0.clone());
        let handler: Handler = Arc::new(move |request| {
            let drains = matches!(request, Request::Drain);
            let reply = answering.answer(request)?;
            if drains {
                log::info!("{DRAINED}");
                let _ = ended.try_send(Event::Ended(Ok(())));
            }
            Ok(reply)
        });
        let mut servers = vec![observe::serve_control(&state_dir, handler.clone())?];
        servers
            .extend(metrics.map(|address| observe::serve_metrics(address, handler)).transpose()?);
        Ok(Self { service, mode, events, started, _servers: servers })
    }

    /// The process ends when `work` does.
    fn in_background(&self, work: impl FnOnce(&Service) -> Result<()> + Send + 'static) {
        let (service, ended) = (self.service.clone(), self.events.0.clone());
        std::thread::spawn(move || {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&service)));
            let _ = ended.try_send(Event::Ended(
                outcome.unwrap_or_else(|_| Err(Error::suspect("logferry hit a bug"))),
            ));
        });
    }

    /// Serves signals until the work ends or a stop is complete. Only a service has a config to `reload`.
    fn attend(&self, reload: Option<&dyn Fn() -> Result<Config>>) -> Result<()> {
        let bar = reload.is_none().then(|| ProgressBar::on_terminal(self.mode.follows)).flatten();
        let tick = if bar.is_some() {
            PROGRESS_EVERY
        } else {
            systemd::watchdog_interval().unwrap_or(Duration::MAX)
        };
        systemd::ready();
        loop {
            match receive_within(&self.events.1, tick) {
                None => {
                    bar.iter().for_each(|bar| bar.update(&self.service));
                    systemd::alive();
                }
                Some(Event::Reload) => reload.iter().for_each(|load| self.reload(load())),
                Some(Event::Ended(outcome)) => return outcome,
                Some(Event::Stop) => {
                    drop(bar);
                    log::info!(
                        "stopping: committing what is pending; a second signal stops at once"
                    );
                    systemd::stopping();
                    self.service.wind_down()?;
                    let interrupted = Error::retry("interrupted").hint("run it again to go on");
                    return if self.mode.follows { Ok(()) } else { Err(interrupted) };
                }
            }
        }
    }

    fn reload(&self, config: Result<Config>) {
        systemd::reloading();
        match self.service.reload(config) {
            Ok(changed) if changed.is_empty() => {
                log::info!("reloaded the config: no pipeline changed")
            }
            Ok(changed) => log::info!("reloaded the config: {} changed", changed.join(", ")),
            Err(error) => log::error!("kept the old config: {error}"),
        }
        systemd::ready();
    }

    /// Prints what each pipeline did, and picks the exit code.
    fn report(&self, outcome: Result<()>) -> Result<Exit> {
        let summary = summarise(&self.service.pipelines(), self.mode, self.started.elapsed());
        self.service.stop();
        summary.failures.iter().for_each(complain);
        outcome?;
        Ok(match summary {
            _ if !summary.failures.is_empty() => Exit::Failed,
            _ if summary.rejected > 0 => Exit::Rejects,
            _ => Exit::Done,
        })
    }
}

/// On a thread of its own, so that a second signal is heard whatever the first has started.
fn forward_signals(events: Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([Signal::Term, Signal::Int, Signal::Hup])
        .context(|| "cannot handle signals")?;
    std::thread::spawn(move || {
        let mut stopping = false;
        while let Some(Ok(signal)) = smol::block_on(signals.next()) {
            let event = if signal == Signal::Hup { Event::Reload } else { Event::Stop };
            if signal != Signal::Hup && std::mem::replace(&mut stopping, true) {
                log::warn!("stopping at once; what is spooled is kept");
                Exit::Failed.now();
            }
            let _ = events.try_send(event);
        }
    });
    Ok(())
}
