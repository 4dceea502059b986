//! Files each record under the directory of its event time and fields.

mod limit;
mod template;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use foldhash::HashMap;
use jiff::tz::TimeZone;

pub use template::{PartitionKey, Template};

use crate::model::{
    Bucket, CellText, Error, MINUTE, Micros, Result, Schema, suggestion, timestamp_of,
};
use limit::NewValues;

/// The rows of one batch that share a bucket, or a reason for having none.
pub struct Group {
    pub bucket: Result<Arc<Bucket>, String>,
    /// Ascending.
    pub rows: Vec<u32>,
}

pub struct Router {
    template: Template,
    zone: TimeZone,
    /// Where each of the template's fields is in a batch.
    columns: Vec<usize>,
    pub new_values: NewValues,
}

impl Router {
    pub fn new(
        template: Template,
        zone: TimeZone,
        schema: &Schema,
        max_buckets: u32,
    ) -> Result<Self> {
        let find = |field: &String| {
            schema.index_of(field).ok_or_else(|| {
                Error::config(format!("`bucket` uses {{{field}}}, which the records do not have"))
                    .hint(suggestion(field, schema.names()))
                    .key("bucket")
            })
        };
        let columns = template.fields().iter().map(find).collect::<Result<_>>()?;
        Ok(Self { template, zone, columns, new_values: NewValues::new(max_buckets) })
    }

    /// Groups rows, whose event times are `times`, in the order of each group's first row.
    pub fn route(&self, rows: &RecordBatch, times: &[Micros], now: Micros) -> Vec<Group> {
        let fields: Vec<_> = self.columns.iter().map(|column| rows.column(*column)).collect();
        let values = joined_values(&fields, times.len());
        let mut groups: Vec<Group> = Vec::new();
        let mut by_key: HashMap<(i64, &[u8]), usize> = HashMap::default();
        let (mut minute, mut slot) = (0..0, 0);
        let mut last: Option<(i64, usize)> = None;

        for (row, &time) in times.iter().enumerate() {
            if !minute.contains(&time) {
                (minute, slot) = self.slot_of(time);
            }
            let place = match last {
                Some((last_slot, place)) if last_slot == slot && fields.is_empty() => place,
                _ => {
                    let values = if values.is_valid(row) { values.value(row) } else { &[] };
                    *by_key.entry((slot, values)).or_insert_with(|| {
                        let bucket = self.bucket_of(time, values, now);
                        groups.push(Group { bucket, rows: Vec::new() });
                        groups.len() - 1
                    })
                }
            };
            groups[place].rows.push(row as u32);
            last = Some((slot, place));
        }
        groups
    }

    /// A number that times in one directory share, and the minute around `time` that has it too.
    fn slot_of(&self, time: Micros) -> (std::ops::Range<Micros>, i64) {
        let Some(length) = self.template.slot_length() else {
            return (Micros::MIN..Micros::MAX, 0);
        };
        let offset = Micros::from(self.zone.to_offset(timestamp_of(time)).seconds()) * 1_000_000;
        let local = time.saturating_add(offset);
        let start = time.saturating_sub(local.rem_euclid(MINUTE));
        (start..start.saturating_add(MINUTE), local.div_euclid(length))
    }

    fn bucket_of(&self, time: Micros, values: &[u8], now: Micros) -> Result<Arc<Bucket>, String> {
        let each: Vec<_> =
            values.split(|byte| *byte == BETWEEN_VALUES).map(String::from_utf8_lossy).collect();
        let local = self.zone.to_datetime(timestamp_of(time));
        let directory = self.template.directory(local, &each)?;
        if !self.columns.is_empty() {
            self.new_values.admit(values, now)?;
        }
        let span_end = self.template.span_end(local, &self.zone);
        Ok(Arc::new(Bucket { directory, rejects: false, span_end }))
    }
}

/// No UTF-8 text has this byte.
const BETWEEN_VALUES: u8 = 0xFF;

/// Each row's values as text, a null as none. One column of strings already is that.
fn joined_values(fields: &[&ArrayRef], rows: usize) -> BinaryArray {
    if let [field] = fields
        && let Some(strings) = field.as_string_opt::<i32>()
    {
        return strings.clone().into();
    }
    if fields.is_empty() {
        return BinaryArray::new_null(rows);
    }
    let texts: Vec<CellText> = fields.iter().map(|field| CellText::new(field)).collect();
    let (mut bytes, mut ends) = (Vec::new(), vec![0]);
    for row in 0..rows {
        for (field, text) in fields.iter().zip(&texts) {
            if field.is_valid(row) {
                text.write(row, &mut bytes);
            }
            bytes.push(BETWEEN_VALUES);
        }
        bytes.pop();
        ends.push(bytes.len() as i32);
    }
    BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None)
}
