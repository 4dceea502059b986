//! Takes turns among the files that have unread bytes, one block at a time.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::content::{Content, is_absent};
use super::cursor::{Inode, Print};
use super::glob::Globs;
use super::gzip::Inflater;
use super::read::{Reader, Reading};
use super::survey::Problem;
use super::tracks::{self, Presence, Tracks};
use crate::model::{Block, CursorKey, Ending, Framer, Micros, Origin};

/// Archives that are read side by side. Each needs its own memory to keep its place.
const ARCHIVES_MAX: usize = 4;

/// The generations of one log, oldest first.
type Lane = VecDeque<CursorKey>;

/// What reading a file has taught us.
struct Known<D> {
    origin: Option<(Arc<Path>, Arc<Origin>)>,
    dialect: Option<Arc<D>>,
    last_turn: u64,
}

struct OpenArchive {
    key: CursorKey,
    inode: Inode,
    inflater: Box<Inflater>,
    /// In the middle of a round, so that it must not lose its place.
    busy: bool,
}

pub enum Progress<D> {
    Block(Block<D>),
    Hole(u64),
}

pub struct Round<F: Framer> {
    framer: Arc<F>,
    lanes: VecDeque<Lane>,
    /// Lanes that wait for an archive to be finished.
    parked: VecDeque<Lane>,
    archives: Vec<OpenArchive>,
    known: HashMap<CursorKey, Known<F::Dialect>>,
    turns: u64,
    pub catch_up: bool,
    /// A file was not what the scan had found.
    pub needs_scan: bool,
}

impl<F: Framer> Round<F> {
    pub fn new(framer: Arc<F>, catch_up: bool) -> Self {
        Self {
            framer,
            lanes: VecDeque::new(),
            parked: VecDeque::new(),
            archives: Vec::new(),
            known: HashMap::default(),
            turns: 0,
            catch_up,
            needs_scan: false,
        }
    }

    /// The logs that were served longest ago go first, so that starting anew starves none.
    pub fn start(&mut self, tracks: &Tracks, now: Micros) {
        let mut logs = HashMap::<&Path, Vec<CursorKey>>::default();
        for &key in &tracks.behind {
            let track = &tracks[key];
            let waiting = tracks.held.get(&key).is_some_and(|&due| now < due);
            if track.is_present() && !track.refused && !waiting {
                logs.entry(&track.cursor.log).or_default().push(key);
            }
        }
        let mut lanes: Vec<_> = logs.into_values().collect();
        for lane in &mut lanes {
            lane.sort_by_key(|&key| {
                let track = &tracks[key];
                (
                    track.rotated_at.is_none(),
                    track.cursor.stamp.modified,
                    track.cursor.stamp.inode.born,
                )
            });
        }
        let last_turn = |key| self.known.get(key).map_or(0, |known| known.last_turn);
        let mut lanes: Vec<_> =
            lanes.iter().map(|lane| (lane.iter().map(last_turn).max(), lane)).collect();
        lanes.sort_unstable();
        self.lanes = lanes.into_iter().map(|(_, lane)| lane.clone().into()).collect();
        self.parked.clear();
        self.archives.retain(|open| {
            tracks
                .get(open.key)
                .is_some_and(|it| it.is_present() && it.cursor.stamp.inode == open.inode)
        });
        for open in &mut self.archives {
            open.busy &= self.lanes.iter().any(|lane| lane[0] == open.key);
        }
    }

    pub fn forget_gone(&mut self, tracks: &Tracks) {
        self.known.retain(|&key, _| tracks.get(key).is_some_and(|track| track.is_present()));
    }

    pub fn next(
        &mut self,
        (tracks, globs): (&mut Tracks, &Globs),
        now: Micros,
        buffer: &mut Vec<u8>,
    ) -> Option<Progress<F::Dialect>> {
        loop {
            let room = self.archives.iter().filter(|open| open.busy).count() < ARCHIVES_MAX;
            let unparked = if room { self.parked.pop_front() } else { None };
            let mut lane = unparked.or_else(|| self.lanes.pop_front())?;
            let key = lane[0];
            let has_place = self.archives.iter().any(|open| open.key == key && open.busy);
            if tracks[key].cursor.gzip && !room && !has_place {
                self.parked.push_back(lane);
                continue;
            }
            let reading = self.read(tracks, key, now, buffer);
            let progress = match reading {
                Ok(reading) => self.apply((tracks, globs), key, reading, now, buffer),
                Err(error) if is_absent(&error) => {
                    self.needs_scan = true;
                    tracks.close(key);
                    None
                }
                Err(error) => {
                    tracks.update(key, |track| track.complain(Problem::unreadable(&error)));
                    None
                }
            };
            if progress.is_none() || !tracks.behind.contains(&key) {
                lane.pop_front();
                self.archives
                    .iter_mut()
                    .filter(|open| open.key == key)
                    .for_each(|open| open.busy = false);
            }
            if !lane.is_empty() {
                self.lanes.push_back(lane);
            }
            if progress.is_some() {
                return progress;
            }
        }
    }

