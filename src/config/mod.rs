//! Turns the config file or the flags into each stage's checked options, once.

mod file;
mod keys;
mod pipeline;
mod units;
mod variables;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub use file::ConfigFile;
pub use keys::PipelineKeys;
pub use pipeline::{PipelineConfig, Start, shown};
pub use units::{Span, parse_time};
pub use variables::substitute;

use crate::model::{Error, Result};
use crate::store::StoreOptions;

pub const DEFAULT_PATH: &str = "/etc/logferry/config.toml";
const DEFAULT_STOP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub state_dir: PathBuf,
    pub host: String,
    pub metrics: Option<SocketAddr>,
    pub stop_timeout: Duration,
    pub stores: BTreeMap<String, StoreOptions>,
    pub pipelines: Vec<PipelineConfig>,
    /// The file has more pipelines than were chosen.
    pub is_partial: bool,
}

impl Config {
    /// The config of a command that has only flags.
    pub fn of_one(pipeline: PipelineConfig, stores: BTreeMap<String, StoreOptions>) -> Self {
        Self {
            state_dir: pipeline.state_dir.clone(),
            host: pipeline.parse.host.clone(),
            metrics: None,
            stop_timeout: DEFAULT_STOP_TIMEOUT,
            stores,
            pipelines: vec![pipeline],
            is_partial: false,
        }
    }

    pub fn pipeline(&self, name: &str) -> Result<&PipelineConfig> {
        let names = self.pipelines.iter().map(|pipeline| pipeline.name.as_str());
        let found = self.pipelines.iter().find(|pipeline| pipeline.name == name);
        found.ok_or_else(|| unknown_pipeline(name, names))
    }
}

pub fn unknown_pipeline<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::config(format!("there is no pipeline `{name}`"))
        .hint(crate::model::suggestion(name, known))
}

/// The stated directory, else systemd's, else the user's.
pub fn state_dir(stated: Option<PathBuf>) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let users = || {
        let fallback = || Some(std::env::home_dir()?.join(".local/state"));
        Some(variable("XDG_STATE_HOME").map(PathBuf::from).or_else(fallback)?.join("logferry"))
    };
    let directory = stated
        .or_else(|| std::env::split_paths(&variable("STATE_DIRECTORY")?).next())
        .or_else(users)
        .ok_or_else(|| {
            Error::config("there is no home directory to keep state in").hint("set `state_dir`")
        })?;
    std::path::absolute(&directory)
        .map_err(|error| Error::config(format!("`state_dir` is no path: {error}")).key("state_dir"))
}

/// The stated name, else the machine's. It goes into file names, so it is kept plain.
pub fn host(stated: Option<String>) -> Result<String> {
    match stated {
        Some(name) => check_name(&name).map(|()| name).map_err(|error| error.key("host")),
        None => {
            let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
            Ok(name.replace(|c| !is_name_character(c), "-"))
        }
    }
}

fn check_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.len() <= 96 && name.chars().all(is_name_character) {
        return Ok(());
    }
    Err(Error::config(format!("`{name}` cannot be part of a file's name"))
        .hint("use up to 96 letters, digits, `-`, `_` and `.`, with a letter or digit first"))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}
