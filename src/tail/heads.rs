//! The first bytes of the matching files, for a preview and for inferring columns.

use std::io;
use std::path::Path;

use super::TailOptions;
use super::content::Content;
use super::framing;
use super::glob::Globs;
use super::own::Own;
use super::survey::{Found, Problem, Survey};
use crate::model::{Error, Micros, Origin, Result, printable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub origin: Origin,
    /// Decompressed, but not decoded.
    pub bytes: Vec<u8>,
    /// The file ends with `bytes`.
    pub complete: bool,
    pub modified: Micros,
}

/// Up to `bytes_max` of each of the first `files_max` files that are not empty.
/// A file that cannot be read is an error only if no other can.
pub fn heads(options: &TailOptions, files_max: usize, bytes_max: usize) -> Result<Vec<Head>> {
    let globs = Globs::new(options)?;
    let survey = Survey::take(&globs, &Own::new(options));
    let mut failure = survey.problems.first_key_value().map(|(path, problem)| error(path, problem));
    let (mut texts, mut others) = (Vec::new(), Vec::new());
    for found in survey.found.iter().filter(|found| found.matched) {
        if texts.len() == files_max {
            break;
        }
        match head(&globs, found, bytes_max) {
            Ok(head) if head.bytes.is_empty() => {}
            Ok(head) if framing::not_text(&head.bytes).is_none() => texts.push(head),
            // Only the parser can tell UTF-16 from binary.
            Ok(head) => others.extend((others.len() < files_max).then_some(head)),
            Err(cause) => failure = Some(error(&found.path, &Problem::unreadable(&cause))),
        }
    }
    let heads = if texts.is_empty() { others } else { texts };
    failure.filter(|_| heads.is_empty()).map_or(Ok(heads), Err)
}

fn head(globs: &Globs, found: &Found, bytes_max: usize) -> io::Result<Head> {
    let mut content = Content::open(&found.path, found.stamp.inode)?;
    let (opening, mut bytes) = (content.opening()?, Vec::new());
    let ended = opening.bytes.is_empty() || content.read(opening.start, bytes_max, &mut bytes)?;
    let origin =
        globs.origin(found.through.as_ref().map_or(&found.path, |through| &through.origin));
    Ok(Head {
        origin,
        bytes,
        complete: ended && content.flaw().is_none(),
        modified: content.stamp.modified,
    })
}

fn error(path: &Path, problem: &Problem) -> Error {
    Error::config(format!("cannot read {}: {}", printable(&path.to_string_lossy()), problem.text))
}
