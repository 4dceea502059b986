//! `table ddl` and `table create`.

use clap::{Args, Subcommand};

use super::options::ConfigFlag;
use super::{Exit, at_run_time, say};
use crate::catalog::{self, Table};
use crate::config::PipelineConfig;
use crate::model::{Column, Error, Result};
use crate::pipeline::{Plan, TableLink};
use crate::store::Stores;

#[derive(Subcommand)]
pub enum TableCommand {
    /// Print the CREATE TABLE statement
    Ddl(Chosen),
    /// Create the table in the pipeline's metastore
    Create(Chosen),
}

#[derive(Args)]
pub struct Chosen {
    pipeline: String,
    #[command(flatten)]
    config: ConfigFlag,
}

impl TableCommand {
    pub fn run(self) -> Result<Exit> {
        let (Self::Ddl(chosen) | Self::Create(chosen)) = &self;
        let file = chosen.config.file()?;
        let config = file.config()?;
        let pipeline = config.pipeline(&chosen.pipeline)?;
        let located = |error| file.locate(error, Some(&pipeline.name));
        let table = table_for(pipeline).map_err(located)?;
        if let Self::Ddl(_) = self {
            format!("{};", catalog::ddl(&table)).lines().for_each(say);
            return Ok(Exit::Done);
        }

        let link =
            TableLink::new(pipeline, &Stores::new(config.stores.clone())).map_err(located)?;
        let link = link.ok_or_else(|| {
            located(
                Error::config("there is no `table` to create").hint("set `table` and `metastore`"),
            )
        })?;
        match link.catalog.table(&table.name).map_err(at_run_time)? {
            Some(existing) => {
                Plan::new(pipeline, Some(&existing), None).map_err(located)?;
                say(format!("{} exists already, and fits the pipeline", table.name));
            }
            None => {
                link.catalog.create_table(&table).map_err(at_run_time)?;
                say(format!("Created {} at {}", table.name, table.location));
            }
        }
        Ok(Exit::Done)
    }
}

/// From the pipeline's own keys, as if it named no table.
fn table_for(pipeline: &PipelineConfig) -> Result<Table> {
    let name = match &pipeline.table {
        Some(name) => name.clone(),
        None => format!("default.{}", Column::name_for(&pipeline.name)).parse()?,
    };
    let own = PipelineConfig { table: None, ..pipeline.clone() };
    Plan::new(&own, None, None)?.table(name, &pipeline.template)
}
