//! What a catalog borrows from the settings of its table's store.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Not `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct Access {
    /// Hadoop's and Hive's site files, overridden by the store's `properties`.
    pub properties: BTreeMap<String, String>,
    pub user: Option<String>,
    pub keytab: Option<PathBuf>,
    pub principal: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
}
