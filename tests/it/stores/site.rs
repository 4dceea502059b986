//! A new, empty root on each kind of store. Servers are reached through a [`Relay`].

use std::env;
use std::sync::Arc;

use logferry::store::{Store, StoreOptions};
use tempfile::TempDir;

use super::relay::Relay;

pub struct Site {
    pub url: String,
    pub options: StoreOptions,
    pub relay: Relay,
    /// What is in the request that publishes a large file. A local directory has no requests.
    pub publish_marker: Option<&'static str>,
    _directory: Option<TempDir>,
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: see docs/testing.md"))
}

impl Site {
    pub fn local() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            url: format!("{}/new root", directory.path().display()),
            options: StoreOptions::default(),
            relay: Relay::default(),
            publish_marker: None,
            _directory: Some(directory),
        }
    }

    pub fn hdfs() -> Self {
        let relay = Relay::default();
        let namenodes = Self::namenodes().iter().map(|address| relay.front(address)).collect();
        Self {
            url: format!("hdfs://Relayed/test-{}", uuid::Uuid::new_v4()),
            options: StoreOptions { namenodes, ..StoreOptions::default() },
            relay,
            publish_marker: Some("rename2"),
            _directory: None,
        }
    }

    pub fn namenodes() -> Vec<String> {
        variable("HDFS_NAMENODES").split(',').map(str::to_owned).collect()
    }

    pub fn minio() -> Self {
        let relay = Relay::default();
        let address = relay.front(variable("AWS_ENDPOINT_URL").trim_start_matches("http://"));
        let options = StoreOptions {
            endpoint: Some(format!("http://{address}")),
            access_key_id: Some(variable("AWS_ACCESS_KEY_ID")),
            secret_access_key: Some(variable("AWS_SECRET_ACCESS_KEY")),
            ..StoreOptions::default()
        };
        let url = format!("s3://logs/test-{}", uuid::Uuid::new_v4());
        Self { url, options, relay, publish_marker: Some("?uploadId="), _directory: None }
    }

    /// A new client, as after a restart.
    pub fn open(&self) -> Arc<dyn Store> {
        let (stores, root) = super::stores(&self.url, self.options.clone());
        stores.open(&root).unwrap()
    }
}
