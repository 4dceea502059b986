//! The tailer, driven directly with a simple framer and a clock of our own.

mod archives;
mod copies;
mod globs;
mod model;
mod records;
mod rig;
mod rotation;
mod service;
