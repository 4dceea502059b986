//! A directory on a local or mounted file system.
//!
//! A file is published once its bytes, its name and the names of all its parents are synced.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::{CWD, RenameFlags};
use rustix::io::Errno;

use super::{Backend, Entry, Finding, Kind, Published, Store, Upload, hadoop_conf};
use crate::model::{Access, Error, Micros, Result, lock, micros_of, sync_ancestor, sync_directory};

pub const KIND: Kind = Kind {
    hadoop_scheme: "file",
    schemes: &["file"],
    options: &[],
    configure: |_, _| Ok(Arc::new(Local::default())),
};

const WRITE_BUFFER_BYTES: usize = 64 << 10;
const DURABLE_DIRECTORIES_MAX: usize = 4096;

#[derive(Clone, Default)]
struct Local {
    /// Directories that are known to survive a power cut, which saves syncing their parents.
    durable: Arc<Mutex<HashSet<PathBuf>>>,
}

impl Local {
    fn make_parent(&self, file: &Path) -> io::Result<()> {
        let directory = parent(file);
        if !directory.is_dir() {
            let mut durable = lock(&self.durable);
            for missing in directory.ancestors().take_while(|ancestor| !ancestor.exists()) {
                durable.remove(missing);
            }
            fs::create_dir_all(directory).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => Errno::NOTDIR.into(),
                _ => error,
            })?;
        }
        Ok(())
    }

    /// A parent that exists may have been made just before a crash, so it is synced too.
    fn sync_name(&self, file: &Path) -> io::Result<()> {
        sync_directory(parent(file))?;
        let mut durable = lock(&self.durable);
        let unsure: Vec<&Path> =
            parent(file).ancestors().filter(|directory| !durable.contains(*directory)).collect();
        unsure.iter().try_for_each(|directory| sync_ancestor(parent(directory)))?;
        if durable.len() >= DURABLE_DIRECTORIES_MAX {
            durable.clear();
        }
        durable.extend(unsure.into_iter().map(Path::to_owned));
        Ok(())
    }

    fn stage(&self, staging: &str, target: &str) -> io::Result<LocalUpload> {
        self.make_parent(staging.as_ref())?;
        Ok(LocalUpload {
            file: BufWriter::with_capacity(WRITE_BUFFER_BYTES, File::create_new(staging)?),
            store: self.clone(),
            staging: staging.into(),
            target: target.into(),
        })
    }
}

impl Store for Local {
    fn upload(&self, staging: &str, target: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(self.stage(staging, target).map_err(explain)?))
    }

    fn published_length(&self, path: &str) -> Result<Option<u64>> {
        let Some(metadata) = if_present(fs::metadata(path))? else { return Ok(None) };
        self.sync_name(path.as_ref()).map_err(explain)?;
        Ok(Some(metadata.len()))
    }

    fn read(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>> {
        Ok(if_present(File::open(path))?.map(|file| Box::new(file) as _))
    }

    fn list(&self, directory: &str) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in if_present(fs::read_dir(directory))?.into_iter().flatten() {
            let entry = entry?;
            let Some(metadata) = if_present(fs::metadata(entry.path()))? else { continue };
            entries.push(Entry {
                name: entry.file_name().to_string_lossy().into_owned(),
                is_directory: metadata.is_dir(),
                modified: micros_of(metadata.modified()?),
            });
        }
        Ok(entries)
    }

    fn replace(&self, staging: &str, path: &str, bytes: &[u8]) -> Result<Micros> {
        let mut upload = self.stage(staging, path).map_err(explain)?;
        upload.write_all(bytes)?;
        upload.sync()?;
        let modified = upload.file.get_ref().metadata()?.modified()?;
        self.make_parent(path.as_ref())
            .and_then(|()| fs::rename(staging, path))
            .and_then(|()| self.sync_name(path.as_ref()))
            .map_err(explain)?;
        Ok(micros_of(modified))
    }

    fn remove(&self, path: &str) -> Result<()> {
        if_present(fs::remove_file(path)).map(drop)
    }
}

impl Backend for Local {
    /// There is no server and no login.
    fn probe(&self, _root: &str) -> Vec<Finding> {
        Vec::new()
    }

    fn access(&self) -> Result<Access> {
        hadoop_conf::access_of_this_host()
    }
}

struct LocalUpload {
    file: BufWriter<File>,
    store: Local,
    staging: PathBuf,
    target: PathBuf,
}

impl LocalUpload {
    fn sync(&mut self) -> Result<()> {
        self.flush().and_then(|()| self.file.get_ref().sync_all()).map_err(explain)
    }
}

impl Write for LocalUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(self.file.write(bytes).map_err(explain)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Upload for LocalUpload {
    /// Only sets the disk going, so that the next part is encoded while this one is written.
    fn finish(&mut self) -> Result<()> {
        self.flush().map_err(explain)?;
        let file = self.file.get_ref().as_raw_fd();
        // SAFETY: it takes no pointer. A write that fails is reported by the sync in `publish`.
        unsafe { libc::sync_file_range(file, 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
        Ok(())
    }

    fn publish(mut self: Box<Self>) -> Result<Published> {
        self.sync()?;
        self.store.make_parent(&self.target).map_err(explain)?;
        let published = match rename_no_replace(&self.staging, &self.target) {
            Ok(()) => Published::Now,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Published::Already,
            Err(error) => return Err(explain(error)),
        };
        self.store.sync_name(&self.target).map_err(explain)?;
        Ok(published)
    }
}

impl Drop for LocalUpload {
    fn drop(&mut self) {
        // It is gone after a rename, and otherwise the next sweep is a second chance.
        let _ = fs::remove_file(&self.staging);
    }
}

fn rename_no_replace(from: &Path, to: &Path) -> io::Result<()> {
    match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // NFS lacks the flag, but a link is as atomic and never overwrites either.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => fs::hard_link(from, to),
        outcome => Ok(outcome?),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn if_present<T>(outcome: io::Result<T>) -> Result<Option<T>> {
    match outcome {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(explain(error)),
    }
}

fn explain(error: io::Error) -> Error {
    let hint = match error.kind() {
        ErrorKind::PermissionDenied => "give this user access to the directory, or choose another",
        ErrorKind::ReadOnlyFilesystem => {
            "mount it for writing; under systemd, list it in ReadWritePaths="
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space there",
        ErrorKind::NotADirectory => "a file stands where a directory is needed; move it away",
        ErrorKind::CrossesDevices => "keep the whole destination on one file system",
        _ => return error.into(),
    };
    Error::from(error).hint(hint)
}
