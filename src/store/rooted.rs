//! What all stores have in common: paths stay under the root, errors name the operation and the
//! URL, and an upload that failed once can never be published.

use std::io::{self, Read, Write};
use std::sync::Arc;

use super::{Backend, Entry, Location, Published, Store, Upload};
use crate::model::{Context, Error, Micros, Result, printable};

pub struct Rooted {
    pub backend: Arc<dyn Backend>,
    pub root: Location,
}

impl Rooted {
    fn resolve(&self, relative: &str) -> Result<Location> {
        if relative.split('/').any(|name| name == "..") {
            let message = format!("`{}` leads out of {}", printable(relative), self.root);
            return Err(Error::config(message));
        }
        Ok(self.root.join(relative))
    }
}

fn failed(verb: &str, place: &Location) -> String {
    match place.local_path() {
        Some(_) => format!("cannot {verb} {}", printable(place.path())),
        None => format!("cannot {verb} {}", printable(&place.to_string())),
    }
}

impl Store for Rooted {
    fn upload(&self, staging: &str, target: &str) -> Result<Box<dyn Upload>> {
        let (staging, target) = (self.resolve(staging)?, self.resolve(target)?);
        let inner = self.backend.upload(staging.path(), target.path());
        let inner = inner.context(|| failed("write", &target))?;
        Ok(Box::new(CheckedUpload { inner, target, stage: Stage::Writing }))
    }

    fn published_length(&self, path: &str) -> Result<Option<u64>> {
        let file = self.resolve(path)?;
        self.backend.published_length(file.path()).context(|| failed("look for", &file))
    }

    fn read(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let file = self.resolve(path)?;
        self.backend.read(file.path()).context(|| failed("read", &file))
    }

    fn list(&self, directory: &str) -> Result<Vec<Entry>> {
        let directory = self.resolve(directory)?;
        let entries = self.backend.list(directory.path());
        let mut entries = entries.context(|| failed("list", &directory))?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn replace(&self, staging: &str, path: &str, bytes: &[u8]) -> Result<Micros> {
        let (staging, file) = (self.resolve(staging)?, self.resolve(path)?);
        self.backend.replace(staging.path(), file.path(), bytes).context(|| failed("write", &file))
    }

    fn remove(&self, path: &str) -> Result<()> {
        let file = self.resolve(path)?;
        self.backend.remove(file.path()).context(|| failed("remove", &file))
    }
}

enum Stage {
    Writing,
    Finished,
    Failed(Error),
}

/// Keeps the first error. After a failed write, hdfs-native's `close` can succeed and leave a
/// short file, and so can a local `fsync`.
struct CheckedUpload {
    inner: Box<dyn Upload>,
    target: Location,
    stage: Stage,
}

impl CheckedUpload {
    fn step<T>(&mut self, step: impl FnOnce(&mut dyn Upload) -> Result<T>) -> Result<T> {
        let outcome = match &self.stage {
            Stage::Writing => step(self.inner.as_mut()),
            Stage::Finished => Err(Error::suspect("the upload is finished already")),
            Stage::Failed(error) => return Err(error.clone()),
        };
        outcome
            .context(|| failed("write", &self.target))
            .inspect_err(|error| self.stage = Stage::Failed(error.clone()))
    }
}

impl Write for CheckedUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.step(|inner| Ok(inner.write_all(bytes)?))?;
        Ok(bytes.len())
    }

    /// Only `publish` promises anything.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for CheckedUpload {
    fn finish(&mut self) -> Result<()> {
        if !matches!(self.stage, Stage::Finished) {
            self.step(|inner| inner.finish())?;
            self.stage = Stage::Finished;
        }
        Ok(())
    }

    fn publish(mut self: Box<Self>) -> Result<Published> {
        self.finish()?;
        self.inner.publish().context(|| failed("publish", &self.target))
    }
}
