//! Destinations: a local directory, HDFS and object stores, behind one trait.
//!
//! Every store keeps two promises, which `tests/it/stores/conformance.rs` checks: a file appears
//! at its final name whole or not at all, and a final name is never overwritten.

mod hadoop_conf;
mod hdfs;
mod local;
mod location;
mod object;
mod options;
mod reactor;
mod rooted;
mod staging;

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

pub use location::Location;
pub use options::StoreOptions;
pub use staging::{staging_name, sweep_staging};

use crate::model::{Access, Context, Micros, Result, lock};

/// Every kind of store. A new one is a [`Backend`] and a line here.
const KINDS: &[Kind] = &[
    local::KIND,
    hdfs::KIND,
    object::providers::S3,
    object::providers::OBS,
    object::providers::OSS,
    object::providers::COS,
];

/// Paths are relative to the root and taken literally. Parents are made as needed.
pub trait Store: Send + Sync {
    /// Starts a file that will appear at `target`. `staging` must be new for each attempt.
    fn upload(&self, staging: &str, target: &str) -> Result<Box<dyn Upload>>;
    /// `Some` only once the file is there durably.
    fn published_length(&self, path: &str) -> Result<Option<u64>>;
    fn read(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>>;
    /// Sorted by name. A missing directory is empty.
    fn list(&self, directory: &str) -> Result<Vec<Entry>>;
    /// Overwrites a small file atomically, and gives the store's clock at the write.
    fn replace(&self, staging: &str, path: &str, bytes: &[u8]) -> Result<Micros>;
    /// A missing file is fine.
    fn remove(&self, path: &str) -> Result<()>;
}

/// Dropping an upload abandons it. Its staging file may remain, for [`Store::remove`].
pub trait Upload: Write + Send {
    /// Ends the writing. Nothing is visible at the target yet.
    fn finish(&mut self) -> Result<()>;
    /// Atomic, and never overwrites. After an error the file may or may not be there.
    fn publish(self: Box<Self>) -> Result<Published>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Published {
    Now,
    /// The target was there before, and is untouched.
    Already,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub is_directory: bool,
    /// By the store's clock.
    pub modified: Micros,
}

/// What was tried, and what came of it.
pub type Finding = (String, Result<String>);

struct Kind {
    /// As Hadoop and the metastore spell it.
    hadoop_scheme: &'static str,
    /// The first is the one that we write.
    schemes: &'static [&'static str],
    /// The keys of [`StoreOptions`] that it takes.
    options: &'static [&'static str],
    /// Checks the options for an authority, without using the network.
    configure: fn(&str, &StoreOptions) -> Result<Arc<dyn Backend>>,
}

/// The client for one authority. Its paths are absolute, and its errors give the cause alone:
/// [`rooted`] joins the root and names the operation.
trait Backend: Store {
    fn probe(&self, root: &str) -> Vec<Finding>;
    fn access(&self) -> Result<Access>;
}

/// One lazy client for each authority.
pub struct Stores {
    defined: BTreeMap<String, StoreOptions>,
    backends: Mutex<HashMap<Location, Arc<dyn Backend>>>,
}

impl Stores {
    pub fn new(defined: BTreeMap<String, StoreOptions>) -> Self {
        Self { defined, backends: Mutex::default() }
    }

    /// Checks all that can be checked offline.
    pub fn check(&self, root: &Location) -> Result<()> {
        self.backend(root).map(drop)
    }

    /// The network is first used by a call on the store.
    pub fn open(&self, root: &Location) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(rooted::Rooted { backend: self.backend(root)?, root: root.clone() }))
    }

    /// Tries the login and each server.
    pub fn probe(&self, root: &Location) -> Vec<Finding> {
        match self.backend(root) {
            Ok(backend) => backend.probe(root.path()),
            Err(error) => vec![("settings".to_owned(), Err(error))],
        }
    }

    /// What a catalog needs from this store's settings.
    pub fn access(&self, root: &Location) -> Result<Access> {
        self.backend(root)?.access()
    }

    /// The same for a table whose store is not known yet: the login of the only HDFS store, else
    /// this host's site files; and the keys of the only object store.
    pub fn default_access(&self) -> Result<Access> {
        let (clusters, buckets): (Vec<_>, Vec<_>) =
            self.defined.iter().partition(|(_, options)| options.check_suit(&hdfs::KIND).is_ok());
        let access = match clusters[..] {
            [(name, _)] => self.access(&Location::parse(&format!("hdfs://{name}"))?)?,
            _ => hadoop_conf::access_of_this_host()?,
        };
        Ok(match buckets[..] {
            [(_, options)] => object::with_keys(access, options),
            _ => access,
        })
    }

    fn backend(&self, root: &Location) -> Result<Arc<dyn Backend>> {
        let top = root.top();
        let mut backends = lock(&self.backends);
        if let Some(backend) = backends.get(&top) {
            return Ok(Arc::clone(backend));
        }
        let (kind, authority) = (root.kind(), root.authority().unwrap_or_default());
        let unset = StoreOptions::default();
        let options = root.authority().and_then(|name| self.options(name)).unwrap_or(&unset);
        let backend = options
            .check_suit(kind)
            .and_then(|()| (kind.configure)(authority, options))
            .context(|| format!("cannot use {root}"))?;
        backends.insert(top, Arc::clone(&backend));
        Ok(backend)
    }

    /// A metastore may add a port to a nameservice, so `[stores.ns]` also serves `ns:8020`.
    fn options(&self, authority: &str) -> Option<&StoreOptions> {
        let (host, _) = location::split_port(authority);
        self.defined.get(authority).or_else(|| self.defined.get(host))
    }
}
