//! The memory that an upload holds. Each test needs a process to itself, since it would reuse
//! what an earlier one freed.

use std::fs;
use std::io::Write;

use logferry::store::Store;

use super::site::Site;
use super::{content, new_staging, put};

const MIB: usize = 1 << 20;

fn process_status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// The growth of the process's peak memory during an upload, in MiB.
fn memory_to_upload_mib(store: &dyn Store, total_mib: usize) -> usize {
    let piece = content(MIB);
    put(store, "warm/part", b"x").unwrap();
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = process_status("VmRSS:");
    let mut upload = store.upload(&new_staging(), "a/part").unwrap();
    (0..total_mib).for_each(|_| upload.write_all(&piece).unwrap());
    upload.publish().unwrap();
    let grown = process_status("VmHWM:").saturating_sub(before) >> 10;
    assert_eq!(store.published_length("a/part").unwrap(), Some((total_mib * MIB) as u64));
    store.remove("a/part").unwrap();
    println!("{grown} MiB of memory to upload {total_mib} MiB");
    grown
}

#[test]
#[ignore = "needs HDFS"]
fn hdfs_holds_a_few_mebibytes() {
    assert!(memory_to_upload_mib(&*Site::hdfs().open(), 64) <= 6);
}

#[test]
#[ignore = "needs MinIO"]
fn minio_holds_two_parts() {
    assert!(memory_to_upload_mib(&*Site::minio().open(), 64) <= 16);
}
