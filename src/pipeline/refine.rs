//! Takes one block through parsing, the query and bucketing, to what the spool stores. Runs on the pool.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use base64::Engine;
use serde::Serialize;

use super::Plan;
use crate::encode;
use crate::model::{Block, Bucket, Format, Micros, Parsed, Reject, Totals, timestamp_of};
use crate::parse::{Dialect, Previous};
use crate::spool::{Entry, FrameWriter, Portion};
use crate::sql::{self, Selected};

/// How much of a record that is not UTF-8 is also shown as text.
const LOSSY_BYTES_MAX: usize = 64 << 10;

/// A block whose every record is in a bucket, rejected or filtered.
pub struct Refined {
    /// Its rows are as the query and the table leave them.
    pub records: Parsed,
    pub buckets: Vec<(Arc<Bucket>, Vec<u32>)>,
    pub totals: Totals,
    last_time: Option<Micros>,
    offset: u64,
}

#[derive(Serialize)]
struct RejectLine<'a> {
    file: &'a str,
    offset: u64,
    reason: &'a str,
    record: &'a str,
    /// The exact bytes, where `record` cannot hold them.
    #[serde(skip_serializing_if = "Option::is_none")]
    record_base64: Option<String>,
}

impl Plan {
    /// Hands the block back if it cannot be dated without knowing the `previous` time.
    pub fn refine(
        &self,
        block: Block<Dialect>,
        previous: Previous,
    ) -> Result<Refined, Block<Dialect>> {
        let (offset, read_at, read_bytes) = (block.offset, block.read_at, block.bytes.len() as u64);
        let records = self.parser.parse(block, previous)?;
        let read = (records.times.len() + records.rejects.len()) as u64;
        let mut refined = Refined {
            last_time: records.times.last().copied(),
            records,
            buckets: Vec::new(),
            totals: Totals { read, read_bytes, ..Totals::default() },
            offset,
        };
        if let Some(start) = self.start {
            refined.select(not_before(start, &refined.records));
        }
        if let Some(query) = &self.query {
            refined.select(query.run(&refined.records.rows));
        }
        if let Some((from, to)) = &self.conform {
            refined.select(sql::conform(&refined.records.rows, from, to));
        }
        for group in self.router.route(&refined.records.rows, &refined.records.times, read_at) {
            match group.bucket {
                Ok(bucket) => refined.buckets.push((bucket, group.rows)),
                Err(reason) => {
                    group.rows.iter().for_each(|row| refined.reject(*row, reason.clone()))
                }
            }
        }
        refined.totals.rejected = refined.records.rejects.len() as u64;
        Ok(refined)
    }

    /// Refines a block and lays it out for the spool. Records older than `watermark` are counted as late.
    pub(super) fn entry(
        &self,
        block: Block<Dialect>,
        previous: Previous,
        watermark: Micros,
    ) -> Result<(Entry, Option<String>), Block<Dialect>> {
        let (cursor, origin, read_at) = (block.cursor, block.origin.clone(), block.read_at);
        let Refined { records, buckets, totals, last_time, .. } = self.refine(block, previous)?;
        let mut frames = FrameWriter::new(
            self.written.iter().map(|column| records.rows.column(*column)),
            self.encoding.format == Format::Parquet,
        );
        let mut entry = Entry {
            last_time: last_time.map(|time| (cursor, time)),
            totals,
            bytes: Vec::with_capacity(records.text.len() + 64),
            ..Entry::default()
        };
        for (bucket, rows) in buckets {
            let start = entry.bytes.len();
            let (full_bytes, is_deflated) = if self.layout.holds_lines() {
                let lines = lines_of(&records, &rows);
                let is_deflated = encode::deflate_ahead(&self.encoding, &lines, &mut entry.bytes);
                if !is_deflated {
                    entry.bytes.extend_from_slice(&lines);
                }
                (lines.len(), is_deflated)
            } else {
                (frames.write(&rows, &mut entry.bytes), false)
            };
            let times = || rows.iter().map(|row| records.times[*row as usize]);
            entry.totals.late += times().filter(|time| *time < watermark).count() as u64;
            entry.portions.push(Portion {
                bucket,
                layout: self.layout.clone(),
                bytes: start..entry.bytes.len(),
                full_bytes: full_bytes as u32,
                is_deflated,
                records: rows.len() as u32,
                oldest_event: times().min().unwrap_or(read_at),
            });
        }
        let first_reject = records.rejects.first();
        if first_reject.is_some() {
            self.add_rejects(&mut entry, &records.rejects, &origin.path, read_at);
        }
        entry.bytes.shrink_to_fit();
        Ok((
            entry,
            first_reject.map(|reject| {
                format!("{} at byte {}: {}", origin.path, reject.offset, reject.reason)
            }),
        ))
    }

