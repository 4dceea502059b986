//! What is stored about each file: a version byte, then the [`Cursor`] in postcard.
//!
//! It holds hashes of the file's bytes and never the bytes, which `sql` may be there to mask.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::names;
use crate::model::{CursorKey, Error, Micros, Result, SECOND, micros_of};

const VERSION: u8 = 1;
/// Holds the hashes of the patterns that earlier starts were given, not a cursor.
pub const PATTERNS_KEY: CursorKey = 0;
/// How much is hashed at a file's start, and before its cursor.
pub const PRINT_BYTES: usize = 1024;
const LINES_HASHED: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inode {
    pub device: u64,
    pub number: u64,
    /// Tells a reused number from its last use; 0 where the filesystem does not record it.
    pub born: Micros,
}

/// What `stat` says. While it stays the same, the file is not opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: Inode,
    pub size: u64,
    pub modified: Micros,
    pub changed: Micros,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let born = metadata.created().map_or(0, micros_of);
        Self {
            inode: Inode { device: metadata.dev(), number: metadata.ino(), born },
            size: metadata.len(),
            modified: metadata.modified().map_or(0, micros_of),
            changed: metadata.ctime().saturating_mul(SECOND) + metadata.ctime_nsec() / 1000,
        }
    }

    /// Unlike `==`, this overlooks a rename or a change of owner.
    pub fn same_writes(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

/// The length and hash of a few bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Print {
    pub length: u16,
    hash: u64,
}

impl Print {
    /// Of the last [`PRINT_BYTES`] of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        let bytes = &bytes[bytes.len().saturating_sub(PRINT_BYTES)..];
        Self { length: bytes.len() as u16, hash: xxh3_64(bytes) }
    }

    pub fn begins(&self, bytes: &[u8]) -> bool {
        self.length == 0
            || bytes.get(..self.length.into()).is_some_and(|own| Self::of(own) == *self)
    }
}

/// A file's first bytes, after any hole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Opening {
    pub start: u64,
    pub bytes: Vec<u8>,
}

/// The print of an [`Opening`]. It grows with the file, so that tiny files count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeadPrint {
    pub start: u64,
    pub print: Print,
    /// A hash for each of the first lines, which vouch for a copy too short for `print`.
    lines: [u32; LINES_HASHED],
}

impl HeadPrint {
    pub fn of(opening: &Opening) -> Self {
        let mut lines = [0; LINES_HASHED];
        for (hash, end) in lines.iter_mut().zip(memchr::memchr_iter(b'\n', &opening.bytes)) {
            *hash = xxh3_64(&opening.bytes[..end]) as u32 | 1;
        }
        Self { start: opening.start, print: Print::of(&opening.bytes), lines }
    }

    pub fn is_empty(&self) -> bool {
        self.print.length == 0
    }

    /// The hash of the first line; 0 if that is not whole.
    pub fn first_line(&self) -> u32 {
        self.lines[0]
    }

    /// Whether there is more than a header.
    pub fn has_two_lines(&self) -> bool {
        self.lines[1] != 0
    }

    /// Whether the file with this opening starts with all that was hashed.
    pub fn begins(&self, opening: &Opening) -> bool {
        self.is_empty() || (self.start == opening.start && self.print.begins(&opening.bytes))
    }

    /// Whether the file with this opening could be an earlier, shorter state of ours.
    pub fn continues(&self, opening: &Opening) -> bool {
        let theirs = Self::of(opening);
        theirs.start == self.start
            && theirs.print.length < self.print.length
            && theirs.first_line() != 0
            // A header and half a line say nothing about which generation this is.
            && (theirs.has_two_lines() || opening.bytes.ends_with(b"\n"))
            && theirs.lines.iter().zip(self.lines).all(|(&line, ours)| line == 0 || line == ours)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Shipped,
    /// Rotated before the first start: left alone unless `files` comes to match it.
    Older,
    /// A lasting copy of shipped bytes, or an archive that `start = "end"` passed over.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The path that matched `files`, which may be a symlink.
    #[serde(with = "path_bytes")]
    pub origin: Arc<Path>,
    /// Where the file was last seen, with symlinks resolved.
    #[serde(with = "path_bytes")]
    pub path: Arc<Path>,
    /// The same for all generations of one log.
    #[serde(with = "path_bytes")]
    pub log: Arc<Path>,
    pub role: Role,
    /// Its inode is the default once the file was truncated under the cursor.
    pub stamp: Stamp,
    pub gzip: bool,
    pub head: HeadPrint,
    /// How much is shipped, in bytes after decompression.
    pub offset: u64,
    /// Of the bytes just before `offset`.
    pub before: Print,
    /// `offset` lies within a record that is being shipped in pieces.
    pub oversized: bool,
    /// Nothing follows `offset`, whatever the size says: a whole archive, or padding.
    pub drained: bool,
    pub binary: bool,
    /// When the file was given up for lost.
    pub gone_since: Option<Micros>,
}

impl Cursor {
    pub fn new(origin: Arc<Path>, path: Arc<Path>, stamp: Stamp) -> Self {
        Self {
            origin,
            log: names::log_of(&path),
            path,
            role: Role::Shipped,
            stamp,
            gzip: false,
            head: HeadPrint::default(),
            offset: 0,
            before: Print::default(),
            oversized: false,
            drained: false,
            binary: false,
            gone_since: None,
        }
    }

    pub fn was_truncated(&self) -> bool {
        self.stamp.inode == Inode::default()
    }

    /// Lets equal paths share their memory again after loading.
    pub fn compacted(mut self) -> Self {
        for other in [&mut self.origin, &mut self.log] {
            if *other == self.path {
                *other = self.path.clone();
            }
        }
        self
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![VERSION]).expect("plain data always fits a Vec")
}

pub fn decode<T: DeserializeOwned>(key: CursorKey, bytes: &[u8]) -> Result<T> {
    let value = match bytes.split_first() {
        Some((&VERSION, body)) => postcard::from_bytes(body).ok(),
        Some((&version, _)) if version > VERSION => {
            let message = format!("file cursor {key} has format {version}, not {VERSION}");
            return Err(Error::config(message).hint("use the newer logferry that wrote it"));
        }
        _ => None,
    };
    value.ok_or_else(|| {
        Error::suspect(format!("file cursor {key} is damaged"))
            .hint("rescue the spool with `logferry spool export`, then use a new state directory")
    })
}

/// Serde's own form refuses a path that is not UTF-8.
mod path_bytes {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    use serde::{Deserializer, Serializer};

    use super::{Arc, Deserialize, Path};

    pub fn serialize<S: Serializer>(path: &Arc<Path>, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(path.as_os_str().as_bytes())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Arc<Path>, D::Error> {
        Ok(Path::new(OsStr::from_bytes(<&[u8]>::deserialize(from)?)).into())
    }
}
