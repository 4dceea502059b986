//! The spool's file: room on the disk, and pages in memory.

use std::fs::File;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use heed::{Env, WithoutTls};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::Mapping;
use crate::model::{Result, lock};

/// Kept free inside the file, since sealing and deleting write pages too.
const HEADROOM_BYTES: u64 = 1 << 20;
/// Touching one page can map this much: the kernel maps the whole of a large cache folio.
const REGION_BYTES: usize = 2 << 20;
const MAPPED_REGIONS_MAX: usize = 2;

pub(super) struct Disk {
    file: File,
    reserved: AtomicU64,
    map: Mapping,
    /// Those of `map` that were read since its last release.
    regions: Mutex<Vec<usize>>,
}

impl Disk {
    /// `mapped` is any value read from `env`: LMDB does not say where its map is.
    pub fn new(env: &Env<WithoutTls>, mapped: &[u8]) -> Result<Self> {
        // SAFETY: LMDB maps its file read-only, for as long as the spool is open.
        let map = unsafe { Mapping::around(mapped.as_ptr().addr()) }?;
        let file = env.try_clone_inner_file()?;
        Ok(Self { file, reserved: AtomicU64::new(0), map, regions: Mutex::default() })
    }

    /// Makes sure that the file owns disk blocks for `live_bytes`, and for deleting them again.
    pub fn reserve(&self, live_bytes: u64) -> io::Result<()> {
        // The list of freed pages takes 8 bytes for each, and is copied when it changes.
        let wanted = live_bytes + live_bytes / 256 + HEADROOM_BYTES;
        let reserved = self.reserved.load(Ordering::Relaxed);
        if wanted > reserved {
            match fallocate(&self.file, FallocateFlags::KEEP_SIZE, reserved, wanted - reserved) {
                Ok(()) | Err(Errno::OPNOTSUPP) => self.reserved.store(wanted, Ordering::Relaxed),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Without this, resident memory grows to the size of whatever was read.
    pub fn release_pages(&self) {
        lock(&self.regions).clear();
        self.map.release();
    }

    /// Releases pages once enough have been read: each release interrupts every core.
    pub fn note_read(&self, mapped: &[u8]) {
        let start = mapped.as_ptr().addr();
        let mut regions = lock(&self.regions);
        for region in start / REGION_BYTES..=(start + mapped.len()) / REGION_BYTES {
            if !regions.contains(&region) {
                regions.push(region);
            }
        }
        if regions.len() > MAPPED_REGIONS_MAX {
            drop(regions);
            self.release_pages();
        }
    }
}
