//! The first step of a commit: names a part, and streams its chunks through the encoder to staging.

use std::fmt::Display;
use std::io::{self, Write};

use uuid::Uuid;

use super::Turns;
use super::protocol::{Prepared, Protocol, Target};
use crate::encode;
use crate::model::{Context, Encoding, Format, Micros, ParquetTimestamps, Result};
use crate::spool::{BucketState, Layout, Part, Reader};
use crate::store::{Location, Upload, staging_name, sweep_staging};

/// Encoders of large parts hold tens of megabytes each.
static LARGE_UPLOADS: Turns = Turns::new(2);
pub(super) const LARGE_BYTES: u64 = 512 << 10;

/// Under the root, unless `rejects` names another place.
pub const REJECTS_DIRECTORY: &str = "_logferry/rejects";

pub fn part_name(host: &str, id: impl Display, encoding: &Encoding) -> String {
    format!("part-{host}-{id}{}", encode::extension(encoding))
}

/// What an attempt has fixed before it uploads.
struct Plan {
    root: Location,
    path: String,
    encoding: Encoding,
    /// The output size after which no more chunks are taken.
    size_max: u64,
    reuploads: u32,
}

impl Protocol {
    pub(super) fn upload_new(
        &mut self,
        state: &BucketState,
        size_max: u64,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Prepared>> {
        let spool = self.spool.clone();
        let Some(reader) = Reader::open(&spool, state.id, spool.next_sequence())? else {
            return Ok(None);
        };
        let Target { root, rejects, host, .. } = &self.target;
        let (root, prefix) = match rejects {
            _ if !state.bucket.rejects => (root, String::new()),
            Some(elsewhere) => (elsewhere, String::new()),
            None => (root, format!("{REJECTS_DIRECTORY}/")),
        };
        let encoding = self.encoding_for(&reader.layout, state.bucket.rejects);
        // Random, not counted: machine images get cloned and backups restored.
        let name = part_name(host, Uuid::new_v4(), &encoding);
        let path = match state.bucket.directory.as_str() {
            "" => name,
            directory => format!("{prefix}{directory}/{name}"),
        };
        let plan = Plan { root: root.clone(), path, encoding, size_max, reuploads: 0 };
        self.upload(state, plan, reader, clock)
    }

    pub(super) fn upload_again(
        &mut self,
        state: &BucketState,
        sealed: Part,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Prepared>> {
        let spool = self.spool.clone();
        let Some(reader) = Reader::open(&spool, state.id, sealed.last_sequence + 1)? else {
            return spool.unseal(&[state.id]).map(|()| None);
        };
        let Part { root, path, encoding, reuploads, .. } = sealed;
        let root = Location::parse(&root)?;
        let plan = Plan { root, path, encoding, size_max: u64::MAX, reuploads: reuploads + 1 };
        self.upload(state, plan, reader, clock)
    }

    fn upload(
        &mut self,
        state: &BucketState,
        plan: Plan,
        mut reader: Reader,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Prepared>> {
        let store = (self.open_store)(&plan.root)?;
        if !self.swept.contains(&plan.root) {
            sweep_staging(&*store, &self.writer)?;
            self.swept.push(plan.root.clone());
        }
        let staging = staging_name(&self.writer);
        let mut file = Measured::new(store.upload(&staging, &plan.path)?);
        let rows = self.encode(state, &plan, &mut reader, &mut file)?;
        if reader.records == 0 {
            // Its chunks were intact a moment ago, but have been set aside.
            self.swept.clear();
            return self.spool.unseal(&[state.id]).map(|()| None);
        }
        let Measured { mut upload, length, checksum } = file;
        upload.finish()?;
        if reader.bytes >= LARGE_BYTES && !state.bucket.rejects {
            // A little low, so that the next part is cut at its size and not short of it.
            self.output_ratio = 0.95 * length as f64 / reader.bytes as f64;
        }

        let part = Part {
            bucket: state.id,
            last_sequence: reader.last_sequence,
            root: plan.root.to_string(),
            path: plan.path,
            staging,
            encoding: plan.encoding,
            records: reader.records,
            rows,
            length,
            checksum: Some(checksum.finalize()),
            reuploads: plan.reuploads,
            at: clock(),
        };
        Ok(Some(Prepared { part, upload: Some(upload) }))
    }

    /// Returns the rows that a reader will count.
    fn encode(
        &self,
        state: &BucketState,
        plan: &Plan,
        reader: &mut Reader,
        file: &mut Measured,
    ) -> Result<u64> {
        let turn = (state.bytes >= LARGE_BYTES).then(|| LARGE_UPLOADS.take());
        let mut encoder =
            encode::encoder(&plan.encoding, &reader.layout.schema, self.spool.directory(), file)?;
        let mut rows = 0;
        while let Some(payload) = reader.next_payload().context(|| "cannot read the spool")? {
            rows += payload.rows();
            encoder.write(payload)?;
            turn.iter().for_each(|turn| turn.made_progress());
            if encoder.size_estimate() >= plan.size_max {
                break;
            }
        }
        encoder.finish()?;
        Ok(rows as u64)
    }

    /// The configured encoding, unless the records were read for one that it cannot stand in for.
    fn encoding_for(&self, layout: &Layout, rejects: bool) -> Encoding {
        let fits = |configured: &Encoding| {
            !rejects && layout.holds_lines() == (configured.format == Format::Text)
        };
        self.target.encoding.filter(fits).unwrap_or(Encoding {
            format: layout.format,
            compression: layout.format.default_compression(),
            level: None,
            timestamps: ParquetTimestamps::Int96,
        })
    }
}

/// Notes the length and checksum of what passes, for the ledger.
struct Measured {
    upload: Box<dyn Upload>,
    length: u64,
    checksum: crc32fast::Hasher,
}

impl Measured {
    fn new(upload: Box<dyn Upload>) -> Self {
        Self { upload, length: 0, checksum: crc32fast::Hasher::new() }
    }
}

impl Write for Measured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.upload.write(bytes)?;
        self.length += written as u64;
        self.checksum.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.upload.flush()
    }
}
