//! The lines that container runtimes write around a program's own, and split when they are long.

use std::ops::Range;

use jiter::Jiter;
use memchr::memmem;

use super::charset::Charset;
use super::lines::{Fault, Line, Lines, is_blank, narrow};
use super::scan::find;
use super::time::{Stamp, StampReader, TimeFormat};
use crate::model::{Error, Result, suggestion};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Envelope {
    /// `2026-03-01T22:00:00.1Z stdout F text`, where `P` in place of `F` says that more follows.
    Cri,
    /// `{"log":"text\n","stream":"stdout","time":"..."}`, where more follows unless `\n` ends it.
    Docker,
}

/// What the envelope said about a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wrapping {
    pub time: Option<Stamp>,
    pub is_stderr: bool,
    /// The line starts between two pieces of an earlier one, so no block may start with it.
    pub is_enclosed: bool,
    /// Its last piece has not come.
    pub is_unfinished: bool,
}

impl Wrapping {
    pub fn stream(&self) -> &'static str {
        if self.is_stderr { "stderr" } else { "stdout" }
    }
}

struct Piece<'a> {
    line: &'a Line,
    content: Range<usize>,
    /// `None` for a line that is not an envelope.
    wrapping: Option<Wrapping>,
}

impl Envelope {
    pub fn named(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "cri" => Ok(Self::Cri),
            "docker" => Ok(Self::Docker),
            _ => Err(Error::config(format!("unknown envelope `{name}`"))
                .hint(suggestion(name, ["cri", "docker"]))
                .key("envelope")),
        }
    }

    pub fn mismatch(self) -> &'static str {
        match self {
            Self::Cri => "not a CRI line (`TIME stdout F text`); check `envelope`",
            Self::Docker => "not a Docker line (JSON with log, stream and time); check `envelope`",
        }
    }

    /// A line start near the end of `bytes` with no line left in pieces before it, else zero.
    /// It spares the framer from unwrapping a whole block only to find where to cut it.
    pub fn settled_prefix(self, bytes: &[u8], charset: Charset) -> usize {
        let last_line_end = |end| charset.line_ends_backwards(&bytes[..end]).next().unwrap_or(0);
        let length = last_line_end(bytes.len() - bytes.len() / 32);
        let is_settled = |stream: &str| {
            // The forward search is the faster one, and a stream is often silent.
            let mut end = memmem::find(&bytes[..length], stream.as_bytes()).map_or(0, |_| length);
            while let Some(at) = memmem::rfind(&bytes[..end], stream.as_bytes()) {
                end = last_line_end(at);
                let line = &bytes[end..end + charset.first_line_end(&bytes[end..]).unwrap_or(0)];
                let wrappings = self.unwrap(&Lines::split(line, charset, false)).wrappings;
                if let [last @ Wrapping { time: Some(_), .. }] = wrappings[..]
                    && last.stream() == stream
                {
                    return !last.is_unfinished;
                }
            }
            true
        };
        if charset.is_utf8() && is_settled("stdout") && is_settled("stderr") { length } else { 0 }
    }

    /// The program's own lines, in the order in which they began.
    pub fn unwrap(self, outer: &Lines) -> Lines<'static> {
        let mut stamps = StampReader::new(&TimeFormat::Common);
        let mut contents = Vec::with_capacity(outer.text.len());
        let mut pieces = Vec::with_capacity(outer.lines.len());
        let mut tape = Vec::new();
        for line in outer.lines.iter().filter(|line| !is_blank(outer.text_of(line))) {
            let (text, start) = (outer.text_of(line), contents.len());
            let wrapping = match self {
                Self::Cri => open_cri(text, &mut stamps, &mut contents),
                Self::Docker => {
                    let mut json = Jiter::with_tape(text, tape);
                    let wrapping = open_docker(&mut json, &mut stamps, &mut contents);
                    tape = json.into_tape();
                    wrapping
                }
            };
            if wrapping.is_none() {
                contents.truncate(start);
                contents.extend_from_slice(text);
            }
            pieces.push(Some(Piece { line, content: start..contents.len(), wrapping }));
            contents.push(b'\n');
        }
        rejoin(pieces, contents)
    }
}

