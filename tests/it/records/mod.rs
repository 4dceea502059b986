//! The parse stage, driven as the tailer and the pipeline drive it.

mod access;
mod columns;
mod containers;
mod framing;
mod fuzz;
mod lines;
mod rig;
mod tables;
mod time;
