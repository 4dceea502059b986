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
    /// In full, as the keytab spells it.
    pub principal: Option<String>,
    /// A Kerberos credential cache, named as in `KRB5CCNAME`.
    pub ticket_cache: Option<String>,
    pub access_key_id: Option<String>,
    pub secret_access_key: Option<String>,
    pub session_token: Option<String>,
}
