//! A file that is mapped read-only, whose pages count as our memory once they have been touched.

use std::io;
use std::ops::Range;

use rustix::mm::{Advice, madvise};

pub struct Mapping(Range<usize>);

impl Mapping {
    /// The mapping that `address` lies in.
    ///
    /// # Safety
    /// It must be of a file, never have been written to, and outlast the result.
    pub unsafe fn around(address: usize) -> io::Result<Self> {
        let number = |hex| usize::from_str_radix(hex, 16).ok();
        std::fs::read("/proc/self/maps")?
            .split(|byte| *byte == b'\n')
            .filter_map(|line| str::from_utf8(line.split(|byte| *byte == b' ').next()?).ok())
            .filter_map(|range| range.split_once('-'))
            .filter_map(|(start, end)| Some(number(start)?..number(end)?))
            .find(|range| range.contains(&address))
            .map(Self)
            .ok_or_else(|| io::Error::other("a memory map is not in /proc/self/maps"))
    }

    /// Hands the pages back to the kernel's cache.
    pub fn release(&self) {
        // SAFETY: the pages are a file's and unchanged, so they read back the same.
        let _ = unsafe { madvise(self.0.start as _, self.0.len(), Advice::LinuxDontNeed) };
    }
}
