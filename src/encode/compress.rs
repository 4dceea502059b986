//! Compression levels, and the compression of a line format's whole file.
//!
//! A file is one gzip member or one zstd frame, since some readers stop after the first.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use crc32fast::Hasher as Crc;
use flate2::{Compress, Decompress, FlushCompress, FlushDecompress, Status};
use zstd::zstd_safe::CParameter;

use super::Out;
use crate::model::{Compression, Deflated, Encoding, Error, Payload, Result};

/// Deflate, with no name, no time and an unknown operating system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// Less text compresses worse on its own than with the neighbours that it will have in its part.
const DEFLATED_AHEAD_BYTES_MIN: usize = 256 << 10;
/// Above this level, zstd's own choice of tables would break the memory budget.
const ZSTD_UNCAPPED_LEVEL_MAX: i32 = 6;

/// The level to use, which is 0 for a compression that has none.
pub fn level(encoding: &Encoding) -> Result<i32> {
    let refuse =
        |message: String, hint| Err(Error::config(message).hint(hint).key("compression_level"));
    let (name, levels, default): (_, RangeInclusive<i32>, _) = match encoding.compression {
        Compression::Gzip => ("gzip", 1..=9, 2),
        Compression::Zstd => ("zstd", 1..=19, 1),
        Compression::None | Compression::Snappy if encoding.level.is_none() => return Ok(0),
        Compression::None | Compression::Snappy => {
            let hint = "remove the level, or set the compression to gzip or zstd";
            return refuse("only gzip and zstd have levels".into(), hint.to_owned());
        }
    };
    match encoding.level.unwrap_or(default) {
        level if levels.contains(&level) => Ok(level),
        level => refuse(
            format!("{name} has no level {level}"),
            format!("choose from {} (fastest) to {} (smallest)", levels.start(), levels.end()),
        ),
    }
}

pub fn decompressed(compression: Compression, file: std::fs::File) -> io::Result<Box<dyn Read>> {
    Ok(match compression {
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Compression::Zstd => Box::new(zstd::Decoder::new(file)?),
        Compression::None | Compression::Snappy => Box::new(file),
    })
}

/// Appends `lines` to `out` as a [`Deflated`], if they are bound for gzip and are enough to pay.
///
/// The work would be done at the commit anyway. Done before the spool, it saves most of its writes.
pub fn deflate_ahead(encoding: &Encoding, lines: &[u8], out: &mut Vec<u8>) -> bool {
    if encoding.compression != Compression::Gzip || lines.len() < DEFLATED_AHEAD_BYTES_MIN {
        return false;
    }
    let mut blocks = Vec::new();
    if !level(encoding).is_ok_and(|level| deflate(lines, level, false, &mut blocks).is_ok()) {
        return false;
    }
    let deflated = Deflated {
        blocks: &blocks,
        text_bytes: lines.len() as u32,
        text_crc: crc32fast::hash(lines),
        lines: Payload::Lines(lines).rows() as u32,
    };
    deflated.write(out);
    true
}

/// For a part that is not gzip after all.
pub fn inflate(deflated: &Deflated) -> Result<Vec<u8>> {
    let mut text = Vec::with_capacity(deflated.text_bytes as usize);
    match Decompress::new(false).decompress_vec(deflated.blocks, &mut text, FlushDecompress::Sync) {
        Ok(_) if crc32fast::hash(&text) == deflated.text_crc => Ok(text),
        _ => Err(Error::suspect("spooled lines do not decompress to what was read")),
    }
}

/// Needs no other text and ends on a byte boundary, so that the results can simply be joined.
fn deflate(text: &[u8], level: i32, is_last: bool, blocks: &mut Vec<u8>) -> io::Result<()> {
    thread_local! {
        static DEFLATER: RefCell<Option<(i32, Compress)>> = const { RefCell::new(None) };
    }
    blocks.clear();
    DEFLATER.with_borrow_mut(|kept| {
        kept.take_if(|(kept_level, _)| *kept_level != level);
        let (_, deflater) = kept.get_or_insert_with(|| {
            (level, Compress::new(flate2::Compression::new(level as u32), false))
        });
        deflater.reset();
        let flush = if is_last { FlushCompress::Finish } else { FlushCompress::Sync };
        // Room for the worst case: a flush that is cut short and resumed gives other bytes.
        blocks.reserve_exact(text.len() + text.len() / 4 + 64);
        let status = deflater.compress_vec(text, blocks, flush)?;
        let is_whole = deflater.total_in() == text.len() as u64
            && blocks.len() < blocks.capacity()
            && is_last == (status == Status::StreamEnd);
        if is_whole { Ok(()) } else { Err(io::Error::other("deflate outgrew its bound")) }
    })
}

