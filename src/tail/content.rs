//! A file's bytes, plain or gzipped, up to the size that it had at one moment.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::SeekFrom;
use rustix::io::Errno;

use super::cursor::{Cursor, Inode, Opening, PRINT_BYTES, Stamp};
use super::framing::HOLE_START;
use super::gzip::{self, Flaw, Inflater};

const CHUNK_BYTES: usize = 256 << 10;

pub struct Content {
    pub file: Arc<File>,
    pub stamp: Stamp,
    pub inflater: Option<Box<Inflater>>,
}

/// Opens `path` if it still is `inode`; anything else is `NotFound`.
pub fn open_file(path: &Path, inode: Inode) -> io::Result<Arc<File>> {
    // The name may have become a FIFO, whose opening would block.
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && Stamp::of(&metadata).inode == inode {
        Ok(Arc::new(file))
    } else {
        Err(io::ErrorKind::NotFound.into())
    }
}

/// Whether an error says that the file is not there, rather than that it cannot be seen.
pub fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
    matches!(error.kind(), NotFound | NotADirectory | StaleNetworkFileHandle)
}

impl Content {
    pub fn new(file: Arc<File>, stamp: Stamp, gzip: bool) -> Self {
        Self { file, stamp, inflater: gzip.then(Box::default) }
    }

    /// The file as it is now.
    pub fn of(file: Arc<File>) -> io::Result<Self> {
        let stamp = Stamp::of(&file.metadata()?);
        let magic = Self::new(file.clone(), stamp, false).bytes(0, gzip::MAGIC.len())?;
        Ok(Self::new(file, stamp, !magic.is_empty() && gzip::MAGIC.starts_with(&magic)))
    }

    pub fn open(path: &Path, inode: Inode) -> io::Result<Self> {
        Self::of(open_file(path, inode)?)
    }

    /// A second reader, which leaves this one's place in an archive alone.
    pub fn again(&self) -> Self {
        Self::new(self.file.clone(), self.stamp, self.is_gzip())
    }

    pub fn is_gzip(&self) -> bool {
        self.inflater.is_some()
    }

    /// Meaningful once a read came up short.
    pub fn flaw(&self) -> Option<Flaw> {
        self.inflater.as_ref()?.flaw()
    }

    /// Appends up to `length` bytes to `buffer`, and tells whether the content ended with them.
    pub fn read(&mut self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let start = buffer.len();
        if let Some(inflater) = &mut self.inflater {
            buffer.reserve_exact(length);
            inflater.read((&self.file, self.stamp.size), offset, length, buffer)?;
            return Ok(buffer.len() - start < length);
        }
        let left = self.stamp.size.saturating_sub(offset);
        let end = start + left.min(length as u64) as usize;
        buffer.reserve_exact(end - start);
        while buffer.len() < end {
            let filled = buffer.len();
            let spare = &mut buffer.spare_capacity_mut()[..end - filled];
            match rustix::io::pread(&*self.file, spare, offset + (filled - start) as u64) {
                Ok(([], _)) => return Ok(true),
                Ok((read, _)) => {
                    let filled = filled + read.len();
                    // SAFETY: `pread` initialised `read`, which begins the spare capacity.
                    unsafe { buffer.set_len(filled) };
                }
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(left <= length as u64)
    }

    pub fn bytes(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read(offset, length, &mut bytes)?;
        self.put_back(offset, &bytes);
        Ok(bytes)
    }

    /// Says that `bytes`, just read at `offset`, will be read again.
    pub fn put_back(&mut self, offset: u64, bytes: &[u8]) {
        if let Some(inflater) = &mut self.inflater {
            inflater.put_back(offset, bytes);
        }
    }

    /// For an archive this inflates all of it.
    pub fn length(&mut self) -> io::Result<u64> {
        let Some(inflater) = &mut self.inflater else { return Ok(self.stamp.size) };
        inflater.skip_to((&self.file, self.stamp.size), u64::MAX)?;
        Ok(inflater.position())
    }

    /// The first byte from `offset` on that is not NUL.
    pub fn data_from(&mut self, mut offset: u64) -> io::Result<Option<u64>> {
        let mut chunk = Vec::new();
        loop {
            if !self.is_gzip() {
                match rustix::fs::seek(&*self.file, SeekFrom::Data(offset)) {
                    Ok(data) => offset = data,
                    Err(Errno::NXIO) => return Ok(None),
                    Err(_) => {}
                }
            }
            chunk.clear();
            let ended = self.read(offset, CHUNK_BYTES, &mut chunk)?;
            // A fold has no early exit, so it is vectorised.
            if chunk.iter().fold(0, |all, byte| all | byte) != 0 {
                self.put_back(offset, &chunk);
                return Ok(chunk.iter().position(|&byte| byte != 0).map(|at| offset + at as u64));
            }
            if ended {
                return Ok(None);
            }
            offset += chunk.len() as u64;
        }
    }

    pub fn opening(&mut self) -> io::Result<Opening> {
        let opening = self.opening_at(0)?;
        if !opening.bytes.is_empty() && !opening.bytes.starts_with(HOLE_START) {
            return Ok(opening);
        }
        self.data_from(0)?.map_or(Ok(Opening::default()), |start| self.opening_at(start))
    }

    pub fn opening_at(&mut self, start: u64) -> io::Result<Opening> {
        let mut bytes = self.bytes(start, PRINT_BYTES)?;
        // A writer that preallocates will overwrite the NULs at the end.
        bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
        Ok(Opening { start, bytes })
    }

    /// The bytes just before the cursor, if they are the ones that it remembers.
    pub fn bytes_before(&mut self, cursor: &Cursor) -> io::Result<Option<Vec<u8>>> {
        let length = cursor.before.length;
        let bytes = self.bytes(cursor.offset.saturating_sub(length.into()), length.into())?;
        let reached = self.inflater.as_ref().map_or(self.stamp.size, |it| it.position());
        Ok((reached >= cursor.offset && cursor.before.begins(&bytes)).then_some(bytes))
    }

    /// Whether `longer` begins with this content, going by its first and last bytes.
    pub fn is_prefix_of(&mut self, longer: &mut Self) -> io::Result<bool> {
        let (ours, theirs) = (self.opening()?, longer.opening()?);
        if ours.start != theirs.start || !theirs.bytes.starts_with(&ours.bytes) {
            return Ok(false);
        }
        let (offset, last) = self.last_bytes()?;
        Ok(longer.bytes(offset, last.len())? == last)
    }

    /// Up to [`PRINT_BYTES`] at the end, and where they start.
    pub fn last_bytes(&mut self) -> io::Result<(u64, Vec<u8>)> {
        let mut offset = if self.is_gzip() { 0 } else { self.stamp.size };
        offset = offset.saturating_sub(PRINT_BYTES as u64);
        let mut bytes = Vec::new();
        loop {
            let ended = self.read(offset + bytes.len() as u64, CHUNK_BYTES, &mut bytes)?;
            offset += bytes.drain(..bytes.len().saturating_sub(PRINT_BYTES)).len() as u64;
            if ended {
                return Ok((offset, bytes));
            }
        }
    }
}
