//! Brings the cursors in line with a survey, in four steps:
//!
//! 1. A cursor stays with its inode, under any name, while the bytes still agree.
//! 2. One that has lost its file moves to an unowned file with the same bytes (`relocate`).
//! 3. Files that are still unowned get a cursor, unless they are copies (`admit`).
//! 4. A cursor that found nothing twice has its unread bytes reported, and is later pruned.
//!
//! A survey is no snapshot: a rotation can happen in the middle of it. Whenever a file is not
//! what it was a moment ago, its log is marked as racing and nothing is concluded about it.

mod admit;
mod relocate;

use std::collections::HashSet;
use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

pub use admit::{Copies, FirstStart};

use super::content::is_absent;
use super::cursor::{Inode, Role, Stamp};
use super::names;
use super::survey::{Found, Problem, Survey};
use super::tracks::{Look, Presence, Track, Tracks};
use crate::model::{CursorKey, HOUR, Micros, printable};

const MISSES_UNTIL_LOST: u8 = 2;
const DELETED_KEPT: Micros = HOUR;
/// For a file whose whole filesystem or directory is away, and may come back.
const UNMOUNTED_KEPT: Micros = 7 * 24 * HOUR;

pub struct Pass<'a> {
    tracks: &'a mut Tracks,
    copies: &'a mut Copies,
    survey: Survey<'a>,
    now: Micros,
    catch_up: bool,
    owners: HashMap<Inode, CursorKey>,
    /// Logs with a file that cannot be judged yet, and might be what a cursor is looking for.
    doubtful: HashSet<Arc<Path>>,
    /// Files that the earlier steps could not examine, and that must not be taken as new.
    passed_over: HashSet<Inode>,
    unsettled: bool,
}

pub struct Outcome<'a> {
    pub survey: Survey<'a>,
    pub owners: HashMap<Inode, CursorKey>,
    /// Another survey, right away, would settle more.
    pub repeat: bool,
    /// Something waits for a rotation to finish.
    pub unsettled: bool,
}

impl<'a> Pass<'a> {
    pub fn new(
        (tracks, copies): (&'a mut Tracks, &'a mut Copies),
        survey: Survey<'a>,
        now: Micros,
        catch_up: bool,
    ) -> Self {
        Self {
            tracks,
            copies,
            survey,
            now,
            catch_up,
            owners: HashMap::default(),
            doubtful: HashSet::new(),
            passed_over: HashSet::new(),
            unsettled: false,
        }
    }

