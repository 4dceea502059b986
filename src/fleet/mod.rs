//! Completeness across hosts, with no coordinator: each writer keeps a mark under
//! `_logferry/hosts/`, and a time span is complete when every mark is past its end.

mod mark;
mod roster;

pub use mark::{Mark, Progress, Reporter};
pub use roster::{Member, Roster, Verdict};

const HOSTS_DIRECTORY: &str = "_logferry/hosts";
