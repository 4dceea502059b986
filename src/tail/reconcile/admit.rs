//! Gives new files a cursor, except copies of a file that has one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::Pass;
use crate::model::{CursorKey, HOUR, MINUTE, Micros};
use crate::tail::content::{Content, is_absent};
use crate::tail::cursor::{Cursor, HeadPrint, Inode, Opening, PRINT_BYTES, Print, Role, Stamp};
use crate::tail::framing::CATCH_UP_QUIET;
use crate::tail::identity::{self, LOOKALIKES_MAX, TELLING_BYTES};
use crate::tail::names;
use crate::tail::survey::{Found, Match};
use crate::tail::tracks::{Look, Presence, Track, Tracks};

/// A copy whose source was not truncated within this time is a backup, and is never shipped.
const COPY_LASTS: Micros = HOUR;
/// How far `start = "end"` looks back for the start of a half-written line.
const LAST_LINE_BYTES_MAX: u64 = 64 << 10;

/// What the first survey of a process needs in order to tell old files from new ones.
pub struct FirstStart {
    skip_existing: bool,
    /// For each pattern, whether an earlier start had it too.
    patterns_known: Vec<bool>,
    origins_known: HashSet<Arc<Path>>,
    /// With symlinks resolved, so that any spelling of a path finds them.
    logs_known: HashSet<Arc<Path>>,
}

impl FirstStart {
    pub fn new(skip_existing: bool, patterns_known: Vec<bool>, saved: &Tracks) -> Self {
        let cursors = || saved.iter().map(|(_, track)| &track.cursor);
        // To have asked for one generation is not to have followed its log.
        let followed = cursors().filter(|cursor| names::sources(&cursor.origin).next().is_none());
        Self {
            skip_existing,
            patterns_known,
            origins_known: cursors().map(|cursor| cursor.origin.clone()).collect(),
            logs_known: followed.map(|cursor| cursor.log.clone()).collect(),
        }
    }

    fn passes_over(&self, found: &Found, through: &Match) -> bool {
        let known = self.patterns_known[through.pattern]
            || self.origins_known.contains(&through.origin)
            || self.logs_known.contains(&names::log_of(&found.path));
        self.skip_existing || (!found.matched && !known)
    }
}

/// Files known to be a prefix of a track's file, so that they are not compared at every scan.
#[derive(Default)]
pub struct Copies(HashMap<Inode, Copy>);

#[derive(Clone, Copy)]
struct Copy {
    stamp: Stamp,
    source: Inode,
    owner: CursorKey,
}

impl Copies {
    pub fn still_waits(&self, stamp: &Stamp, owners: &HashMap<Inode, CursorKey>) -> bool {
        self.0.get(&stamp.inode).is_some_and(|copy| {
            copy.stamp.same_writes(stamp) && owners.get(&copy.source) == Some(&copy.owner)
        })
    }
}

enum Verdict {
    New(Box<Cursor>),
    /// A prefix of the file with this inode.
    Copy(Inode),
    /// It could still become a copy.
    Empty,
    Undecided,
}

/// Whether an archive is being written and does not yet show its first bytes, just read.
pub fn is_starting(content: &Content, now: Micros) -> bool {
    let shown = content.inflater.as_ref().map_or(0, |inflater| inflater.position());
    let partial = content.flaw().is_some() && shown < PRINT_BYTES as u64;
    partial && (now - content.stamp.changed).abs() < CATCH_UP_QUIET
}

