//! Object stores, through opendal.
//!
//! They have no rename, so the staging name goes unused. Parts of a multipart upload go to the
//! final key, where nothing shows until `publish` sends the last one and completes the upload.

mod fault;
pub mod providers;

use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use opendal::{ErrorKind, HttpTransporter, Metadata, Operator, Writer};
use opendal_http_transport_reqwest::ReqwestTransport;
use smol::stream::StreamExt;

use self::providers::Provider;
use super::reactor::{ChunkReader, Reactor};
use super::{Backend, Entry, Finding, Published, Store, StoreOptions, Upload, hadoop_conf};
use crate::model::{Access, Error, Micros, Result};

/// The least that S3 takes. An upload holds two: opendal keeps one back, in case it is the last.
const PART_BYTES: usize = 5 << 20;
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const REQUEST_PATIENCE: Duration = Duration::from_secs(20);
/// opendal shows no progress within a part, so this sets the slowest link: about 90 kB/s.
const PART_PATIENCE: Duration = Duration::from_secs(60);
const ABORT_PATIENCE: Duration = Duration::from_secs(3);

/// The one runtime and connection pool of all object stores, started at the first request.
fn reactor() -> Result<&'static Reactor> {
    static REACTOR: OnceLock<Result<Reactor>> = OnceLock::new();
    let start = || {
        // It fails only when another stage has installed the same provider.
        #[allow(deprecated, reason = "only for having no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().connect_timeout(CONNECT_PATIENCE).build();
        let client = client.map_err(|error| {
            Error::config(format!("cannot set up HTTPS: {error}"))
                .hint("install the ca-certificates package")
        })?;
        HttpTransporter::install_default(ReqwestTransport::new(client));
        Reactor::start()
    };
    REACTOR.get_or_init(start).as_ref().map_err(Error::clone)
}

/// Paths keep their leading slash, which stops opendal from trimming a leading space.
#[derive(Clone)]
struct ObjectStore {
    operator: Operator,
    provider: &'static Provider,
    options: Arc<StoreOptions>,
}

impl ObjectStore {
    fn configure(
        provider: &'static Provider,
        bucket: &str,
        options: &StoreOptions,
    ) -> Result<Arc<dyn Backend>> {
        let operator = provider.operator(bucket, options)?;
        Ok(Arc::new(Self { operator, provider, options: Arc::new(options.clone()) }))
    }

    fn run<T>(
        &self,
        patience: Duration,
        call: impl Future<Output = opendal::Result<T>>,
    ) -> Result<T> {
        reactor()?
            .run(patience, call)
            .map_err(|cut| Error::retry(cut.to_string()).hint("if it lasts, check `endpoint`"))?
            .map_err(|error| fault::explain(&error, self.provider.credential_variables))
    }

    fn stat(&self, path: &str) -> Result<Option<Metadata>> {
        self.run(REQUEST_PATIENCE, async {
            match self.operator.stat(path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                outcome => outcome.map(Some),
            }
        })
    }

    fn visit(&self, directory: &str, mut goes_on: impl FnMut(Entry) -> bool) -> Result<()> {
        let prefix = format!("{}/", directory.trim_end_matches('/'));
        let mut lister = self.run(REQUEST_PATIENCE, self.operator.lister(&prefix))?;
        while let Some(found) = self.run(REQUEST_PATIENCE, lister.try_next())? {
            let is_itself = found.path().trim_matches('/') == directory.trim_matches('/');
            let metadata = found.metadata();
            let entry = Entry {
                name: found.name().trim_end_matches('/').to_owned(),
                is_directory: metadata.is_dir(),
                modified: modified(metadata).unwrap_or_default(),
            };
            if !is_itself && !goes_on(entry) {
                break;
            }
        }
        Ok(())
    }
}

fn modified(metadata: &Metadata) -> Option<Micros> {
    metadata.last_modified().map(|time| time.into_inner().as_microsecond())
}

impl Store for ObjectStore {
    fn upload(&self, _staging: &str, target: &str) -> Result<Box<dyn Upload>> {
        let is_conditional = self.operator.info().capability().write_with_if_not_exists;
        let writer = self.operator.writer_with(target).if_not_exists(is_conditional);
        Ok(Box::new(ObjectUpload {
            writer: self.run(REQUEST_PATIENCE, writer.into_future())?,
            store: self.clone(),
            target: target.to_owned(),
            filling: Vec::new(),
            is_complete: false,
        }))
    }

