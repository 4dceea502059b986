//! The real binary, with a local destination.

mod buckets;
mod config;
mod fleet;
mod service;
mod ship;
mod spool;

/// Lines that each are a record at once, so that no test waits for a file to go quiet.
const PIPELINE: &str = "[pipelines.app]\nfiles = ['a.log']\nmultiline = 'off'\nto = 'out'\n";
