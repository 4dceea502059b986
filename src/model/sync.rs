//! Makes the names in a directory outlast a power cut.

use std::fs::File;
use std::io;
use std::path::Path;

pub fn sync_directory(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        // Some file systems, such as CIFS and SquashFS, have no such call.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

/// For a directory that may be old: we did not make a name in one that we may not even read.
pub fn sync_ancestor(directory: &Path) -> io::Result<()> {
    match sync_directory(directory) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        outcome => outcome,
    }
}
