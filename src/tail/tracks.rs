//! The files being followed: their cursors, their descriptors, and what is yet to be stored.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::content::{Content, is_absent, open_file};
use super::cursor::{self, Cursor, HeadPrint, Role, Stamp};
use super::framing::Deadlines;
use super::survey::Problem;
use crate::model::{CursorChange, CursorKey, Micros, printable};

/// Left out of the budget for a directory and two files that are open for a moment.
const PASSING_DESCRIPTORS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// At `cursor.path`.
    Linked,
    /// Deleted, but still open.
    Unlinked,
    /// A read found other bytes than the cursor remembers.
    Overwritten,
    /// Not found by this many surveys in a row.
    Missing(u8),
}

pub struct Track {
    pub cursor: Cursor,
    pub presence: Presence,
    /// Today's `files` covers it. Other cursors follow their files, but nothing is read.
    pub wanted: bool,
    /// Our own clock once we have seen it grow, since a file server's may differ.
    pub written_at: Option<Micros>,
    pub rotated_at: Option<Micros>,
    pub problem: Option<Problem>,
    /// Nothing more can be read until the file changes.
    pub refused: bool,
    /// How much of an archive was inflated, in its own bytes.
    pub archive_bytes_used: u64,
    file: Option<Arc<File>>,
}

impl Track {
    pub fn new(cursor: Cursor, wanted: bool, presence: Presence) -> Self {
        Self {
            cursor,
            presence,
            wanted,
            written_at: None,
            rotated_at: None,
            problem: None,
            refused: false,
            archive_bytes_used: 0,
            file: None,
        }
    }

    /// For an archive, in compressed bytes.
    pub fn unread_bytes(&self) -> u64 {
        let cursor = &self.cursor;
        let owed = self.wanted && cursor.role == Role::Shipped && cursor.gone_since.is_none();
        match cursor.gzip {
            _ if !owed || cursor.drained || cursor.binary => 0,
            true => cursor.stamp.size.saturating_sub(self.archive_bytes_used).max(1),
            false => cursor.stamp.size.saturating_sub(cursor.offset),
        }
    }

    pub fn is_present(&self) -> bool {
        matches!(self.presence, Presence::Linked | Presence::Unlinked)
    }

    pub fn descriptor(&self) -> Option<&Arc<File>> {
        self.file.as_ref()
    }

    pub fn open(&self) -> io::Result<Arc<File>> {
        self.file.clone().map_or_else(|| open_file(&self.cursor.path, self.cursor.stamp.inode), Ok)
    }

    pub fn deadlines(&self, now: Micros, catch_up: bool) -> Deadlines {
        let written_at = self.written_at.unwrap_or(now);
        // No writer holds an archive open from before the rotation.
        let rotated_at = self.rotated_at.map(|at| if self.cursor.gzip { written_at } else { at });
        Deadlines::new(written_at, rotated_at, catch_up)
    }

    pub fn complain(&mut self, problem: Problem) {
        if self.wanted
            && self.cursor.role == Role::Shipped
            && self.problem.as_ref() != Some(&problem)
        {
            warn(&self.cursor.path, &problem);
            self.problem = Some(problem);
        }
    }

    /// Takes `content` as the file's new state, unless it holds other bytes than before.
    fn accept(&mut self, content: &mut Content, now: Micros) -> io::Result<bool> {
        let cursor = &mut self.cursor;
        let unwritten = content.stamp.same_writes(&cursor.stamp);
        let opening = if cursor.head.is_empty() {
            content.opening()?
        } else {
            content.opening_at(cursor.head.start)?
        };
        // What grows was no backup after all, and has to be judged again.
        if cursor.role == Role::Skipped && !cursor.gzip && content.stamp.size > cursor.stamp.size {
            return Ok(false);
        }
        // An archive's cursor is checked when it is next read, which has to inflate that far anyway.
        let holds = cursor.head.begins(&opening)
            && match content.is_gzip() {
                true => content.stamp.size >= cursor.stamp.size,
                false => content.bytes_before(cursor)?.is_some(),
            };
        if holds {
            // An archive that could not be read when it was passed over has its size for an offset.
            if cursor.head.is_empty() && cursor.offset > 0 && !cursor.gzip && content.is_gzip() {
                (cursor.role, cursor.offset) = (Role::Skipped, 0);
            }
            cursor.head = HeadPrint::of(&opening);
            cursor.gzip = content.is_gzip();
            cursor.stamp = content.stamp;
            if !unwritten {
                cursor.drained = false;
                self.refused = false;
                self.written_at = self.written_at.map(|_| now);
            }
            if self.unread_bytes() == 0 && !self.cursor.binary {
                self.problem = None;
            }
        }
        Ok(holds)
    }
}

pub fn warn(path: &Path, problem: &Problem) {
    log::warn!("cannot read {}: {}", printable(&path.to_string_lossy()), problem.text);
}

/// What a look at a track's file showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    Holds,
    Overwritten,
    /// Renamed or deleted since its name was listed.
    Moved,
}

