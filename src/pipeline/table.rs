//! A pipeline's table: reaching its catalog, and remembering it for when the catalog is down.

use std::sync::Arc;

use crate::catalog::{self, Catalog, Table, TableName};
use crate::config::PipelineConfig;
use crate::model::{Error, Result};
use crate::spool::Spool;
use crate::store::Stores;

pub struct TableLink {
    pub catalog: Arc<dyn Catalog>,
    pub name: TableName,
    note: String,
}

impl TableLink {
    /// `None` for a pipeline with no table. Uses no network.
    pub fn new(config: &PipelineConfig, stores: &Stores) -> Result<Option<Self>> {
        let Some(name) = config.table.clone() else { return Ok(None) };
        let access = match &config.to {
            Some(root) => stores.access(root)?,
            None => stores.default_access()?,
        };
        let catalog = catalog::open(config.metastore.as_deref(), &access)?;
        let identity = format!("{name} {}", config.metastore.as_deref().unwrap_or_default());
        let note = format!("table {:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()));
        Ok(Some(Self { catalog, name, note }))
    }

    pub fn fetch(&self) -> Result<Table> {
        self.catalog.table(&self.name)?.ok_or_else(|| {
            Error::config(format!("there is no table {}", self.name))
                .hint("check the name, or make it with `logferry table create`")
                .key("table")
        })
    }

    pub(super) fn remembered(&self, spool: &Spool) -> Result<Option<Table>> {
        spool.note(&self.note)
    }

    pub(super) fn remember(&self, spool: &Spool, table: &Table) -> Result<()> {
        if self.remembered(spool)?.as_ref() == Some(table) {
            return Ok(());
        }
        spool.set_note(&self.note, table)
    }
}
