//! A file's encoding and line ends. Lines are found in source bytes, which offsets count.

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memchr::{memchr, memchr_iter, memrchr_iter};

use crate::model::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct Charset {
    pub encoding: &'static Encoding,
    /// A line feed, or a carriage return in a file that has only those.
    newline: u8,
    /// The bytes of a code unit, and which of them holds an ASCII character.
    unit: usize,
    low_byte: usize,
}

pub fn encoding_named(label: Option<&str>) -> Result<&'static Encoding> {
    let Some(label) = label else { return Ok(UTF_8) };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::config(format!("unknown encoding `{label}`"))
            .hint("write a WHATWG label, like `utf-8`, `gbk`, `shift_jis`, `latin1` or `utf-16le`")
            .key("encoding")
    })
}

impl Charset {
    /// `is_all` says that no more of the file will be shown.
    pub fn sniff(stated: &'static Encoding, head: &[u8], is_all: bool, is_table: bool) -> Self {
        let encoding = Encoding::for_bom(head).map_or(stated, |(marked, _)| marked);
        let unit = if encoding == UTF_16LE || encoding == UTF_16BE { 2 } else { 1 };
        let feeds =
            Self { encoding, newline: b'\n', unit, low_byte: (encoding == UTF_16BE).into() };
        let returns = Self { newline: b'\r', ..feeds };
        let ends_lines_by_return = match (returns.first_line_end(head), feeds.first_line_end(head))
        {
            (Some(_), None) => is_all,
            // A spreadsheet that ends rows with a return still breaks a cell's lines with a feed.
            (Some(first), Some(feed)) => {
                is_table && first < feed && head[first..feed].contains(&b'"')
            }
            (None, _) => false,
        };
        if ends_lines_by_return { returns } else { feeds }
    }

    /// Whether lines can be used where they lie.
    pub fn is_utf8(&self) -> bool {
        self.encoding == UTF_8
    }

    /// Whether the lines of `bytes` are joined by anything but a lone line feed.
    pub fn has_returns(bytes: &[u8]) -> bool {
        memchr(b'\r', bytes).is_some()
    }

    pub fn newline_bytes(&self) -> usize {
        self.unit
    }

    /// Where each terminated line ends, after its terminator.
    #[inline]
    pub fn line_ends(self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        memchr_iter(self.newline, bytes).filter_map(move |at| self.end_of_newline(bytes, at))
    }

    pub fn line_ends_backwards(self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        memrchr_iter(self.newline, bytes).filter_map(move |at| self.end_of_newline(bytes, at))
    }

    pub fn first_line_end(self, bytes: &[u8]) -> Option<usize> {
        self.line_ends(bytes).next()
    }

    /// In UTF-16 the same byte is also half of many other characters.
    #[inline]
    fn end_of_newline(self, bytes: &[u8], at: usize) -> Option<usize> {
        if self.unit == 1 {
            return Some(at + 1);
        }
        (at % 2 == self.low_byte && bytes.get(at ^ 1) == Some(&0)).then_some((at | 1) + 1)
    }

    /// Appends a line as UTF-8. Invalid bytes are kept as they are, and make the answer false.
    pub fn decode(&self, mut line: &[u8], out: &mut Vec<u8>) -> bool {
        if self.is_utf8() || self.encoding.is_ascii_compatible() && line.is_ascii() {
            out.extend_from_slice(line);
            return true;
        }
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let mut buffer = [0; 1024];
        let (whole, mut is_valid) = (line, true);
        loop {
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(line, &mut buffer, true);
            out.extend_from_slice(&buffer[..written]);
            line = &line[read..];
            match result {
                DecoderResult::InputEmpty => return is_valid,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(length, read_since) => {
                    let end = (whole.len() - line.len()).saturating_sub(read_since.into());
                    out.extend_from_slice(&whole[end.saturating_sub(length.into())..end]);
                    is_valid = false;
                }
            }
        }
    }
}
