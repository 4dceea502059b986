//! The pipelines of one process: starting, commanding, reloading and stopping them.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::memory::descriptor_share;
use super::{Home, HomeLock, Mode, Patience, Pipeline, stopped_status};
use crate::config::{Config, PipelineConfig, unknown_pipeline};
use crate::model::{Context, Error, Result, lock, now};
use crate::observe::{PipelineStatus, Request, Status};
use crate::store::{Location, Stores};
use crate::tail::Input;

pub struct Service {
    mode: Mode,
    home: Home,
    lock: HomeLock,
    running: Mutex<Running>,
}

struct Running {
    config: Config,
    pipelines: Vec<Pipeline>,
    refused_reload: Option<String>,
}

impl Service {
    /// The config has passed [`super::check_offline`]. Only one pipeline can have `input`.
    pub fn start(config: Config, mode: Mode, mut input: Option<Input>) -> Result<Self> {
        let home = Home(config.state_dir.clone());
        home.become_owner()?;
        let lock = home.lock()?;
        let stores = Arc::new(Stores::new(config.stores.clone()));
        let descriptors = descriptor_share(config.pipelines.len());
        let start = |pipeline: &PipelineConfig| {
            Pipeline::start(
                pipeline.clone(),
                (mode, stores.clone(), descriptors),
                input.take(),
                None,
            )
        };
        let pipelines = config.pipelines.iter().map(start).collect::<Result<_>>()?;
        Ok(Self {
            mode,
            home,
            lock,
            running: Mutex::new(Running { config, pipelines, refused_reload: None }),
        })
    }

    pub fn pipelines(&self) -> Vec<Pipeline> {
        lock(&self.running).pipelines.clone()
    }

    /// Answers the control socket.
    pub fn answer(&self, request: Request) -> Result<Value> {
        let json = |value: serde_json::Result<Value>| {
            value.map_err(|error| Error::suspect(error.to_string()))
        };
        match request {
            Request::Status => return json(serde_json::to_value(self.status())),
            Request::Ledger(name, after) => {
                let parts = match self.chosen(Some(&name)) {
                    Ok(running) => running[0].ledger(after)?,
                    Err(_) if self.home.pipelines()?.contains(&name) => {
                        self.home.open_spool(&name, &self.lock)?.ledger(after)?
                    }
                    Err(error) => return Err(error),
                };
                return json(serde_json::to_value(parts));
            }
            Request::Flush(name) => self.in_each(&self.chosen(name.as_deref())?, |pipeline| {
                pipeline.flush(Patience::USUAL)
            })?,
            Request::Pause(name) => {
                self.chosen(name.as_deref())?.iter().for_each(|pipeline| pipeline.set_paused(true))
            }
            Request::Resume(name) => {
                self.chosen(name.as_deref())?.iter().for_each(|pipeline| pipeline.set_paused(false))
            }
            Request::Drain => self.drain(Patience::USUAL)?,
        }
        Ok(Value::Null)
    }

    pub fn status(&self) -> Status {
        let (host, config_problem) = {
            let running = lock(&self.running);
            (running.config.host.clone(), running.refused_reload.clone())
        };
        let mut pipelines: Vec<_> = self.pipelines().iter().map(Pipeline::status).collect();
        pipelines.extend(self.left_behind().unwrap_or_default());
        Status { host, running: true, at: now(), config_problem, pipelines }
    }

    /// Spools that hold records but have no running pipeline, as after a rename.
    pub fn left_behind(&self) -> Result<Vec<PipelineStatus>> {
        let running = lock(&self.running);
        let mut left = Vec::new();
        for name in
            self.home.pipelines()?.iter().filter(|name| running.config.pipeline(name).is_err())
        {
            let status = stopped_status(name, &self.home.open_spool(name, &self.lock)?)?;
            left.extend((status.open_buckets + status.queued_partitions > 0).then_some(status));
        }
        Ok(left)
    }

    /// Reads to the end and commits all.
    pub fn finish(&self, patience: Patience) -> Result<()> {
        self.in_each(&self.pipelines(), |pipeline| pipeline.finish(patience))
    }

    /// For a command that follows files: it returns only if a pipeline cannot run.
    pub fn await_failure_to_start(&self) -> Result<()> {
        self.in_each(&self.pipelines(), Pipeline::await_failure_to_start)
    }

