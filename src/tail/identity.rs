//! Which file a cursor moves to when its own is gone. No I/O.
//!
//! A wrong yes skips lines and a wrong no repeats them. Bytes that agree are needed but are not
//! enough, since logs share banners and headers, so names and times must speak for the move too.

use std::cmp::Reverse;
use std::path::Path;

use super::cursor::{Cursor, HeadPrint, Role, Stamp};
use super::names;
use crate::model::{MINUTE, Micros};

/// Two logs rarely agree by chance for this long.
pub const TELLING_BYTES: u64 = 256;
/// Bounds the work when thousands of files begin with the same line.
pub const LOOKALIKES_MAX: usize = 64;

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
    // A copy that lacks bytes which the cursor has seen was made before they were written.
    let (born, last_write) = (candidate.stamp.inode.born, cursor.stamp.modified);
    let older = candidate.stamp.modified <= last_write
        || (cursor.was_truncated() && born != 0 && born <= last_write);
    cursor.role == Role::Shipped
        && cursor.gone_since.is_none()
        && candidate.path != &*cursor.path
        && candidate.path != &*cursor.log
        && (is_related(cursor, candidate) || !candidate.asked_for)
        && older
}

/// Whether the new file of `copy` can be a backup or an unpacked copy of `source`, should it be a
/// prefix of it. A generation of its own has a name like the others, and was written after them.
pub fn may_be_copy(copy: &Cursor, source: &Cursor) -> bool {
    let (written, last_write) = (copy.stamp.modified, source.stamp.modified);
    let telling = is_telling(&copy.head);
    if names::without_gz(&source.path) == &*copy.path {
        return telling || written == last_write;
    }
    telling
        && copy.path != copy.log
        && source.path != source.log
        && (written <= last_write || !names::same_style(&copy.path, &source.path))
}

/// Whether `short`, which begins with `head`, can be a backup of `long`, when both fit the cursor.
pub fn may_yield(
    cursor: &Cursor,
    (short, head): (&Candidate, &HeadPrint),
    long: &Candidate,
) -> bool {
    let generations = short.log == long.log && short.path != short.log && long.path != long.log;
    generations
        && is_telling(head)
        && (short.stamp.modified != cursor.stamp.modified
            || !names::same_style(short.path, long.path))
}

fn is_telling(head: &HeadPrint) -> bool {
    head.has_two_lines() || u64::from(head.print.length) >= TELLING_BYTES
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
