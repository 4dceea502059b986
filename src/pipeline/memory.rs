//! The process's thread pool, allocator and descriptors.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::spool::Mapping;

const POOL_THREADS_MAX: usize = 4;
/// For sockets, spools and uploads.
const DESCRIPTORS_SPARE: u64 = 128;
const DESCRIPTORS_PER_PIPELINE: u64 = 32;
const TAILED_DESCRIPTORS_MAX: u64 = 4096;

/// Call once, before any thread starts.
pub fn prepare_process() {
    // Blocks, chunks and pages are about 1 MiB each. By default glibc maps and unmaps each one,
    // and faulting fresh pages in costs more than parsing them. One arena lets every thread
    // reuse what any other has freed.
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set parameters, and no other thread is allocating yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = rayon_core::ThreadPoolBuilder::new().num_threads(cores.min(POOL_THREADS_MAX));
    let _ = pool.thread_name(|number| format!("pool-{number}")).build_global();
}

/// Gives freed memory back to the system, once a burst of work is over.
pub(super) fn release_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only free memory, under the allocator's own lock.
    unsafe {
        libc::malloc_trim(0);
    }
    // Most of what is resident then is code that an idle service does not run.
    // SAFETY: our code is mapped from the executable, and is never written or unmapped.
    if let Ok(code) = unsafe { Mapping::around((release_memory as *const ()).addr()) } {
        code.release();
    }
}

/// How many log files each of so many pipelines may keep open.
pub(super) fn descriptor_share(pipelines: usize) -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let share = limit.saturating_sub(DESCRIPTORS_SPARE) / pipelines.max(1) as u64;
    share.saturating_sub(DESCRIPTORS_PER_PIPELINE).clamp(4, TAILED_DESCRIPTORS_MAX) as usize
}
