//! Finds, by content, where the bytes of a vanished or truncated file went.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::Pass;
use super::admit::is_starting;
use crate::model::{CursorKey, Micros};
use crate::tail::content::Content;
use crate::tail::cursor::{Cursor, HeadPrint, Opening, Print, Role, Stamp};
use crate::tail::identity::{self, Candidate, Fit, LOOKALIKES_MAX};
use crate::tail::names;
use crate::tail::survey::Found;
use crate::tail::tracks::{Presence, Track, Tracks};

/// Something that a cursor and the file it looks for may have in common.
#[derive(PartialEq, Eq, Hash)]
enum Clue {
    /// Without `.gz`, as is the name.
    Path(PathBuf),
    Name(OsString),
    Modified(Micros),
    /// Within one log, or across all.
    FirstLine(Option<Arc<Path>>, u32),
}

fn clues(path: &Path, log: &Arc<Path>, stamp: &Stamp, first_line: u32) -> [Clue; 5] {
    let plain = names::without_gz(path);
    [
        Clue::Name(plain.file_name().unwrap_or_default().to_owned()),
        Clue::Path(plain.to_owned()),
        Clue::Modified(stamp.modified),
        Clue::FirstLine(Some(log.clone()), first_line),
        Clue::FirstLine(None, first_line),
    ]
}

/// The cursors that look for a file, indexed so that a file is compared with only a few.
struct Seekers(HashMap<Clue, Vec<CursorKey>>);

impl Seekers {
    fn new(tracks: &Tracks, mut keys: Vec<CursorKey>) -> Self {
        keys.retain(|&key| !tracks[key].cursor.head.is_empty());
        keys.sort_by_key(|&key| std::cmp::Reverse(tracks[key].cursor.stamp.modified));
        let mut index = HashMap::<_, Vec<_>>::default();
        for key in keys {
            let Cursor { path, log, stamp, head, .. } = &tracks[key].cursor;
            for clue in clues(path, log, stamp, head.first_line()) {
                index.entry(clue).or_default().push(key);
            }
        }
        Self(index)
    }

    fn like(&self, found: &Found, log: &Arc<Path>, opening: &Opening) -> Vec<CursorKey> {
        let clues = clues(&found.path, log, &found.stamp, HeadPrint::of(opening).first_line());
        let unended = [Some(log.clone()), None].map(|log| Clue::FirstLine(log, 0));
        let groups = clues.iter().chain(&unended).filter_map(|clue| self.0.get(clue));
        groups.flat_map(|keys| keys.iter().copied().take(LOOKALIKES_MAX)).collect()
    }
}

/// Where a cursor would stand in another file.
struct Move {
    key: CursorKey,
    index: usize,
    fit: Fit,
    stamp: Stamp,
    gzip: bool,
    head: HeadPrint,
    offset: u64,
    before: Print,
    drained: bool,
}