impl Pass<'_> {
    pub(super) fn admit(&mut self, first_start: Option<&FirstStart>) {
        self.copies.0.retain(|inode, _| self.survey.by_inode.contains_key(inode));
        // A file is judged after those that it could be a copy of.
        let mut tiers = BTreeMap::<usize, Vec<usize>>::new();
        for (index, found) in self.unowned().filter(|(_, found)| found.through.is_some()) {
            tiers.entry(names::sources(&found.path).count()).or_default().push(index);
        }
        let kin = self.kin(tiers.values().flatten());
        for (tier, indexes) in tiers {
            let strays = self.strays();
            let mut cursors = Vec::new();
            for index in indexes {
                cursors.extend(self.consider(index, first_start, (&strays, &kin)));
            }
            if tier > 0 {
                self.confirm(&cursors.iter().map(|(cursor, _)| cursor.log.clone()).collect());
            }
            for (cursor, old) in cursors {
                if old || tier == 0 || !self.survey.racing.contains(&cursor.log) {
                    let key = self.tracks.insert(Track::new(*cursor, true, Presence::Linked));
                    self.settle(key, Presence::Linked);
                }
            }
        }
    }

    /// The file's cursor if it is to have one, and whether it predates the first start.
    fn consider(
        &mut self,
        index: usize,
        first_start: Option<&FirstStart>,
        (strays, kin): (&ByLog, &ByLog),
    ) -> Option<(Box<Cursor>, bool)> {
        let found = &self.survey.found[index];
        let (stamp, through) = (found.stamp, found.through.as_ref()?);
        let blank = || Box::new(Cursor::new(through.origin.clone(), found.path.clone(), stamp));
        if self.copies.still_waits(&stamp, &self.owners) {
            return self.is_backup(&stamp).then(|| (passed(blank(), Role::Skipped), false));
        }
        let verdict = self.judge(blank(), found.matched, (strays, kin));
        if first_start.is_some_and(|start| start.passes_over(found, through)) {
            let gzip = found.path.extension().is_some_and(|extension| extension == "gz");
            // A copy that is being made may yet have to stand in for its source.
            if gzip || !matches!(verdict, Ok(Verdict::Copy(_) | Verdict::Empty)) {
                let role = if found.matched { Role::Shipped } else { Role::Older };
                return Some((passed(blank(), role), true));
            }
        }
        match verdict {
            Ok(Verdict::New(cursor)) => return Some((cursor, false)),
            Ok(Verdict::Copy(source)) => {
                // Only a cursor that has seen bytes will notice that they were truncated.
                let owner = self.owners.get(&source).copied();
                if let Some(owner) = owner.filter(|&key| !self.tracks[key].cursor.head.is_empty()) {
                    self.copies.0.insert(stamp.inode, Copy { stamp, source, owner });
                    return self.is_backup(&stamp).then(|| (passed(blank(), Role::Skipped), false));
                }
            }
            Ok(Verdict::Empty) => {}
            Ok(Verdict::Undecided) => self.pass_over(index, None),
            Err(error) => self.pass_over(index, Some(error)),
        }
        None
    }

    /// Whether a known copy will never have to stand in for its source.
    fn is_backup(&self, stamp: &Stamp) -> bool {
        let source = &self.tracks[self.copies.0[&stamp.inode].owner];
        let spare = source.presence == Presence::Linked && source.unread_bytes() == 0;
        spare && self.now - stamp.changed > COPY_LASTS && stamp.size >= TELLING_BYTES
    }

    fn judge(
        &self,
        mut cursor: Box<Cursor>,
        matched: bool,
        (strays, kin): (&ByLog, &ByLog),
    ) -> io::Result<Verdict> {
        let mut content = Content::open(&cursor.path, cursor.stamp.inode)?;
        let opening = content.opening()?;
        if is_starting(&content, self.now) {
            return Ok(Verdict::Undecided);
        }
        let archive = self.archive_of(&cursor.path);
        let derived = cursor.path != cursor.log || archive.is_some();
        if opening.bytes.is_empty() && derived && content.flaw().is_none() {
            return Ok(Verdict::Empty);
        }
        if let Some(verdict) = self.compare_with_sources(&cursor, &mut content, &opening, strays)? {
            return Ok(verdict);
        }
        (cursor.stamp, cursor.gzip) = (content.stamp, content.is_gzip());
        cursor.head = HeadPrint::of(&opening);
        for &key in archive.iter().chain(kin.get(&cursor.log).into_iter().flatten()) {
            let (track, source) = (&self.tracks[key], &self.tracks[key].cursor);
            // What `files` asks for must not wait behind a file that nobody will read.
            let unread = source.role == Role::Older || !(track.wanted || source.drained);
            if !(matched && unread)
                && identity::may_be_copy(&cursor, source)
                && alike(track, &opening)
                && let Some(mut longer) = if_readable(track.open().and_then(Content::of))?
                && content.is_prefix_of(&mut longer)?
            {
                return Ok(Verdict::Copy(source.stamp.inode));
            }
        }
        Ok(Verdict::New(cursor))
    }

    /// The track of the archive that `path` may be unpacked from.
    fn archive_of(&self, path: &Path) -> Option<CursorKey> {
        let mut archive = path.as_os_str().to_owned();
        archive.push(".gz");
        self.owners.get(&Stamp::of(&fs::metadata(archive).ok()?).inode).copied()
    }

    /// Compares a file with those that a rotation would make it from.
    fn compare_with_sources(
        &self,
        cursor: &Cursor,
        content: &mut Content,
        opening: &Opening,
        strays: &ByLog,
    ) -> io::Result<Option<Verdict>> {
        let mut names: Vec<_> = names::sources(&cursor.path).collect();
        let followed = names.iter().rposition(|name| self.survey.matches.contains_key(&**name));
        names.truncate(followed.map_or(0, |last| last + 1));
        let named = names.iter().map(|name| {
            let source = Content::open(name, Stamp::of(&fs::metadata(name)?).inode)?;
            Ok((source, CATCH_UP_QUIET))
        });
        // Compressors also read from a temporary name, and delete their input.
        let gzip = content.is_gzip();
        let strays = strays.get(&cursor.log).filter(|_| gzip).into_iter().flatten();
        let strays = strays.map(|&key| &self.tracks[key]).filter(|track| alike(track, opening));
        let strays = strays.map(|track| Ok((Content::of(track.open()?)?, MINUTE)));
        for source in named.chain(strays) {
            let Some((mut source, patience)) = if_readable(source)? else { continue };
            let born = content.stamp.inode.born;
            if (born != 0 && born < source.stamp.inode.born)
                || !source.opening()?.bytes.starts_with(&opening.bytes)
            {
                continue;
            }
            // Soon the source will be gone, and inflating the archive to compare is needless.
            if gzip && (self.now - content.stamp.changed).abs() < patience {
                return Ok(Some(Verdict::Undecided));
            }
            if !source.is_gzip() && content.is_prefix_of(&mut source)? {
                return Ok(Some(Verdict::Copy(source.stamp.inode)));
            }
        }
        Ok(None)
    }

    /// The newest tracks of the logs that these files belong to.
    fn kin<'i>(&self, indexes: impl Iterator<Item = &'i usize>) -> ByLog {
        let logs = indexes.map(|&index| names::log_of(&self.survey.found[index].path));
        let mut kin: ByLog = logs.map(|log| (log, Vec::new())).collect();
        for (key, track) in self.tracks.iter().filter(|(_, track)| track.is_present()) {
            if let Some(keys) = kin.get_mut(&track.cursor.log) {
                keys.push(key);
            }
        }
        for keys in kin.values_mut() {
            keys.sort_by_key(|&key| Reverse(self.tracks[key].cursor.stamp.modified));
            keys.truncate(LOOKALIKES_MAX);
        }
        kin
    }

    /// The tracks of each log whose files are deleted, or under a name that no rule explains.
    fn strays(&self) -> ByLog {
        let mut strays = ByLog::default();
        for (key, track) in
            self.tracks.iter().filter(|(_, track)| track.wanted && track.is_present())
        {
            let found = self.survey.by_inode.get(&track.cursor.stamp.inode);
            if found.is_none_or(|&index| self.survey.found[index].through.is_none()) {
                strays.entry(track.cursor.log.clone()).or_default().push(key);
            }
        }
        strays
    }

    /// A file that is no prefix of its source is new only if no generation of its log was
    /// truncated or compressed while we compared. Marks those of `logs` where one was.
    fn confirm(&mut self, logs: &HashSet<Arc<Path>>) {
        let members = self.tracks.iter().filter(|(_, track)| {
            track.presence == Presence::Linked && logs.contains(&track.cursor.log)
        });
        for key in members.map(|(key, _)| key).collect::<Vec<_>>() {
            let cursor = &self.tracks[key].cursor;
            let steady = match fs::metadata(&cursor.path).map(|metadata| Stamp::of(&metadata)) {
                Ok(stamp) if stamp.inode != cursor.stamp.inode => false,
                Ok(stamp) => self.tracks.look(key, stamp, self.now) == Look::Holds,
                Err(error) => !is_absent(&error),
            };
            if !steady {
                self.survey.racing.insert(self.tracks[key].cursor.log.clone());
            }
        }
    }
}