    fn add_rejects(&self, entry: &mut Entry, rejects: &[Reject], file: &str, read_at: Micros) {
        let start = entry.bytes.len();
        for Reject { offset, reason, record } in rejects {
            let is_utf8 = simdutf8::basic::from_utf8(record).is_ok();
            let shown = if is_utf8 { record } else { &record[..record.len().min(LOSSY_BYTES_MAX)] };
            let line = RejectLine {
                file,
                offset: *offset,
                reason,
                record: &String::from_utf8_lossy(shown),
                record_base64: (!is_utf8)
                    .then(|| base64::engine::general_purpose::STANDARD.encode(record)),
            };
            serde_json::to_writer(&mut entry.bytes, &line)
                .expect("strings and numbers always fit a Vec");
            entry.bytes.push(b'\n');
        }
        let directory = timestamp_of(read_at).strftime("dt=%Y-%m-%d").to_string();
        entry.portions.push(Portion {
            bucket: Arc::new(Bucket { directory, rejects: true, span_end: None }),
            layout: self.rejects_layout.clone(),
            bytes: start..entry.bytes.len(),
            full_bytes: (entry.bytes.len() - start) as u32,
            is_deflated: false,
            records: rejects.len() as u32,
            oldest_event: read_at,
        });
    }
}

impl Refined {
    pub fn text(&self, row: u32) -> &[u8] {
        text_of(&self.records, row)
    }

    fn select(&mut self, Selected { rows, kept, failed }: Selected) {
        self.totals.filtered += (self.records.times.len() - rows.num_rows() - failed.len()) as u64;
        failed.into_iter().for_each(|(row, reason)| self.reject(row, reason));
        let records = &mut self.records;
        records.rows = rows;
        if let Some(kept) = kept {
            records.times = kept.iter().map(|row| records.times[*row as usize]).collect();
            records.spans = kept.iter().map(|row| records.spans[*row as usize].clone()).collect();
        }
    }

    fn reject(&mut self, row: u32, reason: String) {
        let offset = self.offset + u64::from(self.records.spans[row as usize].offset);
        let record = self.text(row).to_vec();
        self.records.rejects.push(Reject { offset, reason, record });
    }
}

fn text_of(records: &Parsed, row: u32) -> &[u8] {
    let text = &records.spans[row as usize].text;
    &records.text[text.start as usize..text.end as usize]
}

/// Each record with a line feed after it: most often just a stretch of the block.
fn lines_of<'a>(records: &'a Parsed, rows: &[u32]) -> Cow<'a, [u8]> {
    let spans = || rows.iter().map(|row| &records.spans[*row as usize].text);
    let start = spans().next().map_or(0, |first| first.start);
    let end = spans().try_fold(start, |at, span| {
        (span.start == at && records.text.get(span.end as usize) == Some(&b'\n'))
            .then_some(span.end + 1)
    });
    if let Some(end) = end {
        return records.text[start as usize..end as usize].into();
    }
    let mut lines = Vec::with_capacity(spans().map(|span| span.len() + 1).sum());
    for row in rows {
        lines.extend_from_slice(text_of(records, *row));
        lines.push(b'\n');
    }
    lines.into()
}

fn not_before(start: Micros, records: &Parsed) -> Selected {
    let wanted: BooleanArray =
        records.times.iter().map(|time| *time >= start).collect::<Vec<_>>().into();
    let rows: RecordBatch = arrow_select::filter::filter_record_batch(&records.rows, &wanted)
        .expect("there is one time for each row");
    Selected { rows, kept: Some(wanted.values().set_indices_u32().collect()), failed: Vec::new() }
}
