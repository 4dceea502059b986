//! Tables and their partitions, in a Hive metastore or in Huawei DLI.
//!
//! A catalog keeps no queue and retries only briefly: the spool and `pipeline::registrar` do that,
//! so [`Catalog::add_partitions`] must be safe to repeat.

mod ddl;
mod dli;
mod hive;
mod storage;
mod table;

use std::sync::Arc;

pub use ddl::ddl;
pub use table::{Partition, Table, TableName};

use crate::model::{Access, Error, Result, printable};

/// Connects lazily, and every call has a deadline.
pub trait Catalog: Send + Sync {
    /// `None` if there is no such table. One that parts cannot be added to is a config error.
    fn table(&self, name: &TableName) -> Result<Option<Table>>;

    /// Creates an external table. It is an error if the name is taken.
    fn create_table(&self, table: &Table) -> Result<()>;

    /// Adds those that are missing. One partition that the catalog refuses can fail them all.
    fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()>;
}

type Open = fn(address: &str, access: &Access) -> Result<Arc<dyn Catalog>>;

/// Each catalog, by the scheme of its address.
const CATALOGS: &[(&str, Open)] = &[("thrift", hive::open), ("dli", dli::open)];

/// Checks the address and settings offline. `None` takes the address from `hive-site.xml`.
pub fn open(metastore: Option<&str>, access: &Access) -> Result<Arc<dyn Catalog>> {
    let Some(address) = metastore.or_else(|| hive::configured_uris(access)).map(str::trim) else {
        return Err(Error::config("`table` needs a metastore")
            .hint("set metastore = \"thrift://HOST:9083\", or put hive-site.xml in `hadoop_conf`")
            .key("table"));
    };
    let scheme = address.split_once("://").map_or("", |(scheme, _)| scheme);
    let opened = match CATALOGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(scheme)) {
        Some((_, open)) => open(address, access),
        // The rest of a mistaken JDBC URL may hold a password.
        None if !scheme.is_empty() => Err(unknown_address(&format!("{scheme}://"))),
        None => Err(unknown_address(address)),
    };
    opened.map_err(|error| error.key("metastore"))
}

fn unknown_address(shown: &str) -> Error {
    Error::config(format!("`{}` is not the address of a metastore", printable(shown)))
        .hint("write thrift://HOST:9083, several with commas, or dli://REGION/PROJECT/QUEUE")
}

/// A server's complaint, fit for one line of our log: Java's stack traces are cut off.
fn complaint(text: &str) -> String {
    const CHARACTERS_MAX: usize = 500;
    let head = text.split("\n\tat ").next().unwrap_or_default().trim();
    printable(&head.chars().take(CHARACTERS_MAX).collect::<String>())
}