    fn read(
        &mut self,
        tracks: &mut Tracks,
        key: CursorKey,
        now: Micros,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Reading> {
        tracks.held.remove(&key);
        tracks.keep_open(key);
        let track = &tracks[key];
        let cursor = &track.cursor;
        let mut content = Content::new(track.open()?, cursor.stamp, cursor.gzip);
        if let Some(at) = self.archives.iter().position(|open| open.key == key) {
            content.inflater = Some(self.archives.remove(at).inflater);
        }
        self.turns += 1;
        let known =
            self.known.entry(key).or_insert(Known { origin: None, dialect: None, last_turn: 0 });
        known.last_turn = self.turns;
        let ending = track.deadlines(now, self.catch_up).ending(now);
        let mut reader = Reader { framer: &*self.framer, cursor, content: &mut content, ending };
        let reading = reader.read(&mut known.dialect, buffer)?;
        if let Some(inflater) = content.inflater {
            if inflater.junk_follows()
                && matches!(reading, Reading::Drained | Reading::Block { last: true, .. })
            {
                let text = "its gzip data was read, but what follows that is not gzip";
                tracks::warn(&cursor.path, &Problem::harmless(text));
            }
            tracks.update(key, |track| track.archive_bytes_used = inflater.file_bytes_used());
            if self.archives.len() >= ARCHIVES_MAX
                && let Some(oldest) = self.archives.iter().position(|open| !open.busy)
            {
                self.archives.remove(oldest);
            }
            self.archives.push(OpenArchive {
                key,
                inode: content.stamp.inode,
                inflater,
                busy: true,
            });
        }
        Ok(reading)
    }

    /// Moves the cursor past what was read, or notes why nothing was.
    fn apply(
        &mut self,
        (tracks, globs): (&mut Tracks, &Globs),
        key: CursorKey,
        reading: Reading,
        now: Micros,
        buffer: &mut Vec<u8>,
    ) -> Option<Progress<F::Dialect>> {
        let offset = tracks[key].cursor.offset;
        let deadlines = tracks[key].deadlines(now, self.catch_up);
        match reading {
            Reading::Block { cut, before, last } => {
                let block = self.block((tracks, globs), key, now, buffer)?;
                tracks.update(key, |track| {
                    let cursor = &mut track.cursor;
                    cursor.offset += cut.length as u64;
                    (cursor.before, cursor.oversized, cursor.drained) =
                        (before, cut.continues, last);
                    track.problem = None;
                });
                if last && deadlines.ending(now) == Ending::Finished {
                    self.known.remove(&key);
                }
                return Some(Progress::Block(Block { oversized: cut.piece, ..block }));
            }
            Reading::Hole(end) => {
                tracks.update(key, |track| {
                    let cursor = &mut track.cursor;
                    (cursor.offset, cursor.before, cursor.oversized) =
                        (end, Print::default(), false);
                });
                return Some(Progress::Hole(end - offset));
            }
            Reading::Held => drop(tracks.held.insert(key, deadlines.next_after(now))),
            Reading::Drained => {
                tracks.update(key, |track| (track.cursor.drained, track.problem) = (true, None))
            }
            Reading::Refused(ref problem) | Reading::Binary(ref problem) => {
                tracks.update(key, |track| {
                    track.refused = true;
                    track.cursor.binary = matches!(reading, Reading::Binary(_));
                    track.complain(problem.clone());
                })
            }
            Reading::Overwritten => {
                self.needs_scan = true;
                tracks.update(key, |track| track.presence = Presence::Overwritten);
            }
        }
        None
    }

    fn block(
        &mut self,
        (tracks, globs): (&Tracks, &Globs),
        key: CursorKey,
        now: Micros,
        buffer: &mut Vec<u8>,
    ) -> Option<Block<F::Dialect>> {
        let (cursor, known) = (&tracks[key].cursor, self.known.get_mut(&key)?);
        known.origin.take_if(|(path, _)| *path != cursor.origin);
        let describe = || (cursor.origin.clone(), Arc::new(globs.origin(&cursor.origin)));
        Some(Block {
            cursor: key,
            origin: known.origin.get_or_insert_with(describe).1.clone(),
            dialect: known.dialect.clone()?,
            offset: cursor.offset,
            bytes: std::mem::take(buffer),
            oversized: false,
            modified: cursor.stamp.modified,
            read_at: now,
        })
    }
}