fn rejoin(mut pieces: Vec<Option<Piece>>, contents: Vec<u8>) -> Lines<'static> {
    let needs_change = |piece: &Piece| {
        piece.wrapping.is_some_and(|wrapping| wrapping.is_unfinished)
            || contents[piece.content.clone()].ends_with(b"\r")
    };
    let mut joined = pieces.iter().flatten().any(needs_change).then(Vec::new);
    let mut inner = Lines::default();
    let mut reach = 0;
    for index in 0..pieces.len() {
        let Some(first) = pieces[index].take() else { continue };
        let mut wrapping = first.wrapping.unwrap_or_default();
        let fault = if first.wrapping.is_some() { first.line.fault } else { Some(Fault::Envelope) };
        let mut line = Line { text: narrow(first.content.clone()), fault, ..first.line.clone() };
        wrapping.is_enclosed = line.source.start < reach;
        if let Some(text) = &mut joined {
            let start = text.len();
            text.extend_from_slice(&contents[first.content]);
            let mut later = pieces[index + 1..].iter_mut();
            while wrapping.is_unfinished {
                let continues = |piece: &mut Piece| {
                    piece.wrapping.is_some_and(|other| other.is_stderr == wrapping.is_stderr)
                };
                let Some(next) = later.find_map(|piece| piece.take_if(continues)) else { break };
                text.extend_from_slice(&contents[next.content]);
                wrapping.is_unfinished = next.wrapping.is_some_and(|next| next.is_unfinished);
                line.source.end = next.line.source.end;
                line.fault = line.fault.or(next.line.fault);
            }
            text.truncate(text.len() - usize::from(text[start..].ends_with(b"\r")));
            line.text = narrow(start..text.len());
            text.push(b'\n');
        }
        reach = if wrapping.is_unfinished { u32::MAX } else { reach.max(line.source.end) };
        inner.lines.push(line);
        inner.wrappings.push(wrapping);
    }
    Lines { text: joined.unwrap_or(contents).into(), ..inner }
}

fn is_stderr(stream: &[u8]) -> Option<bool> {
    (stream == b"stderr" || stream == b"stdout").then_some(stream == b"stderr")
}

fn open_cri(line: &[u8], stamps: &mut StampReader, out: &mut Vec<u8>) -> Option<Wrapping> {
    let time = stamps.prefix(line)?;
    let (stream, rest) = line[time.length..].strip_prefix(b" ")?.split_at_checked(6)?;
    let rest = rest.strip_prefix(b" ")?;
    let tags_end = find(rest, 0, b' ').unwrap_or(rest.len());
    let is_unfinished = match &rest[..tags_end] {
        [tag @ (b'P' | b'F')] | [tag @ (b'P' | b'F'), b':', ..] => *tag == b'P',
        _ => return None,
    };
    out.extend_from_slice(rest.get(tags_end + 1..).unwrap_or_default());
    let is_stderr = is_stderr(stream)?;
    Some(Wrapping { time: Some(time.stamp), is_stderr, is_unfinished, is_enclosed: false })
}

fn open_docker(json: &mut Jiter, stamps: &mut StampReader, out: &mut Vec<u8>) -> Option<Wrapping> {
    let (mut wrapping, mut has_log, mut stream) = (Wrapping::default(), false, None);
    let mut key = json.next_object_bytes().ok()?;
    while let Some(name) = key {
        match name {
            b"log" if !has_log => {
                let log = json.next_str().ok()?.as_bytes();
                (has_log, wrapping.is_unfinished) = (true, !log.ends_with(b"\n"));
                out.extend_from_slice(log.strip_suffix(b"\n").unwrap_or(log));
            }
            b"stream" => stream = is_stderr(json.next_bytes().ok()?),
            b"time" => wrapping.time = Some(stamps.whole(json.next_str().ok()?)?.stamp),
            _ => json.next_skip().ok()?,
        }
        key = json.next_key_bytes().ok()?;
    }
    (has_log && wrapping.time.is_some() && json.finish().is_ok())
        .then_some(Wrapping { is_stderr: stream?, ..wrapping })
}