    fn published_length(&self, path: &str) -> Result<Option<u64>> {
        Ok(self.stat(path)?.map(|metadata| metadata.content_length()))
    }

    fn read(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>> {
        if self.stat(path)?.is_none() {
            return Ok(None);
        }
        // One request, so that a file that is replaced meanwhile is read in one version.
        let open = async { self.operator.reader(path).await?.into_bytes_stream(..).await };
        let (mut stream, store) = (self.run(REQUEST_PATIENCE, open)?, self.clone());
        Ok(Some(ChunkReader::boxed(move || {
            let chunk = store.run(REQUEST_PATIENCE, async {
                stream.try_next().await.map_err(|error| {
                    opendal::Error::new(ErrorKind::Unexpected, "reading failed").set_source(error)
                })
            });
            Ok(chunk?.unwrap_or_default())
        })))
    }

    fn list(&self, directory: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.visit(directory, |entry| {
            entries.push(entry);
            true
        })?;
        Ok(entries)
    }

    fn replace(&self, _staging: &str, path: &str, bytes: &[u8]) -> Result<Micros> {
        self.run(REQUEST_PATIENCE, self.operator.write(path, Bytes::copy_from_slice(bytes)))?;
        let written = self.stat(path)?.as_ref().and_then(modified);
        written.ok_or_else(|| Error::retry("the service gives no time for the object just written"))
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.run(REQUEST_PATIENCE, self.operator.delete(path))
    }
}

impl Backend for ObjectStore {
    fn probe(&self, root: &str) -> Vec<Finding> {
        let listed = self.visit(root, |_| false).map(|()| "accepts the credentials".to_owned());
        vec![(format!("bucket {}", self.operator.info().name()), listed)]
    }

    fn access(&self) -> Result<Access> {
        let [access_key_id, secret_access_key] =
            self.provider.credential_variables.map(|name| std::env::var(name).ok());
        let host = hadoop_conf::access_of_this_host()?;
        Ok(with_keys(Access { access_key_id, secret_access_key, ..host }, &self.options))
    }
}

/// Lays an object store's options over `access`.
pub fn with_keys(mut access: Access, options: &StoreOptions) -> Access {
    access.properties.extend(options.properties.clone());
    Access {
        access_key_id: options.access_key_id.clone().or(access.access_key_id),
        secret_access_key: options.secret_access_key.clone().or(access.secret_access_key),
        session_token: options.session_token.clone(),
        ..access
    }
}

struct ObjectUpload {
    store: ObjectStore,
    writer: Writer,
    target: String,
    filling: Vec<u8>,
    is_complete: bool,
}

impl ObjectUpload {
    fn send(&mut self) -> Result<()> {
        let part = std::mem::take(&mut self.filling);
        self.store.run(PART_PATIENCE, self.writer.write(part))
    }
}

impl Write for ObjectUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.filling.len() == PART_BYTES {
            self.send()?;
        }
        let taken = bytes.len().min(PART_BYTES - self.filling.len());
        // Pages that a small file leaves untouched cost nothing.
        self.filling.reserve_exact(PART_BYTES - self.filling.len());
        self.filling.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for ObjectUpload {
    fn finish(&mut self) -> Result<()> {
        if self.filling.is_empty() { Ok(()) } else { self.send() }
    }

    fn publish(mut self: Box<Self>) -> Result<Published> {
        // OBS has no conditional write, and some copies of S3 ignore the condition.
        if self.store.stat(&self.target)?.is_some() {
            return Ok(Published::Already);
        }
        match self.store.run(2 * PART_PATIENCE, async { Ok(self.writer.close().await) })? {
            Ok(_) => {
                self.is_complete = true;
                Ok(Published::Now)
            }
            Err(_) if self.store.stat(&self.target).is_ok_and(|found| found.is_some()) => {
                Ok(Published::Already)
            }
            Err(error) => Err(fault::explain(&error, self.store.provider.credential_variables)),
        }
    }
}

impl Drop for ObjectUpload {
    fn drop(&mut self) {
        if !self.is_complete
            && let Err(error) = self.store.run(ABORT_PATIENCE, self.writer.abort())
        {
            log::debug!("cannot abort the upload of {}: {error}", self.target);
        }
    }
}