    pub fn run(mut self, first_start: Option<&FirstStart>) -> Outcome<'a> {
        let mut orphans: Vec<_> = self.tracks.iter().map(|(key, _)| key).collect();
        // A lost cursor must not take an inode back from the one that has it now.
        orphans.sort_by_key(|&key| self.tracks[key].cursor.gone_since.is_some());
        orphans.retain(|&key| !self.follow(key));
        for &key in &orphans {
            let cursor = &self.tracks[key].cursor;
            if cursor.gone_since.is_none() {
                let homes = [&cursor.path, &cursor.log].map(|path| path.parent());
                homes.into_iter().flatten().for_each(|home| self.survey.add_neighbours(home));
            }
        }
        orphans.retain(|&key| !self.follow_listed(key));
        self.relocate(&orphans);
        self.admit(first_start);
        orphans.retain(|&key| !self.tracks[key].is_present());
        let repeat = self.mourn(&orphans) || !self.survey.racing.is_empty();
        let unsettled = repeat || self.unsettled;
        Outcome { survey: self.survey, owners: self.owners, repeat, unsettled }
    }

    /// Whether the track still has its file.
    fn follow(&mut self, key: CursorKey) -> bool {
        if self.tracks[key].presence == Presence::Overwritten {
            self.disown(key);
        }
        let kept = self.follow_listed(key) || self.follow_unlisted(key);
        if !kept {
            self.tracks.close(key);
            if self.tracks[key].is_present() {
                self.tracks.update(key, |track| track.presence = Presence::Missing(0));
            }
        }
        kept
    }

    fn follow_listed(&mut self, key: CursorKey) -> bool {
        let inode = self.tracks[key].cursor.stamp.inode;
        match self.survey.by_inode.get(&inode) {
            Some(&index) if !self.owners.contains_key(&inode) => {
                let found = &self.survey.found[index];
                let (path, stamp) = (found.path.clone(), found.stamp);
                self.follow_to(key, path, stamp, Presence::Linked)
            }
            _ => false,
        }
    }

    /// Looks where the file was, then wherever its descriptor leads.
    fn follow_unlisted(&mut self, key: CursorKey) -> bool {
        let track = &self.tracks[key];
        let (path, inode) = (track.cursor.path.clone(), track.cursor.stamp.inode);
        if track.cursor.was_truncated() || self.owners.contains_key(&inode) {
            return false;
        }
        match fs::metadata(&path).map(|metadata| Stamp::of(&metadata)) {
            Ok(stamp) if stamp.inode == inode => {
                return self.follow_to(key, path, stamp, Presence::Linked);
            }
            Err(error) if !is_absent(&error) && track.cursor.gone_since.is_none() => {
                if track.wanted {
                    self.survey.problems.insert(path.to_path_buf(), Problem::unreadable(&error));
                }
                return true;
            }
            _ => {}
        }
        let Some(file) = track.descriptor() else { return false };
        let Ok(metadata) = file.metadata() else { return false };
        let stamp = Stamp::of(&metadata);
        let moved_to = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        match moved_to.filter(|_| metadata.nlink() > 0).filter(|path| path.exists()) {
            Some(path) => self.follow_to(key, path.into(), stamp, Presence::Linked),
            None if self.is_spent(track) && stamp.same_writes(&track.cursor.stamp) => false,
            None => self.follow_to(key, path, stamp, Presence::Unlinked),
        }
    }

    fn follow_to(
        &mut self,
        key: CursorKey,
        path: Arc<Path>,
        stamp: Stamp,
        presence: Presence,
    ) -> bool {
        if self.tracks[key].cursor.path.as_os_str() != path.as_os_str() {
            self.tracks.update(key, |track| track.cursor.path = path);
        }
        match self.tracks.look(key, stamp, self.now) {
            Look::Holds => self.settle(key, presence),
            Look::Overwritten => {
                self.disown(key);
                return false;
            }
            Look::Moved => {
                self.tracks.close(key);
                self.owners.insert(stamp.inode, key);
                self.survey.racing.insert(self.tracks[key].cursor.log.clone());
            }
        }
        true
    }

    fn disown(&mut self, key: CursorKey) {
        self.tracks.close(key);
        self.tracks.update(key, |track| {
            track.cursor.stamp.inode = Inode::default();
            track.presence = Presence::Missing(0);
        });
    }

    /// Records that the track has its file, and what the survey says about that file.
    fn settle(&mut self, key: CursorKey, presence: Presence) {
        let (now, inode) = (self.now, self.tracks[key].cursor.stamp.inode);
        self.owners.insert(inode, key);
        let found = self.survey.by_inode.get(&inode).map(|&index| &self.survey.found[index]);
        let live = found.is_some_and(|found| self.is_live(&self.tracks[key], found));
        self.tracks.update(key, |track| {
            if let Some(found) = found {
                take_names(track, found);
            }
            // Another `encoding` may have been set since it was found to be binary.
            track.cursor.binary &= track.refused;
            track.cursor.gone_since = None;
            track.presence = presence;
            track.written_at =
                Some(track.written_at.unwrap_or(track.cursor.stamp.modified).min(now));
            track.rotated_at = (!live).then(|| track.rotated_at.unwrap_or(now).min(now));
        });
        let track = &self.tracks[key];
        if !track.wanted || track.cursor.role != Role::Shipped {
            return;
        }
        if found.is_none_or(|found| found.through.is_none()) {
            track.cursor.path.parent().inspect(|home| self.survey.watch(home));
        }
        if !self.is_spent(track) {
            self.tracks.keep_open(key);
        } else if presence == Presence::Linked {
            self.tracks.close(key);
        }
    }

    /// A name such as `app.2.log` may be a worker's, so it takes a rename to prove a rotation.
    fn is_live(&self, Track { cursor, .. }: &Track, found: &Found) -> bool {
        let unmoved = found.through.as_ref().is_some_and(|it| it.origin == cursor.origin);
        found.matched
            && ((unmoved && !cursor.gzip)
                || !names::sources(&found.path).any(|it| self.survey.matches.contains_key(&*it)))
    }

    /// Whether a rotated file needs no descriptor any more, which would keep its disk space.
    fn is_spent(&self, track: &Track) -> bool {
        track.rotated_at.is_some()
            && (track.unread_bytes() == 0 || track.refused)
            && self.now >= track.deadlines(self.now, self.catch_up).finished
    }

    /// Step 4. Tells whether some cursor should be looked for once more.
    fn mourn(&mut self, orphans: &[CursorKey]) -> bool {
        let (mut repeat, mut missed) = (false, Vec::new());
        for &key in orphans {
            let Track { cursor, presence, .. } = &self.tracks[key];
            if let Some(gone_since) = cursor.gone_since {
                if self.now - gone_since > DELETED_KEPT && self.is_forgotten(key, gone_since) {
                    self.tracks.remove(key);
                }
            } else if self.survey.racing.contains(&cursor.log)
                || self.doubtful.contains(&cursor.log)
            {
                continue;
            } else if let Presence::Missing(misses) = *presence
                && misses + 1 < MISSES_UNTIL_LOST
            {
                self.tracks.update(key, |track| track.presence = Presence::Missing(misses + 1));
                repeat = true;
            } else {
                missed.extend(went_unwatched(&self.tracks[key]).then(|| cursor.path.clone()));
                self.give_up(key);
            }
        }
        warn_of_missed(&missed);
        repeat
    }

    fn give_up(&mut self, key: CursorKey) {
        let track = &self.tracks[key];
        let lost = track.unread_bytes();
        if lost > 0 {
            let path = printable(&track.cursor.path.to_string_lossy());
            let fate = if track.cursor.was_truncated() { "truncated" } else { "removed" };
            log::warn!(
                "lost {lost} bytes of {path}: it was {fate} before they were read, and no copy is \
                 beside it; keep rotated files for longer"
            );
        }
        self.tracks.lost_bytes += lost;
        self.tracks.update(key, |track| {
            track.cursor.gone_since = Some(self.now);
            track.problem = None;
        });
    }

    fn is_forgotten(&self, key: CursorKey, gone_since: Micros) -> bool {
        let cursor = &self.tracks[key].cursor;
        let home = cursor.path.parent().and_then(|home| fs::metadata(home).ok());
        let mounted = home.is_some_and(|home| home.dev() == cursor.stamp.inode.device);
        mounted || cursor.was_truncated() || self.now - gone_since > UNMOUNTED_KEPT
    }

    fn unowned(&self) -> impl Iterator<Item = (usize, &Found)> {
        let free = |inode| !self.owners.contains_key(inode) && !self.passed_over.contains(inode);
        self.survey.found.iter().enumerate().filter(move |(_, found)| free(&found.stamp.inode))
    }

    /// Leaves a file for a later pass: it is in the middle of changing, or gave `error`.
    fn pass_over(&mut self, index: usize, error: Option<std::io::Error>) {
        let found = &self.survey.found[index];
        let log = names::log_of(&found.path);
        self.passed_over.insert(found.stamp.inode);
        match error {
            Some(error) if is_absent(&error) => drop(self.survey.racing.insert(log)),
            Some(_) if found.through.is_none() => {}
            Some(error) => {
                let path: PathBuf = found.path.to_path_buf();
                self.survey.problems.insert(path, Problem::unreadable(&error));
                self.doubtful.insert(log);
            }
            None => {
                self.unsettled = true;
                self.doubtful.insert(log);
            }
        }
    }
}

