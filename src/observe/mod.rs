//! What an operator sees and touches: our own log, `status`, metrics and the control socket.
//!
//! A [`Status`] is the one snapshot behind the table, the JSON and the metrics, so they cannot disagree.

mod control;
mod findings;
mod health;
mod http;
mod logger;
mod metrics;
mod report;
mod server;
mod status;
pub mod systemd;
mod view;
pub mod words;

pub use control::{Handler, Request, ask, serve_control};
pub use health::{Health, Problem, Stage};
pub use http::serve_metrics;
pub use logger::init_log;
pub use server::Server;
pub use status::{PipelineStatus, State, Status};
pub use view::{StatusView, show_status};
