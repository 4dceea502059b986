//! Plain types that the stages share. Nothing here imports a stage.

mod access;
mod error;
mod format;
mod lock;
mod record;
mod scalar;
mod schema;
mod short;
mod source;
mod sync;
mod task;
mod time;
mod totals;

pub use access::Access;
pub use error::{Context, Error, Response, Result, printable, suggestion};
pub use format::{Compression, Deflated, Encoding, Format, ParquetTimestamps, Payload};
pub use lock::lock;
pub use record::{Bucket, Parsed, RecordSpan, Reject};
pub use scalar::{CellText, parse_boolean, parse_decimal, write_decimal};
pub use schema::{Column, ColumnType, Schema};
pub use short::{SHORT_BYTES, append_from};
pub use source::{
    BLOCK_BYTES, Block, CursorChange, CursorKey, Ending, Framer, Origin, RECORD_BYTES_MAX,
};
pub use sync::{sync_ancestor, sync_directory};
pub use task::Task;
pub use time::{HOUR, MINUTE, Micros, SECOND, micros_of, now, timestamp_of, zone_named};
pub use totals::Totals;
