//! What logferry itself writes, and must never ship in a loop.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::TailOptions;

pub struct Own {
    directories: Vec<PathBuf>,
    destinations: Vec<PathBuf>,
}

impl Own {
    pub fn new(options: &TailOptions) -> Self {
        let (directories, destinations) = (&options.own_directories, &options.destinations);
        Self { directories: directories.clone(), destinations: destinations.clone() }
    }

    /// With symlinks resolved. A directory may be made at any time, so each survey asks anew.
    pub fn resolved(&self) -> Self {
        let resolve =
            |paths: &[PathBuf]| paths.iter().map(|path| resolve(path)).collect::<Vec<_>>();
        let (mut directories, destinations) =
            (resolve(&self.directories), resolve(&self.destinations));
        directories.extend(destinations.iter().map(|root| root.join("_logferry")));
        Self { directories, destinations }
    }

    pub fn has_directory(&self, path: &Path) -> bool {
        self.directories.iter().any(|own| path.starts_with(own))
    }

    pub fn has_file(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let output = name.starts_with(b"part-") || name == b"_SUCCESS";
        self.has_directory(path)
            || (output && self.destinations.iter().any(|root| path.starts_with(root)))
    }
}

/// As far as `path` exists, since the rest may appear in the middle of the survey.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let through =
        |above: &Path| Some(fs::canonicalize(above).ok()?.join(path.strip_prefix(above).ok()?));
    path.ancestors().find_map(through).unwrap_or(path)
}
