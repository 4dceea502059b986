//! A state directory. One process owns it at a time.
//!
//! It holds `pipelines/NAME/` (the spools), the control socket, `rejects/` and, for `ship`,
//! a state directory of the same kind for each destination under `ship/`.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::model::{Context, Error, Result};
use crate::spool::Spool;

/// Outlasts a `status` that is looking at a stopped service's spool.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home(pub PathBuf);

/// Held for as long as any spool of the directory is open.
pub struct HomeLock {
    _directory: File,
}

impl Home {
    /// The state that `ship` keeps for one destination, and the name of its one pipeline.
    pub fn for_destination(&self, destination: &str) -> (Self, String) {
        let last = destination.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let label: String = last.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
        let hash = xxhash_rust::xxh3::xxh3_64(destination.as_bytes());
        let name = format!("ship-{label}-{:012x}", hash >> 16);
        (Self(self.0.join("ship").join(&name)), name)
    }

    /// This directory, and those that `ship` keeps in it.
    pub fn with_ad_hoc(&self) -> Result<Vec<Self>> {
        let ad_hoc = self.0.join("ship");
        let homes = names_in(&ad_hoc)?.into_iter().map(|name| Self(ad_hoc.join(name)));
        Ok([self.clone()].into_iter().chain(homes).collect())
    }

    pub fn spool_directory(&self, pipeline: &str) -> PathBuf {
        self.0.join("pipelines").join(pipeline)
    }

    /// Every pipeline that has a spool here, whether or not it is still configured.
    pub fn pipelines(&self) -> Result<Vec<String>> {
        let mut names = names_in(&self.0.join("pipelines"))?;
        names.retain(|name| Spool::exists_in(&self.spool_directory(name)));
        Ok(names)
    }

    /// Opens a spool to look at it or to empty it.
    pub fn open_spool(&self, pipeline: &str, _: &HomeLock) -> Result<Spool> {
        Spool::open(&self.spool_directory(pipeline), 0)
    }

    pub fn lock(&self) -> Result<HomeLock> {
        let shown = self.0.display();
        // The spool holds the logs' content, so it is for its owner alone.
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        let directory = created
            .and_then(|()| File::open(&self.0))
            .context(|| format!("cannot use the state directory {shown}"))
            .map_err(|error| {
                error.hint("run as its owner, or choose another with `state_dir` or --state-dir")
            })?;
        let start = Instant::now();
        loop {
            match directory.try_lock() {
                Ok(()) => return Ok(HomeLock { _directory: directory }),
                Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::retry(format!(
                        "another logferry is using the state in {shown}"
                    ))
                    .hint("stop it or wait for it; `logferry status` shows what it is doing"));
                }
                Err(TryLockError::Error(error)) => {
                    return Err(error).context(|| format!("cannot lock {shown}"));
                }
            }
        }
    }

    /// Root becomes the directory's owner, as `sudo logferry drain` beside a service's state must:
    /// any file that root made, here or at the destination, would lock the service out.
    pub fn become_owner(&self) -> Result<()> {
        let owner = self.0.metadata().map_or(0, |directory| directory.uid());
        if owner == 0 || !rustix::process::geteuid().is_root() {
            return Ok(());
        }
        // SAFETY: no other thread looks up users yet, so the entry stays valid while it is used.
        let switched = unsafe {
            let user = libc::getpwuid(owner).as_ref();
            user.is_some_and(|user| {
                libc::initgroups(user.pw_name, user.pw_gid) == 0
                    && libc::setgid(user.pw_gid) == 0
                    && libc::setuid(owner) == 0
            })
        };
        if !switched {
            return Err(Error::config(format!(
                "cannot become user {owner}, who owns {}",
                self.0.display()
            ))
            .hint("run this as that user, or give the directory to root"));
        }
        log::info!("running as user {owner}, who owns {}", self.0.display());
        Ok(())
    }
}

fn names_in(directory: &Path) -> Result<Vec<String>> {
    let entries = match std::fs::read_dir(directory) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other
            .context(|| format!("cannot read {}", directory.display()))
            .map_err(|error| error.hint("run as the user who owns it"))?,
    };
    let mut names: Vec<String> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}
