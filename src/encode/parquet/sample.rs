//! What a column's first values say about the rest.

use std::hash::BuildHasher;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{Array, RecordBatch};
use arrow_schema::DataType;
use foldhash::HashMap;
use foldhash::fast::FixedState;

const VALUES_MAX: usize = 2048;
const TRIAL_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Sample {
    pub values: usize,
    pub distinct: usize,
    pub distinct_bytes: usize,
    /// The values seen just once, which foretell how fast new ones will keep coming.
    pub singles: usize,
    /// The first values, end to end.
    head: Vec<u8>,
}

impl Sample {
    /// Leaves out nulls. The column is not boolean.
    pub fn of(batches: &[RecordBatch], column: usize) -> Self {
        let mut sample = Self::default();
        let mut counts: HashMap<u64, u32> = HashMap::default();
        counts.reserve(batches.iter().map(RecordBatch::num_rows).sum::<usize>().min(VALUES_MAX));
        for array in batches.iter().map(|rows| rows.column(column)) {
            if sample.values == VALUES_MAX {
                break;
            }
            visit_values(array, VALUES_MAX - sample.values, |value| {
                let count = counts.entry(FixedState::default().hash_one(value)).or_default();
                *count += 1;
                sample.values += 1;
                sample.distinct_bytes += if *count == 1 { value.len() } else { 0 };
                let room = TRIAL_BYTES - sample.head.len();
                sample.head.extend_from_slice(&value[..value.len().min(room)]);
            });
        }
        let singles = counts.values().filter(|count| **count == 1).count();
        Self { distinct: counts.len(), singles, ..sample }
    }

    pub fn recurs(&self, share_min: f64) -> bool {
        (self.values - self.distinct) as f64 >= self.values as f64 * share_min
    }

    /// Whether there is next to nothing for Snappy to find, as in random ids. LZ4 stands in for it.
    pub fn is_noise(&self) -> bool {
        self.head.len() == TRIAL_BYTES
            && lz4_flex::block::compress(&self.head).len() > TRIAL_BYTES / 100 * 95
    }
}

fn visit_values(array: &dyn Array, count_max: usize, visit: impl FnMut(&[u8])) {
    let dictionary = array.as_dictionary_opt::<UInt32Type>();
    let values = dictionary.map_or(array, |dictionary| dictionary.values());
    let data = values.to_data();
    let place = |row| dictionary.map_or(row, |dictionary| dictionary.keys().value(row) as usize);
    let value = |at: usize| match (data.data_type(), data.data_type().primitive_width()) {
        (_, Some(width)) => &data.buffers()[0][(data.offset() + at) * width..][..width],
        (DataType::Binary, _) => values.as_binary::<i32>().value(at),
        _ => values.as_string::<i32>().value(at).as_bytes(),
    };
    let nulls = array.nulls();
    let rows = (0..array.len()).filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row)));
    rows.take(count_max).map(place).map(value).for_each(visit);
}
