//! The Hive metastore, 2.3 to 4, over Thrift.
//!
//! Each operation has a connection of its own. A metastore holds a thread for every open one and
//! allows a thousand by default, which an idle fleet would use up.

mod connection;
mod gssapi;
mod objects;
mod sasl;
mod settings;
mod socket;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use connection::{Connection, Reply};
use settings::Settings;
pub(super) use settings::configured_uris;
use wire::Value;

use super::table::Resolved;
use super::{Catalog, Partition, Table, TableName};
use crate::model::{Access, Context, Error, Response, Result};

/// A request is one transaction in the metastore's database, and repeats the columns for each.
const PARTITIONS_PER_REQUEST: usize = 50;

struct Metastore {
    settings: Settings,
    /// The server to try first: the last one that answered.
    preferred: AtomicUsize,
}

pub(super) fn open(uris: &str, access: &Access) -> Result<Arc<dyn Catalog>> {
    let settings = Settings::new(uris, access)?;
    let first = if settings.in_order { 0 } else { fastrand::usize(..settings.servers.len()) };
    Ok(Arc::new(Metastore { settings, preferred: AtomicUsize::new(first) }))
}

impl Metastore {
    /// Runs `operation` on each server in turn, until one gives an answer that stands.
    fn with_failover<T>(&self, operation: impl Fn(&mut Connection) -> Result<T>) -> Result<T> {
        let servers = &self.settings.servers;
        let first = self.preferred.load(Ordering::Relaxed);
        let mut failures: Vec<Error> = Vec::new();
        for index in (first..servers.len()).chain(0..first) {
            let server = &servers[index];
            let failure = match Connection::open(server, &self.settings) {
                Err(error) => error,
                Ok(mut connection) => match operation(&mut connection) {
                    Err(error) if error.response != Response::FixConfig => error,
                    answer => {
                        self.preferred.store(index, Ordering::Relaxed);
                        return answer;
                    }
                },
            };
            failures.push(Error { message: format!("{server}: {}", failure.message), ..failure });
        }
        let message = failures.iter().map(|e| e.message.as_str()).collect::<Vec<_>>().join("; ");
        // One server that may come back is reason enough to retry.
        let mildest = failures.iter().position(|e| e.response == Response::Retry).unwrap_or(0);
        Err(Error { message, ..failures.swap_remove(mildest) })
    }

    fn fetch(&self, connection: &mut Connection, name: &TableName) -> Result<Option<Value>> {
        let request = objects::table_request(name, self.settings.catalog.as_deref());
        match connection.call("get_table_req", [request])? {
            Reply::Done(result) => Ok(Some(result.field(1).clone())),
            Reply::Threw(2, _no_such_object) => Ok(None),
            Reply::Threw(_, message) => Err(meta_exception(message)),
        }
    }
}

impl Catalog for Metastore {
    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.with_failover(|connection| self.fetch(connection, name))
            .and_then(|found| found.map(|table| objects::read_table(name, &table)).transpose())
            .context(|| format!("table {name}"))
    }

    fn create_table(&self, table: &Table) -> Result<()> {
        let create = |connection: &mut Connection| {
            let (owner, catalog) = (&self.settings.user, &self.settings.catalog);
            let object = objects::new_table(table, owner.as_deref(), catalog.as_deref());
            match connection.call("create_table", [object])? {
                Reply::Done(_) => Ok(()),
                Reply::Threw(1, _) => Err(Error::config("it exists already").key("table")),
                Reply::Threw(3, message) => Err(meta_exception(message)),
                Reply::Threw(_, message) => {
                    let database = &table.name.database;
                    Err(Error::config(format!("the metastore refused it: {message}"))
                        .hint(format!("if the database is missing, run CREATE DATABASE {database}"))
                        .key("table"))
                }
            }
        };
        table
            .check()
            .and_then(|()| self.with_failover(create))
            .context(|| format!("create table {}", table.name))
    }

    fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        let add = |connection: &mut Connection, batch: &[Resolved]| {
            // A partition copies the table's storage as it is now, as in Hive's own ADD PARTITION.
            let Some(current) = self.fetch(connection, &table.name)? else {
                return Err(Error::config("the table no longer exists").key("table"));
            };
            let request = objects::partitions_request(table, &current, batch)?;
            match connection.call("add_partitions_req", [request])? {
                Reply::Done(_) => Ok(()),
                Reply::Threw(1, invalid_object) => Err(Error::config(invalid_object)),
                // Hosts that add the same partition at once can collide in spite of `ifNotExists`.
                Reply::Threw(_, message) => Err(meta_exception(message)),
            }
        };
        table
            .resolve(partitions)
            .and_then(|resolved| {
                let mut batches = resolved.chunks(PARTITIONS_PER_REQUEST);
                batches.try_for_each(|batch| self.with_failover(|server| add(server, batch)))
            })
            .context(|| format!("add partitions to {}", table.name))
    }
}

/// Hive has the one exception for a database outage and for a missing permission.
fn meta_exception(message: String) -> Error {
    let lasting = ["AccessControlException", "Permission denied", "whitelist pattern"];
    if lasting.iter().any(|sign| message.contains(sign)) {
        Error::config(message)
    } else {
        Error::retry(message)
    }
}
