//! Where to cut bytes into blocks, and when a file's last bytes stop waiting. No I/O.

use memchr::memmem;

use crate::model::{
    BLOCK_BYTES, Ending, Error, Framer, HOUR, Micros, RECORD_BYTES_MAX, Result, SECOND,
};

pub const QUIET: Micros = 5 * SECOND;
pub const CATCH_UP_QUIET: Micros = 2 * SECOND;
/// The most that is held to find the end of one record: the limit, and a UTF-16 CRLF.
pub const WINDOW_BYTES_MAX: usize = RECORD_BYTES_MAX + 4;
/// At the start of a line this begins a hole. UTF-16 text has at most two NULs in a row.
pub const HOLE_START: &[u8] = &[0; 4];
/// Within a line, fewer NULs than this are part of the record.
const HOLE_IN_LINE: &[u8] = &[0; 512];
const BINARY_SAMPLE_BYTES: usize = 4096;

/// When a file that gets no more writes reaches each [`Ending`].
#[derive(Clone, Copy)]
pub struct Deadlines {
    quiet: Micros,
    pub finished: Micros,
}

impl Deadlines {
    pub fn new(written_at: Micros, rotated_at: Option<Micros>, catch_up: bool) -> Self {
        let finished = match rotated_at {
            _ if catch_up => written_at + CATCH_UP_QUIET,
            Some(rotated_at) => (written_at.max(rotated_at) + QUIET).min(written_at + HOUR),
            None => written_at + HOUR,
        };
        Self { quiet: finished.min(written_at + QUIET), finished }
    }

    pub fn ending(self, now: Micros) -> Ending {
        match now {
            _ if now >= self.finished => Ending::Finished,
            _ if now >= self.quiet => Ending::Quiet,
            _ => Ending::Open,
        }
    }

    pub fn next_after(self, now: Micros) -> Micros {
        if now < self.quiet { self.quiet } else { self.finished }
    }
}

/// The next block's length.
pub struct Cut {
    pub length: usize,
    /// The block is a piece of an oversized record.
    pub piece: bool,
    /// That record goes on after it.
    pub continues: bool,
}

/// `None` asks for more bytes. `in_piece` is the last cut's `continues`.
pub fn cut<F: Framer>(
    (framer, dialect): (&F, &F::Dialect),
    bytes: &[u8],
    ending: Ending,
    in_piece: bool,
) -> Option<Cut> {
    let records = |length| Cut { length, piece: false, continues: false };
    let last_piece = |length| Cut { length, piece: true, continues: false };
    let piece_of_line = || {
        let bytes = &bytes[..bytes.len().min(BLOCK_BYTES)];
        // An even length keeps UTF-16 aligned.
        let length = if ending == Ending::Finished { bytes.len() } else { bytes.len() & !1 };
        let unended = Cut { length, piece: true, continues: true };
        framer.first_line_end(dialect, bytes).map_or(unended, last_piece)
    };
    let cut = if in_piece {
        piece_of_line()
    } else if bytes.len() < WINDOW_BYTES_MAX {
        records(framer.whole_records(dialect, bytes, ending))
    } else {
        let bytes = &bytes[..WINDOW_BYTES_MAX];
        let first_line = framer.first_line_end(dialect, bytes);
        let closed = framer.whole_records(dialect, bytes, Ending::Open);
        match (closed, framer.whole_records(dialect, bytes, Ending::Quiet)) {
            (0, 0) => first_line.map_or_else(piece_of_line, last_piece),
            // So many lines that the record fills the window, rather than one long line after it.
            (0, lines) if first_line < Some(lines) && lines > RECORD_BYTES_MAX - BLOCK_BYTES => {
                last_piece(lines)
            }
            (0, length) | (length, _) => records(length),
        }
    };
    (cut.length > 0).then_some(cut)
}

/// Whether the dialect has two bytes to a character, as UTF-16 does.
pub fn is_wide<F: Framer>((framer, dialect): (&F, &F::Dialect)) -> bool {
    framer.first_line_end(dialect, b"\n").is_none()
}

/// Where the first run of NULs starts that is no part of a record.
/// `bytes` start a record, and `at_end` says that nothing follows them.
pub fn hole_in(bytes: &[u8], wide: bool, at_end: bool) -> Option<usize> {
    let mut from = memchr::memchr(0, bytes)?;
    loop {
        let run = from + memmem::find(&bytes[from..], HOLE_START)?;
        let length = bytes[run..].iter().take(HOLE_IN_LINE.len()).take_while(|&&b| b == 0).count();
        from = run + length;
        let starts_line = run == 0 || bytes[run - 1] == b'\n';
        if starts_line || length == HOLE_IN_LINE.len() || (at_end && from == bytes.len()) {
            return Some(if wide { run.next_multiple_of(2) } else { run });
        }
    }
}

/// What is wrong with a file that starts with `head`, unless it is UTF-16.
pub fn not_text(head: &[u8]) -> Option<String> {
    const ARCHIVES: [(&[u8], &str); 5] = [
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\xfd7zXZ\0", "xz"),
        (b"BZh91AY&SY", "bzip2"),
        (b"PK\x03\x04", "zip"),
        (b"\x04\x22\x4d\x18", "lz4"),
    ];
    if let Some((_, name)) = ARCHIVES.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Some(format!("it is compressed with {name}; unpack it, or compress with gzip"));
    }
    let sample = &head[..head.len().min(BINARY_SAMPLE_BYTES)];
    memchr::memchr(0, sample)?;
    let sample = &sample[..hole_in(sample, false, true).unwrap_or(sample.len())];
    let controls = sample.iter().filter(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31)).count();
    (sample.contains(&0) && controls >= 4 && controls * 20 > sample.len())
        .then(|| "it is binary; add it to `exclude`, or set `encoding` if it is UTF-16".to_owned())
}

pub enum Sniffed<D> {
    Dialect(D),
    NeedsMore,
    Binary(String),
}

pub fn sniff<F: Framer>(framer: &F, head: &[u8], ending: Ending) -> Result<Sniffed<F::Dialect>> {
    let sniffed = framer.sniff(head, ending);
    let wide = matches!(&sniffed, Ok(Some(dialect)) if is_wide((framer, dialect)));
    let undecided = matches!(sniffed, Ok(None));
    let marked = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
    match not_text(head) {
        Some(cause) if !wide && !undecided && !marked => Ok(Sniffed::Binary(cause)),
        _ if undecided && (ending == Ending::Finished || head.len() >= BLOCK_BYTES) => {
            Err(Error::suspect("its first bytes do not show how to read it"))
        }
        _ => Ok(sniffed?.map_or(Sniffed::NeedsMore, Sniffed::Dialect)),
    }
}
