//! The four steps that commit one part: upload, seal, publish, forget.
//!
//! A final name belongs to one sealed part and only ever appears whole. So after any doubt there
//! is one question, asked at the sealed URL: is it there? If so, forget; if not, upload the same
//! chunks again. Nothing remote is ever appended to, resumed or overwritten.
//!
//! Parts of several buckets can go through the steps together, and share the two transactions.

use std::sync::Arc;

use super::upload::LARGE_BYTES;
use crate::model::{Compression, Encoding, Error, Micros, Result, SECOND};
use crate::spool::{BucketId, BucketState, Duty, Part, Spool};
use crate::store::{Location, Published, Store, Upload};

/// Each part of a batch holds its upload open until it is published.
pub(super) const BATCH_PARTS_MAX: usize = 16;
/// The most parts in a batch, and the spooled bytes from which a part keeps no others waiting.
const LOCAL_BATCH: (usize, u64) = (BATCH_PARTS_MAX, 48 << 20);
/// A remote upload can hold megabytes, and an object store takes a small part's bytes only when
/// it is published.
const REMOTE_BATCH: (usize, u64) = (4, LARGE_BYTES);
/// With a slow store, what is uploaded is published without waiting for the rest of its batch.
const BATCH_UPLOADING_MAX: Micros = SECOND;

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

impl Target {
    fn is_local(&self) -> bool {
        [&self.root].into_iter().chain(&self.rejects).all(|root| root.local_path().is_some())
    }
}

pub struct Protocol {
    pub(super) spool: Arc<Spool>,
    pub(super) open_store: OpenStore,
    pub(super) target: Target,
    /// Names its staging directory.
    pub(super) writer: String,
    /// Roots whose staging directory is known to be empty.
    pub(super) swept: Vec<Location>,
    pub(super) output_ratio: f64,
}

/// What became of a bucket. `None` if it had no intact chunk.
pub(super) type Verdict = (BucketId, Result<Option<Part>>);

/// A part that is either in staging or, with no upload, known to be published.
pub(super) struct Prepared {
    pub(super) part: Part,
    pub(super) upload: Option<Box<dyn Upload>>,
}

impl Protocol {
    pub fn new(spool: Arc<Spool>, open_store: OpenStore, target: Target) -> Self {
        let writer = format!("{}-{}", target.host, spool.id());
        // Too low a guess only delays the first part; too high a one makes it small.
        let is_plain =
            target.encoding.is_some_and(|encoding| encoding.compression == Compression::None);
        let output_ratio = if is_plain { 0.7 } else { 0.15 };
        Self { spool, open_store, target, writer, swept: Vec::new(), output_ratio }
    }

    /// Commits each bucket's sealed part if it has one, else its oldest chunks up to `size_max`.
    ///
    /// The batch can end early. A bucket that gets no verdict is as it was.
    pub(super) fn commit(
        &mut self,
        batch: &[BucketState],
        size_max: u64,
        clock: &dyn Fn() -> Micros,
    ) -> Vec<Verdict> {
        let (mut verdicts, mut prepared, began_at) = (Vec::new(), Vec::new(), clock());
        let (parts_max, bytes_max) =
            if self.target.is_local() { LOCAL_BATCH } else { REMOTE_BATCH };
        for state in batch.iter().take(parts_max) {
            let goes_alone = state.bytes >= bytes_max;
            if goes_alone && !prepared.is_empty() {
                break;
            }
            match self.prepare(state, size_max, clock) {
                Ok(Some(ready)) => prepared.push(ready),
                other => verdicts.push((state.id, other.map(|_| None))),
            }
            if goes_alone || !verdicts.is_empty() || clock() - began_at > BATCH_UPLOADING_MAX {
                break;
            }
        }
        let mut published = Vec::new();
        if let Err((bucket, error)) = self.seal_and_publish(prepared, &mut published) {
            verdicts.push((bucket, Err(error)));
        }
        published.iter_mut().for_each(|part| part.at = clock());
        let forgotten = self.spool.forget(&published, &self.target.duties);
        let done = |part: Part| (part.bucket, forgotten.clone().map(|()| Some(part)));
        verdicts.splice(..0, published.into_iter().map(done));
        if verdicts.iter().any(|(_, result)| result.is_err()) {
            self.swept.clear();
        }
        verdicts
    }

    /// Stops at the first failure.
    fn seal_and_publish(
        &self,
        prepared: Vec<Prepared>,
        published: &mut Vec<Part>,
    ) -> Result<(), (BucketId, Error)> {
        let staged = prepared.iter().filter(|ready| ready.upload.is_some());
        let staged: Vec<_> = staged.map(|ready| &ready.part).collect();
        self.spool.seal(&staged).map_err(|error| (staged[0].bucket, error))?;

        let mut prepared = prepared.into_iter();
        for ready in prepared.by_ref() {
            let bucket = ready.part.bucket;
            match self.publish(ready) {
                Ok(part) => published.push(part),
                Err(error) => {
                    // No request has ever named a part that was first sealed just now.
                    let untried = prepared
                        .filter(|ready| ready.upload.is_some() && ready.part.reuploads == 0);
                    let _ =
                        self.spool.unseal(&untried.map(|it| it.part.bucket).collect::<Vec<_>>());
                    return Err((bucket, error));
                }
            }
        }
        Ok(())
    }

    fn publish(&self, Prepared { part, upload }: Prepared) -> Result<Part> {
        if upload.map(Upload::publish).transpose()? != Some(Published::Already) {
            return Ok(part);
        }
        let gone = || Error::retry(format!("{} was published, but is not there", part.path));
        self.find(&part)?.ok_or_else(gone)
    }

    fn prepare(
        &mut self,
        state: &BucketState,
        size_max: u64,
        clock: &dyn Fn() -> Micros,
    ) -> Result<Option<Prepared>> {
        let Some(sealed) = self.spool.sealed(state.id)? else {
            return self.upload_new(state, size_max, clock);
        };
        match self.find(&sealed)? {
            Some(part) => Ok(Some(Prepared { part, upload: None })),
            None => self.upload_again(state, sealed, clock),
        }
    }

    /// The one question: is a sealed part at its URL?
    fn find(&self, sealed: &Part) -> Result<Option<Part>> {
        let store = (self.open_store)(&Location::parse(&sealed.root)?)?;
        // With its source gone, a rename that is still on its way cannot change the answer.
        store.remove(&sealed.staging)?;
        let Some(length) = store.published_length(&sealed.path)? else { return Ok(None) };
        // An earlier attempt may be the one that got there: the same records in other bytes.
        let checksum = sealed.checksum.filter(|_| length == sealed.length);
        Ok(Some(Part { length, checksum, ..sealed.clone() }))
    }
}