type ByLog = HashMap<Arc<Path>, Vec<CursorKey>>;

fn if_readable<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if is_absent(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

fn alike(track: &Track, opening: &Opening) -> bool {
    let (ours, theirs) = (track.cursor.head.first_line(), HeadPrint::of(opening).first_line());
    ours == theirs || ours == 0 || theirs == 0
}

/// A cursor past what the file holds now. One that cannot be read is known by its inode alone.
fn passed(mut cursor: Box<Cursor>, role: Role) -> Box<Cursor> {
    cursor.role = role;
    if role == Role::Shipped {
        cursor.offset = cursor.stamp.size;
    }
    let _ = describe_passed(&mut cursor);
    cursor
}

fn describe_passed(cursor: &mut Cursor) -> io::Result<()> {
    let mut content = Content::open(&cursor.path, cursor.stamp.inode)?;
    cursor.head = HeadPrint::of(&content.opening()?);
    (cursor.stamp, cursor.gzip) = (content.stamp, content.is_gzip());
    if cursor.role == Role::Shipped && cursor.gzip {
        (cursor.role, cursor.offset) = (Role::Skipped, 0);
    } else if cursor.role == Role::Shipped {
        let start = content.stamp.size.saturating_sub(LAST_LINE_BYTES_MAX);
        let mut last = content.bytes(start, LAST_LINE_BYTES_MAX as usize)?;
        // In UTF-16 a byte 0x0A need not be a line end.
        if !last.contains(&0) {
            let unterminated = if start == 0 { 0 } else { last.len() };
            last.truncate(memchr::memrchr(b'\n', &last).map_or(unterminated, |at| at + 1));
        }
        (cursor.offset, cursor.before) = (start + last.len() as u64, Print::of(&last));
    }
    Ok(())
}
