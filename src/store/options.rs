//! The keys of `[stores.NAME]`, which are also flags, secrets excepted.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use super::Kind;
use crate::model::{Error, Result};

#[derive(Clone, Default, PartialEq, Deserialize, clap::Args)]
#[serde(deny_unknown_fields, default)]
pub struct StoreOptions {
    /// The NameNodes of the nameservice in an hdfs:// URL
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    pub namenodes: Vec<String>,
    /// The HDFS user [default: $HADOOP_USER_NAME, else the login name]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// A directory with core-site.xml, hdfs-site.xml and hive-site.xml
    #[arg(long, value_name = "DIR")]
    pub hadoop_conf: Option<PathBuf>,
    /// A Kerberos keytab to log in from
    #[arg(long, value_name = "FILE")]
    pub keytab: Option<PathBuf>,
    /// The Kerberos principal [default: the only one in the keytab]
    #[arg(long, value_name = "NAME")]
    pub principal: Option<String>,
    /// A Kerberos ticket cache, in place of a keytab [default: $KRB5CCNAME]
    #[arg(long, value_name = "CACHE")]
    pub ticket_cache: Option<String>,
    /// Hadoop or Hive properties, or an object store's further settings. They may hold secrets.
    #[arg(skip)]
    pub properties: BTreeMap<String, String>,
    /// The URL of an object store's service
    #[arg(long, value_name = "URL")]
    pub endpoint: Option<String>,
    /// The region of an object store's bucket
    #[arg(long, value_name = "NAME")]
    pub region: Option<String>,
    #[arg(skip)]
    pub access_key_id: Option<String>,
    #[arg(skip)]
    pub secret_access_key: Option<String>,
    #[arg(skip)]
    pub session_token: Option<String>,
}

impl StoreOptions {
    fn keys_set(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("namenodes", !self.namenodes.is_empty()),
            ("user", self.user.is_some()),
            ("hadoop_conf", self.hadoop_conf.is_some()),
            ("keytab", self.keytab.is_some()),
            ("principal", self.principal.is_some()),
            ("ticket_cache", self.ticket_cache.is_some()),
            ("properties", !self.properties.is_empty()),
            ("endpoint", self.endpoint.is_some()),
            ("region", self.region.is_some()),
            ("access_key_id", self.access_key_id.is_some()),
            ("secret_access_key", self.secret_access_key.is_some()),
            ("session_token", self.session_token.is_some()),
        ];
        keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key))
    }

    pub(super) fn check_suit(&self, kind: &Kind) -> Result<()> {
        let Some(key) = self.keys_set().find(|key| !kind.options.contains(key)) else {
            return Ok(());
        };
        Err(Error::config(format!("`{key}` is not an option of {}:// stores", kind.schemes[0]))
            .hint(format!("remove it; they take {}", kind.options.join(", ")))
            .key(key))
    }
}

/// Names the keys and leaves out their values, some of which are secret.
impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoreOptions ")?;
        f.debug_set().entries(self.keys_set()).finish()
    }
}
