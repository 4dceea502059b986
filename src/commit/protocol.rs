//! The four steps that commit one part: upload, seal, publish, forget.
//!
//! A final name belongs to one sealed part and only ever appears whole. So after any doubt there
//! is one question, asked at the sealed URL: is it there? If so, forget; if not, upload the same
//! chunks again. Nothing remote is ever appended to, resumed or overwritten.

use std::io::{self, Write};
use std::sync::Arc;

use uuid::Uuid;

use super::Turns;
use crate::encode;
use crate::model::{
    Compression, Context, Encoding, Format, Micros, ParquetTimestamps, Payload, Result,
};
use crate::spool::{BucketState, Duty, Layout, Part, Reader, Spool};
use crate::store::{Location, Published, Store, Upload};

/// Encoders of large parts hold tens of megabytes each.
static LARGE_UPLOADS: Turns = Turns::new(2);
const LARGE_BYTES: u64 = 512 << 10;

pub type OpenStore = Arc<dyn Fn(&Location) -> Result<Arc<dyn Store>> + Send + Sync>;

/// Where and how new parts are written. A sealed part keeps what it was sealed with.
#[derive(Clone, Debug)]
pub struct Target {
    pub root: Location,
    /// `None` is `_logferry/rejects` under the root.
    pub rejects: Option<Location>,
    /// `None` leaves it to each chunk's own format.
    pub encoding: Option<Encoding>,
    /// Safe as part of a file's name.
    pub host: String,
    pub duties: Vec<Duty>,
}

pub struct Protocol {
    spool: Arc<Spool>,
    open_store: OpenStore,
    target: Target,
    staging_directory: String,
    /// Roots whose staging directory is known to be empty.
    swept: Vec<Location>,
    output_ratio: f64,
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
    pub fn new(spool: Arc<Spool>, open_store: OpenStore, target: Target) -> Self {
        let staging_directory = format!("_logferry/staging/{}-{}", target.host, spool.id());
        // Too low a guess only delays the first part; too high a one makes it small.
        let is_plain =
            target.encoding.is_some_and(|encoding| encoding.compression == Compression::None);
        let output_ratio = if is_plain { 0.7 } else { 0.15 };
        Self { spool, open_store, target, staging_directory, swept: Vec::new(), output_ratio }
    }

    pub(super) fn spool(&self) -> &Arc<Spool> {
        &self.spool
    }

    pub(super) fn output_ratio(&self) -> f64 {
        self.output_ratio
    }

    /// Commits the bucket's sealed part if it has one, else its oldest chunks up to `size_max`.
    pub(super) fn commit(
        &mut self,
        state: &BucketState,
        size_max: u64,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Part>> {
        let published = match self.spool.sealed(state.id) {
            Ok(Some(sealed)) => self.settle(state, sealed, clock),
            Ok(None) => self.publish_new(state, size_max, clock),
            Err(error) => Err(error),
        };
        if published.is_err() {
            self.swept.clear();
        }
        let Some(part) = published? else { return Ok(None) };
        let part = Part { at: clock(), ..part };
        self.spool.forget(&part, &self.target.duties)?;
        Ok(Some(part))
    }

    fn publish_new(
        &mut self,
        state: &BucketState,
        size_max: u64,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Part>> {
        let spool = self.spool.clone();
        let Some((reader, layout)) = Reader::open(&spool, state.id, spool.next_sequence())? else {
            return Ok(None);
        };
        let Target { root, rejects, host, .. } = &self.target;
        let (root, prefix) = match rejects {
            _ if !state.bucket.rejects => (root, ""),
            Some(elsewhere) => (elsewhere, ""),
            None => (root, "_logferry/rejects/"),
        };
        let encoding = self.encoding_for(&layout, state.bucket.rejects);
        // Random, not counted: machine images get cloned and backups restored.
        let name = format!("part-{host}-{}{}", Uuid::new_v4(), encode::extension(&encoding));
        let path = match state.bucket.directory.as_str() {
            "" => name,
            directory => format!("{prefix}{directory}/{name}"),
        };
        let plan = Plan { root: root.clone(), path, encoding, size_max, reuploads: 0 };
        self.publish(state, plan, (reader, layout), clock)
    }

    fn settle(
        &mut self,
        state: &BucketState,
        sealed: Part,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Part>> {
        let root = Location::parse(&sealed.root)?;
        let store = (self.open_store)(&root)?;
        // With its source gone, a rename that is still on its way cannot change the answer.
        store.remove(&sealed.staging)?;
        if let Some(length) = store.published_length(&sealed.path)? {
            // An earlier attempt may be the one that got there: the same records in other bytes.
            let checksum = sealed.checksum.filter(|_| length == sealed.length);
            return Ok(Some(Part { length, checksum, ..sealed }));
        }
        let spool = self.spool.clone();
        let Some(chunks) = Reader::open(&spool, state.id, sealed.last_sequence + 1)? else {
            return spool.unseal(state.id).map(|()| None);
        };
        let Part { path, encoding, reuploads, .. } = sealed;
        let plan = Plan { root, path, encoding, size_max: u64::MAX, reuploads: reuploads + 1 };
        self.publish(state, plan, chunks, clock)
    }

    /// Uploads, seals and publishes.
    fn publish(
        &mut self,
        state: &BucketState,
        plan: Plan,
        (mut reader, layout): (Reader, Layout),
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Part>> {
        let store = (self.open_store)(&plan.root)?;
        self.sweep(&plan.root, &*store)?;
        let staging = format!("{}/{}.tmp", self.staging_directory, Uuid::new_v4());
        let mut file = Measured::new(store.upload(&staging, &plan.path)?);
        let rows = self.encode(state, &plan, (&mut reader, &layout), &mut file)?;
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
        self.spool.seal(&part)?;

        match upload.publish()? {
            Published::Now => Ok(Some(part)),
            Published::Already => self.settle(state, part, clock),
        }
    }

    /// Returns the rows that a reader will count.
    fn encode(
        &self,
        state: &BucketState,
        plan: &Plan,
        (reader, layout): (&mut Reader, &Layout),
        file: &mut Measured,
    ) -> Result<u64> {
        let turn = (state.bytes >= LARGE_BYTES).then(|| LARGE_UPLOADS.take());
        let mut encoder =
            encode::encoder(&plan.encoding, &layout.schema, self.spool.directory(), file)?;
        let mut rows = 0;
        while let Some(payload) = reader.next_payload().context(|| "cannot read the spool")? {
            rows += match &payload {
                Payload::Lines(lines) => memchr::memchr_iter(b'\n', lines).count(),
                Payload::Rows(batch) => batch.num_rows(),
            };
            encoder.write(payload)?;
            turn.iter().for_each(|turn| turn.made_progress());
            if encoder.size_estimate() >= plan.size_max {
                break;
            }
        }
        encoder.finish()?;
        Ok(rows as u64)
    }

    /// Removes what earlier attempts of this writer left, and nothing of any other writer's.
    fn sweep(&mut self, root: &Location, store: &dyn Store) -> Result<()> {
        if !self.swept.contains(root) {
            for entry in store.list(&self.staging_directory)? {
                store.remove(&format!("{}/{}", self.staging_directory, entry.name))?;
            }
            self.swept.push(root.clone());
        }
        Ok(())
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