    /// Finishes, then retires the host from the fleet if nothing remains anywhere.
    pub fn drain(&self, patience: Patience) -> Result<()> {
        if lock(&self.running).config.is_partial {
            return Err(Error::retry("this process runs only some of the config's pipelines")
                .hint("stop it, then drain again"));
        }
        let pipelines = self.pipelines();
        let nothing_left = || match self.left_behind()?.first() {
            Some(left) => Err(Error::retry(format!(
                "the spool of `{}`, which is not running, still holds records",
                left.name
            ))
            .hint("put that pipeline back in the config, or use `logferry spool export`")),
            None => Ok(()),
        };
        let drained = self
            .in_each(&pipelines, |pipeline| {
                pipeline.finish(patience).and_then(|()| pipeline.check_drained())
            })
            .and_then(|()| nothing_left())
            .and_then(|()| self.in_each(&pipelines, |pipeline| pipeline.retire(patience)));
        if drained.is_err() && self.mode.follows {
            pipelines.iter().for_each(Pipeline::go_on);
        }
        drained
    }

    /// Commits what is pending, within `stop_timeout`.
    pub fn wind_down(&self) -> Result<()> {
        let timeout = lock(&self.running).config.stop_timeout;
        self.in_each(&self.pipelines(), |pipeline| pipeline.wind_down(timeout))
    }

    pub fn stop(&self) {
        self.pipelines().iter().for_each(Pipeline::stop);
    }

    /// Restarts the pipelines that changed, and returns their names. A bad config changes nothing.
    pub fn reload(&self, config: Result<Config>) -> Result<Vec<String>> {
        let mut running = lock(&self.running);
        let outcome = config.and_then(|config| self.apply(&mut running, config));
        running.refused_reload = outcome.as_ref().err().map(ToString::to_string);
        outcome
    }

    fn apply(&self, running: &mut Running, config: Config) -> Result<Vec<String>> {
        if config.state_dir != running.config.state_dir || config.metrics != running.config.metrics
        {
            return Err(Error::config("`state_dir` and `metrics` cannot change in a reload")
                .hint("restart instead"));
        }
        let stores = Arc::new(Stores::new(config.stores.clone()));
        let descriptors = descriptor_share(config.pipelines.len());
        let mut old = running.pipelines.clone();
        let (mut pipelines, mut changed) = (Vec::new(), Vec::new());
        for new in &config.pipelines {
            let place = old.iter().position(|pipeline| pipeline.config().name == new.name);
            pipelines.push(match place.map(|place| old.remove(place)) {
                Some(same)
                    if same.config() == new && !stores_differ(&same, &running.config, &config) =>
                {
                    same
                }
                predecessor => {
                    changed.push(new.name.clone());
                    Pipeline::start(
                        new.clone(),
                        (self.mode, stores.clone(), descriptors),
                        None,
                        predecessor,
                    )?
                }
            });
        }
        for removed in old {
            changed.push(removed.config().name.clone());
            let timeout = config.stop_timeout;
            std::thread::spawn(move || {
                if let Err(error) = removed.wind_down(timeout) {
                    log::warn!(
                        "{}: removed with records still in its spool: {error}",
                        removed.config().name
                    );
                }
                removed.stop();
            });
        }
        (running.config, running.pipelines) = (config, pipelines);
        Ok(changed)
    }

    fn chosen(&self, name: Option<&str>) -> Result<Vec<Pipeline>> {
        let all = self.pipelines();
        let Some(name) = name else { return Ok(all) };
        match all.iter().find(|pipeline| pipeline.config().name == name) {
            Some(pipeline) => Ok(vec![pipeline.clone()]),
            None => Err(unknown_pipeline(
                name,
                all.iter().map(|pipeline| pipeline.config().name.as_str()),
            )),
        }
    }

    /// Runs `work` for all at once, and returns the first failure after logging the others.
    fn in_each(
        &self,
        pipelines: &[Pipeline],
        work: impl Fn(&Pipeline) -> Result<()> + Sync,
    ) -> Result<()> {
        let named = |pipeline: &Pipeline| match work(pipeline) {
            outcome if self.mode.ad_hoc => outcome,
            outcome => outcome.context(|| pipeline.config().name.clone()),
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                pipelines.iter().map(|pipeline| scope.spawn(|| named(pipeline))).collect();
            let outcomes = threads.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            let mut errors = outcomes.filter_map(Result::err);
            let first = errors.next();
            errors.for_each(|error| log::error!("{error}"));
            first.map_or(Ok(()), Err)
        })
    }
}

fn stores_differ(pipeline: &Pipeline, old: &Config, new: &Config) -> bool {
    let config = pipeline.config();
    // A table can be in any store.
    if config.table.is_some() {
        return old.stores != new.stores;
    }
    let mut authorities = config.to.iter().chain(&config.rejects).filter_map(Location::authority);
    authorities.any(|authority| {
        let names = old.stores.keys().chain(new.stores.keys());
        names
            .filter(|name| authority.is_empty() || authority.starts_with(*name))
            .any(|name| old.stores.get(name) != new.stores.get(name))
    })
}