/// A stretch of a file's text, and for gzip what it deflates to.
#[derive(Default)]
pub struct Piece {
    pub text: Vec<u8>,
    pub is_last: bool,
    blocks: Vec<u8>,
    crc: u32,
}

impl Piece {
    pub fn deflate(&mut self, level: i32) -> io::Result<()> {
        self.crc = crc32fast::hash(&self.text);
        deflate(&self.text, level, self.is_last, &mut self.blocks)
    }
}

/// Joins pieces, in order, into one file.
pub struct Joiner<'a> {
    out: Out<'a>,
    compression: Compression,
    level: i32,
    crc: Crc,
    zstd: Option<zstd::Encoder<'static, Vec<u8>>>,
    text_bytes: u64,
    pub file_bytes: u64,
}

impl<'a> Joiner<'a> {
    pub fn new(encoding: &Encoding, out: Out<'a>) -> Result<Self> {
        let (compression, level) = (encoding.compression, level(encoding)?);
        let crc = Crc::new();
        Ok(Self { out, compression, level, crc, zstd: None, text_bytes: 0, file_bytes: 0 })
    }

    /// The level at which a piece must be deflated before it is appended, if it must.
    pub fn deflate_level(&self) -> Option<i32> {
        (self.compression == Compression::Gzip).then_some(self.level)
    }

    pub fn append(&mut self, piece: &Piece) -> io::Result<()> {
        match self.compression {
            Compression::Gzip => self.append_gzip(piece),
            Compression::Zstd => self.append_zstd(piece),
            Compression::None | Compression::Snappy => self.emit(&piece.text),
        }
    }

    fn emit(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file_bytes += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    /// Only for gzip.
    pub fn append_blocks(&mut self, blocks: &[u8], text_bytes: u64, crc: u32) -> io::Result<()> {
        if self.file_bytes == 0 {
            self.emit(&GZIP_HEADER)?;
        }
        self.text_bytes += text_bytes;
        self.crc.combine(&Crc::new_with_initial_len(crc, text_bytes));
        self.emit(blocks)
    }

    fn append_gzip(&mut self, piece: &Piece) -> io::Result<()> {
        self.append_blocks(&piece.blocks, piece.text.len() as u64, piece.crc)?;
        if piece.is_last {
            // The trailer holds the length modulo 2^32.
            let trailer =
                [self.crc.clone().finalize(), self.text_bytes as u32].map(u32::to_le_bytes);
            self.emit(trailer.as_flattened())?;
        }
        Ok(())
    }

    fn append_zstd(&mut self, piece: &Piece) -> io::Result<()> {
        let mut zstd = match self.zstd.take() {
            Some(zstd) => zstd,
            None => start_zstd(self.level, piece)?,
        };
        zstd.write_all(&piece.text)?;
        if piece.is_last {
            return self.emit(&zstd.finish()?);
        }
        zstd.flush()?;
        self.emit(zstd.get_ref())?;
        zstd.get_mut().clear();
        self.zstd = Some(zstd);
        Ok(())
    }
}

fn start_zstd(level: i32, first: &Piece) -> io::Result<zstd::Encoder<'static, Vec<u8>>> {
    let mut zstd = zstd::Encoder::new(Vec::new(), level)?;
    zstd.include_checksum(true)?;
    if first.is_last {
        // Told the size, zstd sets up only small tables for a small part.
        zstd.set_pledged_src_size(Some(first.text.len() as u64))?;
    }
    if level > ZSTD_UNCAPPED_LEVEL_MAX {
        for cap in [CParameter::WindowLog(21), CParameter::HashLog(20), CParameter::ChainLog(20)] {
            zstd.set_parameter(cap)?;
        }
    }
    Ok(zstd)
}
