//! Tests of stores. Those that need a server are ignored here, and run by `tests/system`.

mod conformance;
mod hadoop_conf;
mod hdfs;
mod keytab;
mod local;
mod location;
mod memory;
mod object;
mod relay;
mod site;

use std::collections::BTreeMap;
use std::io::{Read, Write};

use logferry::model::{Error, Result};
use logferry::store::{Location, Published, Store, StoreOptions, Stores, Upload};

/// A client that has `options` for the authority of `url`.
fn stores(url: &str, options: StoreOptions) -> (Stores, Location) {
    let root = Location::parse(url).unwrap();
    let name = root.authority().unwrap_or_default().to_owned();
    (Stores::new(BTreeMap::from([(name, options)])), root)
}

fn check(url: &str, options: StoreOptions) -> Result<()> {
    let (stores, root) = stores(url, options);
    stores.check(&root)
}

fn properties(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

#[track_caller]
fn assert_says(error: &Error, phrases: &[&str]) {
    let text = error.to_string();
    for phrase in phrases {
        assert!(text.contains(phrase), "`{phrase}` is not in: {text}");
    }
    assert!(!text.contains('\n'), "more than one line: {text}");
}

fn content(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

fn new_staging() -> String {
    format!("_staging/{}.tmp", uuid::Uuid::new_v4())
}

fn finished(
    store: &dyn Store,
    staging: &str,
    target: &str,
    bytes: &[u8],
) -> Result<Box<dyn Upload>> {
    let mut upload = store.upload(staging, target)?;
    // An odd size, so that writes straddle every buffer and block.
    bytes.chunks(300_007).try_for_each(|piece| upload.write_all(piece))?;
    upload.finish()?;
    Ok(upload)
}

fn put(store: &dyn Store, target: &str, bytes: &[u8]) -> Result<Published> {
    finished(store, &new_staging(), target, bytes)?.publish()
}

fn get(store: &dyn Store, path: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    store.read(path).unwrap()?.read_to_end(&mut bytes).unwrap();
    Some(bytes)
}

fn names(store: &dyn Store, directory: &str) -> Vec<String> {
    store.list(directory).unwrap().into_iter().map(|entry| entry.name).collect()
}
