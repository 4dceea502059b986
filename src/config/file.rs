//! Reads the TOML file, and points errors at their line. No line is ever quoted: it may hold a secret.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{PipelineKeys, parsed};
use super::units::Span;
use super::{Config, DEFAULT_STOP_TIMEOUT, PipelineConfig, substitute};
use crate::model::{Error, Result, suggestion};
use crate::store::StoreOptions;

const FILE_BYTES_MAX: u64 = 4 << 20;
const KEYS_WITH_VARIABLES: [&str; 4] = ["to", "rejects", "metastore", "sql"];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Keys {
    state_dir: Option<PathBuf>,
    host: Option<String>,
    #[serde(deserialize_with = "parsed")]
    metrics: Option<SocketAddr>,
    #[serde(deserialize_with = "parsed")]
    stop_timeout: Option<Span>,
    stores: BTreeMap<String, StoreOptions>,
    pipelines: BTreeMap<String, PipelineKeys>,
}

pub struct ConfigFile {
    path: PathBuf,
    text: String,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::config(format!("cannot read the config {}: {cause}", path.display()))
        };
        let file = path
            .metadata()
            .map_err(|cause| unreadable(&cause).hint("name another with --config"))?;
        if file.len() > FILE_BYTES_MAX {
            return Err(unreadable(&"it is over 4 MiB"));
        }
        let text = std::fs::read_to_string(path).map_err(|cause| unreadable(&cause))?;
        Ok(Self { path: path.to_owned(), text })
    }

    /// Needs none of the rest to be valid, so that a service can be reached whatever was edited.
    pub fn state_dir(&self) -> Result<PathBuf> {
        let (table, errors) = DeTable::parse_recoverable(&self.text);
        let stated = table.get_ref().get("state_dir").and_then(|value| value.get_ref().as_str());
        match errors.first() {
            Some(error) if stated.is_none() => Err(self.explain(error)),
            _ => super::state_dir(stated.map(PathBuf::from)),
        }
    }

    /// Needs no pipeline to be valid.
    pub fn stores(&self) -> Result<BTreeMap<String, StoreOptions>> {
        Ok(self.keys(|root| drop(root.remove("pipelines")))?.stores)
    }

    fn keys(&self, prune: impl FnOnce(&mut DeTable)) -> Result<Keys> {
        let mut table = DeTable::parse(&self.text).map_err(|error| self.explain(&error))?;
        prune(table.get_mut());
        self.substitute_variables(table.get_mut())?;
        Keys::deserialize(toml::Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    pub fn config(&self) -> Result<Config> {
        let keys = self.keys(|_| {})?;
        let state_dir =
            super::state_dir(keys.state_dir).map_err(|error| self.locate(error, None))?;
        let host = super::host(keys.host).map_err(|error| self.locate(error, None))?;
        let check = |(name, keys): (String, PipelineKeys)| {
            PipelineConfig::new(&name, keys, &state_dir, &host)
                .map_err(|error| self.locate(error, Some(&name)))
        };
        Ok(Config {
            pipelines: keys.pipelines.into_iter().map(check).collect::<Result<_>>()?,
            state_dir,
            host,
            metrics: keys.metrics,
            stop_timeout: keys.stop_timeout.map_or(DEFAULT_STOP_TIMEOUT, |span| span.0),
            stores: keys.stores,
            is_partial: false,
        })
    }

    /// Puts the file and the line of the error's key in front of it.
    pub fn locate(&self, error: Error, pipeline: Option<&str>) -> Error {
        let (root, _) = DeTable::parse_recoverable(&self.text);
        let root = root.get_ref();
        let section = pipeline.and_then(|name| child(root, "pipelines")?.get_key_value(name));
        let own = section.and_then(|(_, keys)| keys.get_ref().as_table()).unwrap_or(root);
        let stores = child(root, "stores").into_iter().flat_map(|stores| stores.values());
        let stores = stores.filter_map(|store| store.get_ref().as_table());
        let key = error.key.and_then(|key| {
            [own].into_iter().chain(stores).find_map(|table| table.get_key_value(key))
        });
        let offset = key.or(section).map(|(name, _)| name.span().start);
        match pipeline {
            Some(name) => self.at(
                offset,
                Error { message: format!("pipeline `{name}`: {}", error.message), ..error },
            ),
            None => self.at(offset, error),
        }
    }

    fn at(&self, offset: Option<usize>, error: Error) -> Error {
        let line = offset.map(|offset| format!(":{}", self.line_at(offset).0)).unwrap_or_default();
        Error { message: format!("{}{line}: {}", self.path.display(), error.message), ..error }
    }

    /// The number of the line, and its text up to `offset`.
    fn line_at(&self, offset: usize) -> (usize, &str) {
        let before = self.text.get(..offset).unwrap_or(&self.text);
        (before.split('\n').count(), before.rsplit('\n').next().unwrap_or_default())
    }

    fn explain(&self, error: &toml::de::Error) -> Error {
        let offset = error.span().map(|span| span.start);
        let message = error.message().trim();
        let line = offset.map_or("", |offset| self.line_at(offset).1);
        let key =
            line.split_once('=').map(|(key, _)| format!("`{}`: ", key.trim())).unwrap_or_default();
        let whole_line =
            offset.and_then(|offset| self.text.lines().nth(self.line_at(offset).0 - 1));
        let has_lookalikes =
            whole_line.is_some_and(|line| line.contains(['\u{a0}', '“', '”', '‘', '’']));
        let explained = if let Some(names) = message.strip_prefix("unknown field ") {
            let mut names = names.split('`').skip(1).step_by(2);
            let unknown = names.next().unwrap_or_default();
            Error::config(format!("unknown key `{unknown}`")).hint(suggestion(unknown, names))
        } else if let Some((_, expected)) =
            message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid type"))
        {
            // Serde's own words show the value.
            let expected = if expected.starts_with("struct") { "a table" } else { expected };
            Error::config(format!(
                "{key}expected {}",
                expected.replace("sequence", "list, like [\"a\", \"b\"]")
            ))
        } else if has_lookalikes {
            Error::config(format!("{key}{message}"))
                .hint("the line has a no-break space or a curly quote; retype it")
        } else if message.contains("escape") {
            Error::config(format!("{key}{message}"))
                .hint("put a value with backslashes in 'single quotes'")
        } else {
            Error::config(format!("{key}{message}"))
        };
        self.at(offset, explained)
    }

    fn substitute_variables(&self, root: &mut DeTable) -> Result<()> {
        if let Some(stores) = root.get_mut("stores") {
            self.substitute_within(stores)?;
        }
        let Some(DeValue::Table(pipelines)) = root.get_mut("pipelines").map(Spanned::get_mut)
        else {
            return Ok(());
        };
        for (_, pipeline) in pipelines.iter_mut() {
            if let DeValue::Table(keys) = pipeline.get_mut() {
                let chosen = keys
                    .iter_mut()
                    .filter(|(key, _)| KEYS_WITH_VARIABLES.contains(&&**key.get_ref()));
                chosen.into_iter().try_for_each(|(_, value)| self.substitute_within(value))?;
            }
        }
        Ok(())
    }

    fn substitute_within(&self, value: &mut Spanned<DeValue>) -> Result<()> {
        let offset = value.span().start;
        match value.get_mut() {
            DeValue::String(text) => {
                *text = substitute(text).map_err(|error| self.at(Some(offset), error))?.into();
                Ok(())
            }
            DeValue::Array(items) => {
                items.iter_mut().try_for_each(|item| self.substitute_within(item))
            }
            DeValue::Table(table) => {
                table.iter_mut().try_for_each(|(_, item)| self.substitute_within(item))
            }
            _ => Ok(()),
        }
    }
}

fn child<'a, 'i>(table: &'a DeTable<'i>, key: &str) -> Option<&'a DeTable<'i>> {
    table.get(key)?.get_ref().as_table()
}
