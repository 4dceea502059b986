//! Holds a row group's finished pages: the first in memory, the rest in a file with no name.

use std::fs::File;
use std::io;
use std::mem;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parquet::column::page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::{ParquetError, Result};

const RESIDENT_BYTES_MAX: usize = 6 << 20;
/// A page header is not worth a system call.
const SPILLED_BYTES_MIN: usize = 128;

#[derive(Clone, Debug)]
pub struct Spill(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    directory: PathBuf,
    file: OnceLock<io::Result<File>>,
    file_bytes: AtomicU64,
    resident_bytes: AtomicUsize,
    failed: AtomicBool,
}

impl Spill {
    pub fn new(directory: &Path) -> Self {
        Self(Arc::new(Shared { directory: directory.to_owned(), ..Shared::default() }))
    }

    /// Pages that the disk refused are piling up in memory, so the row group must end.
    pub fn has_failed(&self) -> bool {
        self.0.failed.load(Relaxed)
    }
}

impl Shared {
    fn file(&self) -> io::Result<&File> {
        let create = || tempfile::tempfile_in(&self.directory);
        self.file.get_or_init(create).as_ref().map_err(|error| error.kind().into())
    }

    fn write(&self, page: &[u8]) -> io::Result<Held> {
        let offset = self.file_bytes.fetch_add(page.len() as u64, Relaxed);
        self.file()?.write_all_at(page, offset)?;
        Ok(Held::Spilled { offset, length: page.len() })
    }

    fn hold(&self, page: Bytes) -> Held {
        if page.len() < SPILLED_BYTES_MIN {
            // A copy frees the far larger buffer that the header came in.
            return Held::Resident(Bytes::copy_from_slice(&page));
        }
        if self.resident_bytes.load(Relaxed) + page.len() > RESIDENT_BYTES_MAX {
            match self.write(&page) {
                Ok(spilled) => return spilled,
                Err(error) if !self.failed.swap(true, Relaxed) => {
                    let directory = self.directory.display();
                    log::debug!("ending a row group early: writing in {directory}: {error}");
                }
                Err(_) => {}
            }
        }
        self.resident_bytes.fetch_add(page.len(), Relaxed);
        Held::Resident(page)
    }
}

enum Held {
    Resident(Bytes),
    Spilled { offset: u64, length: usize },
}

/// Reports no memory of its own: which column's pages stay resident is a matter of timing, and
/// must not decide where a row group ends.
struct ColumnPages {
    shared: Arc<Shared>,
    pages: Vec<Held>,
}

impl PageStoreFactory for Spill {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(ColumnPages { shared: self.0.clone(), pages: Vec::new() }))
    }
}

impl PageStore for ColumnPages {
    fn put(&mut self, page: Bytes) -> Result<PageKey> {
        self.pages.push(self.shared.hold(page));
        Ok(PageKey::new(self.pages.len() as u64 - 1))
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        match self.pages.get_mut(key.get() as usize) {
            Some(Held::Resident(page)) => Ok(mem::take(page)),
            Some(&mut Held::Spilled { offset, length }) => {
                let mut page = vec![0; length];
                self.shared.file()?.read_exact_at(&mut page, offset)?;
                Ok(page.into())
            }
            None => Err(ParquetError::General(format!("no page has the key {}", key.get()))),
        }
    }
}
