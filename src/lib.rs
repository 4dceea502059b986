//! logferry tails local logs and commits each record to its destination exactly once.
//!
//! `docs/architecture.md` explains the stages. Each imports only [`model`];
//! [`commit`] and [`pipeline`] drive them.

pub mod bucket;
pub mod catalog;
pub mod cli;
pub mod commit;
pub mod config;
pub mod encode;
pub mod fleet;
pub mod model;
pub mod observe;
pub mod parse;
pub mod pipeline;
pub mod spool;
pub mod sql;
pub mod store;
pub mod tail;
