//! The parse stage: blocks of source bytes become rows, event times and rejects.
//!
//! ```text
//! bytes ─▶ lines ─▶ envelope ─▶ records ─▶ a format ─▶ row ─▶ columns
//! ```
//!
//! Every record becomes one row or one reject, and the result does not depend on where the tailer
//! cut the blocks: `tests/it/records/fuzz.rs` holds each parser to both. A block needs nothing from
//! the blocks before it but its file's [`Dialect`] and, rarely, the [`Previous`] record's time.

mod charset;
mod column;
mod envelope;
mod formats;
mod framer;
mod infer;
mod lines;
mod options;
mod parser;
mod plan;
mod records;
mod row;
mod scan;
mod time;

pub use framer::Dialect;
pub use infer::infer_columns;
pub use options::{ParseOptions, Wanted, available, columns};
pub use parser::Parser;
pub use time::Previous;