/// Whether a live file went while we were stopped, so that nobody knows what it last held.
fn went_unwatched(track: &Track) -> bool {
    let cursor = &track.cursor;
    let read = track.wanted && cursor.role == Role::Shipped && !cursor.binary;
    read && track.written_at.is_none() && cursor.path == cursor.log && track.unread_bytes() == 0
}

fn warn_of_missed(paths: &[Arc<Path>]) {
    let Some((first, others)) = paths.split_first() else { return };
    let more =
        if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
    log::warn!(
        "{}{more} was moved, removed or truncated while logferry was stopped, and no copy is beside \
         it: any lines added since the last run were not read; if it is rotated into another \
         directory, add that to `files`",
        printable(&first.to_string_lossy())
    );
}

/// A file keeps the origin under which it first matched, for as long as `files` covers that.
fn take_names(track: &mut Track, found: &Found) {
    let Some(through) = &found.through else { return };
    let cursor = &mut track.cursor;
    let asked_for = found.matched && cursor.role == Role::Older;
    if asked_for {
        cursor.role = Role::Shipped;
    }
    if !track.wanted || asked_for {
        cursor.origin = through.origin.clone();
        track.wanted = true;
    }
    if found.matched && cursor.log.as_os_str() != cursor.path.as_os_str() {
        cursor.log = names::log_of(&cursor.path);
    }
}