#[derive(Default)]
pub struct Tracks {
    all: BTreeMap<CursorKey, Box<Track>>,
    last_key: CursorKey,
    /// Those with unread bytes.
    pub behind: BTreeSet<CursorKey>,
    unread_bytes: u64,
    /// Those whose last bytes wait for quiet, and until when.
    pub held: BTreeMap<CursorKey, Micros>,
    unsaved: BTreeSet<CursorKey>,
    pub lost_bytes: u64,
    descriptors_free: usize,
    /// Open files that had nothing unread, longest idle first.
    idle: VecDeque<CursorKey>,
    queued_idle: BTreeSet<CursorKey>,
}

impl Tracks {
    pub fn new(descriptors_max: usize) -> Self {
        Self {
            descriptors_free: descriptors_max.saturating_sub(PASSING_DESCRIPTORS),
            ..Self::default()
        }
    }

    pub fn restore(&mut self, key: CursorKey, track: Track) {
        self.last_key = self.last_key.max(key);
        self.unread_bytes += track.unread_bytes();
        self.all.insert(key, Box::new(track));
        self.recount(key);
    }

    pub fn insert(&mut self, track: Track) -> CursorKey {
        let key = self.last_key + 1;
        self.restore(key, track);
        self.unsaved.insert(key);
        key
    }

    pub fn remove(&mut self, key: CursorKey) {
        self.close(key);
        self.unread_bytes -= self.all.remove(&key).map_or(0, |track| track.unread_bytes());
        self.behind.remove(&key);
        self.held.remove(&key);
        self.unsaved.insert(key);
    }

    pub fn get(&self, key: CursorKey) -> Option<&Track> {
        self.all.get(&key).map(Box::as_ref)
    }

    pub fn unread_bytes(&self) -> u64 {
        self.unread_bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = (CursorKey, &Track)> {
        self.all.iter().map(|(&key, track)| (key, &**track))
    }

    /// The only way to change a track, so that a changed cursor is always stored.
    pub fn update<T>(&mut self, key: CursorKey, change: impl FnOnce(&mut Track) -> T) -> T {
        let track = self.all.get_mut(&key).expect("a key is used only while its track exists");
        let before = (track.cursor.clone(), track.rotated_at, track.wanted, track.presence);
        self.unread_bytes -= track.unread_bytes();
        let result = change(track);
        self.unread_bytes += track.unread_bytes();
        let moved = track.cursor != before.0;
        if moved {
            self.unsaved.insert(key);
        }
        if moved
            || (track.rotated_at, track.wanted, track.presence) != (before.1, before.2, before.3)
        {
            self.held.remove(&key);
            self.recount(key);
        }
        result
    }

    fn recount(&mut self, key: CursorKey) {
        let track = &self.all[&key];
        if track.unread_bytes() > 0 {
            self.behind.insert(key);
        } else {
            self.behind.remove(&key);
            if track.file.is_some() && self.queued_idle.insert(key) {
                self.idle.push_back(key);
            }
        }
    }

    /// Checks the track against its file, of which `stat` has just said `stamp`.
    pub fn look(&mut self, key: CursorKey, stamp: Stamp, now: Micros) -> Look {
        if self[key].cursor.stamp == stamp {
            return Look::Holds;
        }
        self.update(key, |track| {
            let content = track.open().and_then(Content::of);
            match content.and_then(|mut content| track.accept(&mut content, now)) {
                Ok(true) => Look::Holds,
                Ok(false) => Look::Overwritten,
                Err(error) if is_absent(&error) => Look::Moved,
                Err(error) => {
                    track.complain(Problem::unreadable(&error));
                    Look::Holds
                }
            }
        })
    }

    /// Keeps the file open if the budget allows, so that it can be finished even once deleted.
    /// A file with unread bytes may take the descriptor of one that has none.
    pub fn keep_open(&mut self, key: CursorKey) {
        if self[key].file.is_some() {
            return;
        }
        while self.descriptors_free == 0 && self.behind.contains(&key) {
            let Some(idle) = self.idle.pop_front() else { return };
            self.queued_idle.remove(&idle);
            if self
                .get(idle)
                .is_some_and(|it| it.presence == Presence::Linked && it.unread_bytes() == 0)
            {
                self.close(idle);
            }
        }
        if self.descriptors_free > 0
            && let Ok(file) = self[key].open()
        {
            self.descriptors_free -= 1;
            self.update(key, |track| track.file = Some(file));
            self.recount(key);
        }
    }

    pub fn close(&mut self, key: CursorKey) {
        if self.all.get_mut(&key).and_then(|track| track.file.take()).is_some() {
            self.descriptors_free += 1;
        }
    }

    pub fn take_changes(&mut self) -> Vec<CursorChange> {
        let value = |key| self.all.get(&key).map(|track| cursor::encode(&track.cursor));
        let unsaved = std::mem::take(&mut self.unsaved);
        unsaved.into_iter().map(|key| CursorChange { key, value: value(key) }).collect()
    }
}

impl std::ops::Index<CursorKey> for Tracks {
    type Output = Track;

    fn index(&self, key: CursorKey) -> &Track {
        &self.all[&key]
    }
}
