//! `status`, `flush`, `pause` and `resume`.

use clap::Args;
use serde::de::DeserializeOwned;

use super::options::StateFlags;
use super::{Exit, at_run_time, say};
use crate::config;
use crate::model::{Error, Result, now};
use crate::observe::{self, Request, StatusView};
use crate::pipeline::{Home, stopped_status};

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    view: StatusView,
    #[command(flatten)]
    state: StateFlags,
}

#[derive(Args)]
pub struct Control {
    /// [default: all]
    pipeline: Option<String>,
    #[command(flatten)]
    state: StateFlags,
}

impl Status {
    pub fn run(self) -> Result<Exit> {
        let home = self.state.home()?;
        let fetch = || {
            let mut whole = status_of(&home)?;
            let has_service = !home.pipelines()?.is_empty();
            for ad_hoc in &home.with_ad_hoc()?[1..] {
                let mut status = status_of(ad_hoc)?;
                // Beside a service, a `ship` that is over and done is no news.
                if has_service && !status.running {
                    status.pipelines.retain(|pipeline| pipeline.open_buckets > 0);
                }
                whole.running |= status.running && !has_service;
                whole.pipelines.extend(status.pipelines);
            }
            Ok(whole)
        };
        let healthy = observe::show_status(&self.view, &fetch).map_err(at_run_time)?;
        Ok(Exit::done_if(healthy || !self.view.check))
    }
}

impl Control {
    pub fn send(self, request: fn(Option<String>) -> Request, done: &str) -> Result<Exit> {
        let home = self.state.home()?;
        let mut answered = false;
        for home in home.with_ad_hoc()? {
            if self.pipeline.as_ref().is_none_or(|name| {
                !answered && (home.0.ends_with(name) || !name.starts_with("ship-"))
            }) {
                answered |= observe::ask(&home.0, &request(self.pipeline.clone()))
                    .map_err(at_run_time)?
                    .is_some();
            }
        }
        if !answered {
            return Err(Error::retry(format!(
                "no logferry is running on the state in {}",
                home.0.display()
            ))
            .hint("start the service, or use `logferry run --once`"));
        }
        say(format!("{done} {}.", self.pipeline.as_deref().unwrap_or("all pipelines")));
        Ok(Exit::Done)
    }
}

/// `None` if no service is listening.
pub fn ask<T: DeserializeOwned>(home: &Home, request: &Request) -> Result<Option<T>> {
    let unreadable = |error| {
        Error::retry(format!("cannot read the service's answer: {error}"))
            .hint("restart it after an upgrade")
    };
    observe::ask(&home.0, request)?
        .map(|reply| serde_json::from_value(reply).map_err(unreadable))
        .transpose()
}

pub fn status_of(home: &Home) -> Result<observe::Status> {
    if let Some(status) = ask(home, &Request::Status)? {
        return Ok(status);
    }
    let mut status = observe::Status { host: config::host(None)?, at: now(), ..Default::default() };
    let names = home.pipelines()?;
    if names.is_empty() {
        return Ok(status);
    }
    // A service that holds the lock without answering was just starting.
    let lock = match home.lock() {
        Ok(lock) => lock,
        Err(error) => return ask(home, &Request::Status)?.ok_or(error),
    };
    for name in names {
        status.pipelines.push(stopped_status(&name, &home.open_spool(&name, &lock)?)?);
    }
    Ok(status)
}
