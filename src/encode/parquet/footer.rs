//! Ends a file with a footer that gives every column the classic sort order.
//!
//! The crate always declares newer orders for floats and INT96, and has no setting for it. Hive
//! then fails on a float column with "does not contain requested field". These columns have no
//! statistics here, so the order that they declare changes nothing else.

use std::io::{self, Write};

use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;

use crate::encode::Out;

/// `TYPE_ORDER` in Thrift's compact protocol: an empty struct, as field 1 of a union.
const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
/// After the list of orders come the footer's stop byte, its length and `PAR1`.
const BYTES_AFTER_ORDERS: usize = 9;

/// Passes bytes on until it is told to hold them back.
pub struct Gate<'a> {
    out: Out<'a>,
    held: Option<Vec<u8>>,
}

impl<'a> Gate<'a> {
    pub fn new(out: Out<'a>) -> Self {
        Self { out, held: None }
    }
}

impl Write for Gate<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.held {
            Some(held) => held.write(bytes),
            None => self.out.write(bytes),
        }
    }

    /// Flushing `out` is its owner's business.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn finish(mut file: SerializedFileWriter<Gate<'_>>) -> Result<()> {
    let columns = file.schema_descr().num_columns();
    // Hive 3.1 would otherwise show INT96 in its own zone, where 2.3 and 4 show UTC.
    file.append_key_value_metadata(KeyValue::new("writer.time.zone".into(), "UTC".to_owned()));
    file.inner_mut().held = Some(Vec::new());
    let Gate { out, held } = file.into_inner()?;
    let mut tail = held.unwrap_or_default();
    let start = tail.len().saturating_sub(columns * TYPE_ORDER.len() + BYTES_AFTER_ORDERS);
    for order in tail[start..].chunks_exact_mut(TYPE_ORDER.len()).take(columns) {
        if !matches!(order, [0x1c | 0x2c | 0x3c, 0, 0]) {
            return Err(ParquetError::General("the footer does not end in column orders".into()));
        }
        order.copy_from_slice(&TYPE_ORDER);
    }
    Ok(out.write_all(&tail)?)
}
