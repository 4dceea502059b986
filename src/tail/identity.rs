//! Which file a cursor moves to when its own is gone. No I/O.
//!
//! A wrong yes skips lines and a wrong no repeats them. Bytes that agree are needed but are not
//! enough, since logs share banners and headers, so names and times must speak for the move too.

use std::cmp::Reverse;
use std::path::Path;

use super::cursor::{Cursor, Role, Stamp};
use super::names;
use crate::model::{MINUTE, Micros};

/// Two logs rarely agree by chance for this long.
pub const TELLING_BYTES: u64 = 256;

/// A file that no cursor owns.
pub struct Candidate<'a> {
    pub path: &'a Path,
    pub log: &'a Path,
    pub stamp: Stamp,
    /// `files` matches it, or the log that it is named after.
    pub asked_for: bool,
}

/// How a candidate's bytes agree with what a cursor has seen; best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// At the start and just before the cursor.
    Whole,
    /// At the start of an archive that does not yet reach the cursor.
    Unfinished,
    /// At the start, and it ends before the cursor: copied before the last lines were written.
    Short,
}

fn evidence(cursor: &Cursor) -> u64 {
    cursor.offset.saturating_sub(cursor.head.start).max(cursor.head.print.length.into())
}

fn is_related(cursor: &Cursor, candidate: &Candidate) -> bool {
    candidate.path == &*cursor.path || candidate.log == &*cursor.log
}

/// Whether the circumstances allow the move, should the bytes agree.
pub fn may_move(cursor: &Cursor, candidate: &Candidate, now: Micros) -> bool {
    let related = is_related(cursor, candidate);
    if !related && !candidate.asked_for && !names::shares_stem(candidate.path, &cursor.log) {
        return false;
    }
    // gzip, `cp -p` and restores keep the time of the last write.
    if candidate.stamp.modified == cursor.stamp.modified {
        return true;
    }
    let rotation_named = candidate.path != candidate.log;
    let was_rotated = cursor.path != cursor.log;
    if was_rotated && candidate.path == &*cursor.log {
        return false;
    }
    let just_gone = cursor.gone_since.is_none_or(|gone| rotation_named && now - gone < MINUTE);
    let named_alike = related || !candidate.asked_for;
    let telling = evidence(cursor) >= TELLING_BYTES;
    [named_alike, just_gone, telling].into_iter().filter(|&sign| sign).count() >= 2
}

/// Whether a candidate that ends before the cursor can be a copy, and not a later generation.
pub fn may_be_short(cursor: &Cursor, candidate: &Candidate) -> bool {
    cursor.role == Role::Shipped
        && cursor.gone_since.is_none()
        && candidate.path != &*cursor.path
        && candidate.path != &*cursor.log
        && (is_related(cursor, candidate) || !candidate.asked_for)
        && (cursor.was_truncated() || candidate.stamp.modified <= cursor.stamp.modified)
}

/// Orders possible moves, best first. The cursor that has seen most chooses first, because a
/// file that fits it also fits every cursor that has seen a part of the same bytes.
pub fn rank(cursor: &Cursor, candidate: &Candidate, fit: Fit) -> impl Ord + use<> {
    let restored = candidate.path == &*cursor.path && evidence(cursor) >= TELLING_BYTES;
    (
        fit,
        Reverse(evidence(cursor)),
        !is_related(cursor, candidate),
        candidate.stamp.modified != cursor.stamp.modified,
        !restored,
        Reverse(cursor.stamp.modified),
        (candidate.stamp.modified, candidate.stamp.inode.born),
    )
}
