//! Wires the stages, and owns the threads.
//!
//! A pipeline has a thread that reads and spools ([`intake`]), one that commits ([`delivery`]),
//! and where needed one for the catalog ([`registrar`]) and one for the watermark ([`herald`]).
//! They share nothing but the spool and [`shared::Live`]. Parsing and encoding run on one pool.

mod delivery;
mod handle;
mod herald;
mod home;
mod intake;
mod memory;
mod plan;
mod refine;
mod registrar;
mod round;
mod service;
mod shared;
mod snapshot;
mod supervisor;
mod table;

pub use handle::{Patience, Pipeline};
pub use home::{Home, HomeLock};
pub use memory::prepare_process;
pub use plan::{Plan, check_offline, infer_columns, sample_heads};
pub use refine::Refined;
pub use service::Service;
pub use shared::{Mode, receive_within};
pub use snapshot::stopped_status;
pub use table::TableLink;
