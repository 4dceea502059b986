//! Flags that several commands share.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use clap::Args;

use crate::config::{self, Config, ConfigFile, DEFAULT_PATH, PipelineConfig, PipelineKeys, Span};
use crate::model::{Error, Result, lock};
use crate::pipeline::{Home, Patience, TableLink, check_offline};
use crate::store::{Location, Store, StoreOptions, Stores};

#[derive(Args, Clone)]
pub struct ConfigFlag {
    /// The config file [default: /etc/logferry/config.toml]
    #[arg(short, long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFlag {
    pub fn file(&self) -> Result<ConfigFile> {
        ConfigFile::read(self.config.as_deref().unwrap_or(Path::new(DEFAULT_PATH)))
    }

    /// For commands that can do without one.
    pub fn file_if_any(&self) -> Result<Option<ConfigFile>> {
        (self.config.is_some() || Path::new(DEFAULT_PATH).exists()).then(|| self.file()).transpose()
    }

    /// The config with only the `chosen` pipelines, or all, each checked as far as can be offline.
    pub fn load(&self, chosen: &[String]) -> Result<Config> {
        let file = self.file()?;
        let mut config = file.config()?;
        chosen.iter().try_for_each(|name| config.pipeline(name).map(drop))?;
        let is_chosen =
            |pipeline: &PipelineConfig| chosen.is_empty() || chosen.contains(&pipeline.name);
        config.is_partial = !config.pipelines.iter().all(is_chosen);
        config.pipelines.retain(is_chosen);
        if config.pipelines.is_empty() {
            let error = Error::config("there are no pipelines")
                .hint("add a [pipelines.NAME] with `files` and `to`");
            return Err(file.locate(error, None));
        }
        let stores = Stores::new(config.stores.clone());
        for pipeline in &config.pipelines {
            let checked = if pipeline.reads_standard_input {
                Err(Error::config("only `ship` can read standard input").key("files"))
            } else {
                check_pipeline(pipeline, &stores, false)
            };
            checked.map_err(|error| file.locate(error, Some(&pipeline.name)))?;
        }
        Ok(config)
    }
}

pub fn check_pipeline(pipeline: &PipelineConfig, stores: &Stores, may_infer: bool) -> Result<()> {
    check_offline(pipeline, stores, may_infer)?;
    TableLink::new(pipeline, stores).map(drop)
}

/// Finds a state directory that is in use, or was.
#[derive(Args)]
pub struct StateFlags {
    #[command(flatten)]
    pub config: ConfigFlag,
    /// The state directory [default: the config's]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateFlags {
    pub fn home(&self) -> Result<Home> {
        let file = if self.state_dir.is_some() { None } else { self.config.file_if_any()? };
        file.map_or_else(|| config::state_dir(self.state_dir.clone()), |file| file.state_dir())
            .map(Home)
    }

    /// Each spool there, or only the named pipeline's, with the directory that it belongs to.
    pub fn spools(&self, only: Option<&str>) -> Result<Vec<(Home, String)>> {
        let home = self.home()?;
        let mut spools = Vec::new();
        for home in home.with_ad_hoc()? {
            spools.extend(home.pipelines()?.into_iter().map(|name| (home.clone(), name)));
        }
        if spools.is_empty() {
            return Err(Error::retry(format!("there is no spool in {}", home.0.display()))
                .hint("name the state with --config or --state-dir"));
        }
        let Some(only) = only else { return Ok(spools) };
        let unknown = config::unknown_pipeline(only, spools.iter().map(|(_, name)| name.as_str()));
        spools.retain(|(_, name)| name == only);
        if spools.is_empty() { Err(unknown) } else { Ok(spools) }
    }
}

#[derive(Args, Default)]
#[command(next_help_heading = "Store")]
pub struct StoreFlags {
    #[command(flatten)]
    options: StoreOptions,
}

impl StoreFlags {
    /// The flags, as the settings of the store that `root` is in.
    fn defined_for(&self, root: Option<&Location>) -> BTreeMap<String, StoreOptions> {
        let authority = root.map_or(Some(""), Location::authority);
        let stated = authority.filter(|_| self.options != StoreOptions::default());
        stated.map(|name| (name.to_owned(), self.options.clone())).into_iter().collect()
    }

    /// The flags if there are any, else the config's stores if there is a config.
    pub fn stores_for(&self, root: &Location, config: &ConfigFlag) -> Result<Stores> {
        let defined = self.defined_for(Some(root));
        if !defined.is_empty() || root.authority().is_none() {
            return Ok(Stores::new(defined));
        }
        match config.file_if_any().and_then(|file| file.map(|file| file.stores()).transpose()) {
            // A job that only reads the marks need not be able to read the service's config.
            Err(error) if config.config.is_none() => {
                log::debug!("{error}");
                Ok(Stores::new(defined))
            }
            stores => Ok(Stores::new(stores?.unwrap_or_default())),
        }
    }
}

/// Keeps the client that `open` makes for a root, however many parts there are.
pub fn once_for_each_root(
    open: impl Fn(&Location) -> Result<Arc<dyn Store>>,
) -> impl Fn(&Location) -> Result<Arc<dyn Store>> {
    let opened = Mutex::new(HashMap::new());
    move |root| {
        let mut opened = lock(&opened);
        if !opened.contains_key(root) {
            opened.insert(root.clone(), open(root)?);
        }
        Ok(Arc::clone(&opened[root]))
    }
}

/// A pipeline given as flags.
#[derive(Args)]
pub struct AdHocFlags {
    /// Where cursors and the spool are kept [default: $XDG_STATE_HOME/logferry]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// This host's name, in part names and `_host` [default: the host name]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    pub keys: PipelineKeys,
    #[command(flatten)]
    store: StoreFlags,
}

impl AdHocFlags {
    /// The directory under which each destination has its state.
    pub fn home(&self) -> Result<Home> {
        config::state_dir(self.state_dir.clone()).map(Home)
    }

    pub fn config(self) -> Result<Config> {
        let home = self.home()?;
        let mut keys = self.keys;
        // So that a secret can stay off the command line.
        keys.sql = keys.sql.as_deref().map(config::substitute).transpose()?;
        let root = keys.to.as_deref().map(Location::parse).transpose()?;
        let destination =
            root.as_ref().map(ToString::to_string).or(keys.table.as_deref().map(str::to_lowercase));
        let (home, name) = home.for_destination(&destination.unwrap_or_default());
        let pipeline = PipelineConfig::new(&name, keys, &home.0, &config::host(self.host)?)?;
        Ok(Config::of_one(pipeline, self.store.defined_for(root.as_ref())))
    }
}

#[derive(Args)]
pub struct TimeoutFlag {
    /// Give up on a destination that stays unreachable this long
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    timeout: Span,
}

impl TimeoutFlag {
    pub fn patience(&self) -> Patience {
        Patience { failing_for: self.timeout.0, deadline: None }
    }
}