impl Pass<'_> {
    pub(super) fn relocate(&mut self, orphans: &[CursorKey]) {
        let unlinked = self.tracks.iter().filter(|(_, track)| track.presence == Presence::Unlinked);
        let keys: Vec<_> = unlinked.map(|(key, _)| key).chain(orphans.iter().copied()).collect();
        let Some(earliest) = keys.iter().map(|&key| self.tracks[key].cursor.stamp.inode.born).min()
        else {
            return;
        };
        let seekers = Seekers::new(self.tracks, keys);
        let candidates = self.unowned().filter(|(_, found)| {
            let possible = found.through.is_some() || found.stamp.changed >= earliest;
            possible && !self.copies.still_waits(&found.stamp, &self.owners)
        });
        let mut moves = Vec::new();
        for index in candidates.map(|(index, _)| index).collect::<Vec<_>>() {
            match self.moves_to(index, &seekers) {
                Ok(Some(possible)) => moves.extend(possible),
                Ok(None) => self.pass_over(index, None),
                Err(error) => self.pass_over(index, Some(error)),
            }
        }
        // While gzip runs, both its input and its output fit; the input is the whole one.
        let path = |to: &Move| &*self.survey.found[to.index].path;
        let plain: HashSet<_> =
            moves.iter().filter(|to| !to.gzip).map(|to| (to.key, path(to))).collect();
        moves.retain(|to| !to.gzip || !plain.contains(&(to.key, &path(to).with_extension(""))));
        moves.sort_by_cached_key(|to| {
            let log = names::log_of(&self.survey.found[to.index].path);
            identity::rank(&self.tracks[to.key].cursor, &self.candidate(to.index, &log), to.fit)
        });
        let mut choices = HashMap::<_, Vec<_>>::default();
        moves.iter().for_each(|to| choices.entry(to.key).or_default().push(to));
        for to in &moves {
            if !self.owners.contains_key(&to.stamp.inode)
                && let Some(others) = choices.remove(&to.key)
            {
                let others = others.into_iter().take(LOOKALIKES_MAX);
                let fullest =
                    others.fold(to, |best, it| if self.extends(it, best) { it } else { best });
                self.make_move(fullest);
            }
        }
    }

    /// A backup fits a cursor as well as the rotated file does, which may hold more.
    fn extends(&self, long: &Move, short: &Move) -> bool {
        let path = |to: &Move| &self.survey.found[to.index].path;
        let open = |to: &Move| Content::open(path(to), to.stamp.inode);
        let logs = [short, long].map(|to| names::log_of(path(to)));
        long.index != short.index
            && long.fit == Fit::Whole
            && !self.owners.contains_key(&long.stamp.inode)
            && identity::may_yield(
                &self.tracks[short.key].cursor,
                (&self.candidate(short.index, &logs[0]), &short.head),
                &self.candidate(long.index, &logs[1]),
            )
            && open(short).and_then(|mut it| it.is_prefix_of(&mut open(long)?)).unwrap_or(false)
    }

    fn candidate<'c>(&'c self, index: usize, log: &'c Path) -> Candidate<'c> {
        let found = &self.survey.found[index];
        Candidate { path: &found.path, log, stamp: found.stamp, asked_for: found.through.is_some() }
    }

    /// `None` if too little of the file is written to tell.
    fn moves_to(&self, index: usize, seekers: &Seekers) -> io::Result<Option<Vec<Move>>> {
        let found = &self.survey.found[index];
        let log = names::log_of(&found.path);
        let candidate = self.candidate(index, &log);
        let mut content = Content::open(&found.path, found.stamp.inode)?;
        let opening = content.opening()?;
        if found.through.is_some() && is_starting(&content, self.now) {
            return Ok(None);
        }
        let mut keys = seekers.like(found, &log, &opening);
        keys.retain(|&key| identity::may_move(&self.tracks[key].cursor, &candidate, self.now));
        // In this order an archive is inflated once.
        keys.sort_unstable_by_key(|&key| (self.tracks[key].cursor.offset, key));
        keys.dedup();
        let mut moves = Vec::new();
        for key in keys {
            let track = &self.tracks[key];
            let cursor = &track.cursor;
            let Some(fit) = fit(track, &candidate, &mut content, &opening)? else { continue };
            let (mut offset, mut before) = (cursor.offset, cursor.before);
            let drained = match fit {
                _ if cursor.role != Role::Shipped => false,
                Fit::Whole if is_same_archive(cursor, &content) => cursor.drained,
                Fit::Whole => content.bytes(offset, 1)?.is_empty() && content.flaw().is_none(),
                Fit::Unfinished => false,
                Fit::Short => {
                    let (start, last) = content.last_bytes()?;
                    (offset, before) = (start + last.len() as u64, Print::of(&last));
                    true
                }
            };
            let (stamp, gzip, head) = (content.stamp, content.is_gzip(), HeadPrint::of(&opening));
            moves.push(Move { key, index, fit, stamp, gzip, head, offset, before, drained });
        }
        Ok(Some(moves))
    }

    fn make_move(&mut self, to: &Move) {
        self.owners.remove(&self.tracks[to.key].cursor.stamp.inode);
        self.tracks.close(to.key);
        self.tracks.update(to.key, |track| {
            let cursor = &mut track.cursor;
            cursor.path = self.survey.found[to.index].path.clone();
            (cursor.stamp, cursor.gzip, cursor.head) = (to.stamp, to.gzip, to.head);
            (cursor.offset, cursor.before, cursor.drained) = (to.offset, to.before, to.drained);
            (track.written_at, track.refused, track.archive_bytes_used) = (None, false, 0);
        });
        self.settle(to.key, Presence::Linked);
    }
}

/// Spares inflating every archive after a remount.
fn is_same_archive(cursor: &Cursor, content: &Content) -> bool {
    cursor.gzip && content.is_gzip() && cursor.stamp.same_writes(&content.stamp)
}

fn fit(
    track: &Track,
    candidate: &Candidate,
    content: &mut Content,
    opening: &Opening,
) -> io::Result<Option<Fit>> {
    let cursor = &track.cursor;
    let begins = cursor.head.begins(opening);
    if !begins && !cursor.head.continues(opening) {
        return Ok(None);
    }
    if let Some(deleted) = track.descriptor() {
        // The descriptor may hold more than any copy: leave it only for a file that has it all.
        let replaced = !content.is_gzip() && Content::of(deleted.clone())?.is_prefix_of(content)?;
        return Ok(replaced.then_some(Fit::Whole));
    }
    if cursor.role != Role::Shipped {
        let same = begins
            && (content.stamp.modified == cursor.stamp.modified
                || content.stamp.size == cursor.stamp.size
                || (!cursor.gzip && content.length()? == cursor.stamp.size));
        return Ok(same.then_some(Fit::Whole));
    }
    if begins && (is_same_archive(cursor, content) || content.bytes_before(cursor)?.is_some()) {
        return Ok(Some(Fit::Whole));
    }
    let length = content.length()?;
    Ok(if length >= cursor.offset {
        // Copied before the last bytes that were seen, but after the last that were shipped.
        let whole = !begins
            && identity::may_be_short(cursor, candidate)
            && content.bytes_before(cursor)?.is_some();
        whole.then_some(Fit::Whole)
    } else if content.flaw().is_some() {
        Some(Fit::Unfinished)
    } else {
        identity::may_be_short(cursor, candidate).then_some(Fit::Short)
    })
}
