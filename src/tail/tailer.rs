//! The public face of the module: it runs scans and rounds, and reports on them.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use smol::channel::Sender;
use xxhash_rust::xxh3::xxh3_64;

use super::coverage::Coverage;
use super::cursor::{self, Cursor, Inode, PATTERNS_KEY, Role, Stamp};
use super::glob::Globs;
use super::own::Own;
use super::reconcile::{Copies, FirstStart, Outcome, Pass};
use super::round::{Progress, Round};
use super::schedule::Schedule;
use super::survey::{Problem, Survey};
use super::tracks::{self, Look, Presence, Track, Tracks};
use super::watch::Watch;
use super::{Change, FileStatus, Step, TailOptions};
use crate::model::{CursorChange, CursorKey, Framer, Micros, Result, SECOND};

/// Surveys in one scan, while each leaves something that the next could settle.
const PASSES_MAX: usize = 4;
/// Patterns of earlier starts that are remembered, beside today's.
const OLD_PATTERNS_MAX: usize = 1000;
/// How long catching up waits for files that keep being written.
const CATCH_UP_PATIENCE: Micros = 10 * SECOND;

/// What the last full scan found, beside the tracks.
#[derive(Default)]
struct Findings {
    owners: HashMap<Inode, CursorKey>,
    /// Wanted, but so far empty or a copy.
    waiting: HashMap<Inode, Arc<Path>>,
    problems: BTreeMap<PathBuf, Problem>,
    patterns_matched: Vec<bool>,
}

pub struct Tailer<F: Framer> {
    globs: Globs,
    own: Own,
    first_start: Option<FirstStart>,
    unsaved_patterns: Option<CursorChange>,
    tracks: Tracks,
    copies: Copies,
    findings: Findings,
    round: Round<F>,
    schedule: Schedule,
    coverage: Coverage,
    watch: Option<Watch>,
    /// When a round first ended with bytes held, while catching up.
    holding_since: Option<Micros>,
    out_of_patience: bool,
}

impl<F: Framer> Tailer<F> {
    /// `saved` is every cursor that earlier steps stored. Nothing is read before the first scan.
    pub fn new(
        options: TailOptions,
        framer: Arc<F>,
        saved: Vec<(CursorKey, Vec<u8>)>,
    ) -> Result<Self> {
        let globs = Globs::new(&options)?;
        let skip_existing = options.skip_existing && saved.is_empty();
        let mut tracks = Tracks::new(options.descriptors_max);
        let mut old_patterns = Vec::<u64>::new();
        for (key, bytes) in saved {
            if key == PATTERNS_KEY {
                old_patterns = cursor::decode(key, &bytes)?;
                continue;
            }
            let cursor = cursor::decode::<Cursor>(key, &bytes)?.compacted();
            let wanted = globs.includes(&cursor.origin);
            tracks.restore(key, Track::new(cursor, wanted, Presence::Missing(0)));
        }
        let (patterns_known, unsaved_patterns) = remember_patterns(&globs, &old_patterns);
        Ok(Self {
            globs,
            own: Own::new(&options),
            first_start: Some(FirstStart::new(skip_existing, patterns_known, &tracks)),
            unsaved_patterns,
            tracks,
            copies: Copies::default(),
            findings: Findings::default(),
            round: Round::new(framer, options.catch_up),
            schedule: Schedule::default(),
            coverage: Coverage::default(),
            watch: None,
            holding_since: None,
            out_of_patience: false,
        })
    }

    /// From the next scan on, tells `wake` of changes. A full channel loses nothing.
    pub fn watch(&mut self, wake: Sender<Change>) {
        self.schedule.requested = true;
        self.watch = Watch::new(wake)
            .inspect_err(|error| {
                log::warn!("cannot watch files, so only scans will see changes: {error}")
            })
            .ok();
    }

    /// Starts a round, with a full scan if one is due and else with the files that events named.
    pub fn scan(&mut self, now: Micros) {
        let events = self.watch.as_ref().map(Watch::take).unwrap_or_default();
        self.schedule.requested |= events.needs_scan;
        if !self.schedule.is_due(now) {
            let held =
                self.tracks.held.keys().map(|&key| self.tracks[key].cursor.path.to_path_buf());
            for path in held.chain(events.written).collect::<HashSet<_>>() {
                self.look_at(&path, now);
            }
        }
        if self.schedule.is_due(now) {
            self.scan_all(now);
        } else {
            self.round.start(&self.tracks, now);
        }
    }

    fn look_at(&mut self, path: &Path, now: Micros) {
        let Ok(stamp) = fs::metadata(path).map(|metadata| Stamp::of(&metadata)) else { return };
        match self.findings.owners.get(&stamp.inode) {
            Some(&key) if self.tracks[key].is_present() => {
                self.schedule.requested |= self.tracks.look(key, stamp, now) != Look::Holds;
                if self.tracks.behind.contains(&key) {
                    self.tracks.keep_open(key);
                }
            }
            _ => self.schedule.requested |= self.findings.waiting.contains_key(&stamp.inode),
        }
    }

    /// Starts a round with a full scan.
    pub fn scan_all(&mut self, now: Micros) {
        self.watch.as_ref().map(Watch::take);
        self.coverage.check(&self.tracks);
        self.findings.owners = HashMap::default();
        for passes in 1.. {
            let (started, first_start) = (Instant::now(), self.first_start.take());
            let survey = Survey::take(&self.globs, &self.own);
            let cost = started.elapsed();
            let pass =
                Pass::new((&mut self.tracks, &mut self.copies), survey, now, self.round.catch_up);
            let outcome = pass.run(first_start.as_ref());
            if outcome.repeat && passes < PASSES_MAX {
                continue;
            }
            // Opening new files is done once, so only the survey's time is taken as the cost.
            self.schedule.scanned(now, cost * 3 / 2, outcome.unsettled);
            if let Some(watch) = &mut self.watch {
                self.schedule.requested = watch.cover(&outcome.survey.directories);
            }
            self.findings = Findings::after(&self.findings, outcome);
            break;
        }
        let of_tracks = self.tracks.iter().filter(|(key, _)| !self.tracks.behind.contains(key));
        let of_tracks = of_tracks.filter_map(|(_, track)| track.problem.as_ref());
        let hidden = self.findings.problems.values().chain(of_tracks).any(|it| it.hides_records);
        if !hidden && !self.schedule.unsettled {
            self.coverage.aim(&self.tracks, now);
        }
        self.round.forget_gone(&self.tracks);
        self.round.start(&self.tracks, now);
    }

    /// The round's next step, or `None` at its end. A block takes `buffer`.
    pub fn next(&mut self, now: Micros, buffer: &mut Vec<u8>) -> Option<Step<F::Dialect>> {
        if self.first_start.is_some() {
            return None;
        }
        let progress = self.round.next((&mut self.tracks, &self.globs), now, buffer);
        self.schedule.requested |= std::mem::take(&mut self.round.needs_scan);
        let mut cursors = self.tracks.take_changes();
        cursors.extend(self.unsaved_patterns.take());
        let (block, hole_bytes) = match progress {
            Some(Progress::Block(block)) => (Some(block), 0),
            Some(Progress::Hole(bytes)) => (None, bytes),
            None if cursors.is_empty() => {
                self.end_round(now);
                return None;
            }
            None => (None, 0),
        };
        Some(Step {
            block,
            cursors,
            lost_bytes: std::mem::take(&mut self.tracks.lost_bytes),
            hole_bytes,
        })
    }

    fn end_round(&mut self, now: Micros) {
        self.coverage.check(&self.tracks);
        let holding = self.round.catch_up && !self.tracks.held.is_empty();
        self.holding_since = holding.then(|| self.holding_since.unwrap_or(now));
        self.out_of_patience =
            self.holding_since.is_some_and(|since| now - since > CATCH_UP_PATIENCE);
    }

    /// The periodic scan, or when a held record falls due. Ask again after each round.
    pub fn next_scan_at(&self) -> Micros {
        self.tracks.held.values().copied().fold(self.schedule.due_at(), Micros::min)
    }

    pub fn set_catch_up(&mut self) {
        self.round.catch_up = true;
        self.tracks.held.values_mut().for_each(|due| *due = 0);
    }

    /// Whether bytes wait only for their file to go quiet, or for a rotation to finish.
    /// Catching up stops waiting for a file that is still being written after ten seconds.
    pub fn holds_records(&self) -> bool {
        let overtaken =
            |&key: &CursorKey| !self.tracks[key].refused && self.tracks[key].problem.is_none();
        let rotating = self.schedule.unsettled
            || (self.schedule.requested && self.tracks.behind.iter().any(overtaken));
        !self.out_of_patience && (rotating || !self.tracks.held.is_empty())
    }

    /// The start of the last full scan that could see every file, and whose bytes are all read.
    pub fn read_through(&self) -> Option<Micros> {
        self.coverage.read_through
    }

    /// Every file that is followed, and every path that has a problem.
    pub fn files(&self) -> Vec<FileStatus> {
        let mut files = BTreeMap::<&Path, (u64, Option<&Problem>)>::new();
        files.extend(self.findings.waiting.values().map(|path| (&**path, (0, None))));
        files.extend(self.findings.problems.iter().map(|(path, it)| (&**path, (0, Some(it)))));
        for (_, track) in self.tracks.iter() {
            if track.wanted && track.cursor.role == Role::Shipped && track.is_present() {
                let (unread, problem) = files.entry(&track.cursor.path).or_default();
                *unread += track.unread_bytes();
                *problem = problem.or(track.problem.as_ref());
            }
        }
        let status =
            |(path, (unread_bytes, problem)): (&Path, (u64, Option<&Problem>))| FileStatus {
                path: path.to_string_lossy().into_owned(),
                unread_bytes,
                problem: problem.map(|problem| problem.text.clone()),
            };
        files.into_iter().map(status).collect()
    }

    pub fn unread_bytes(&self) -> u64 {
        self.tracks.unread_bytes()
    }

    /// The entries of `files` that matched nothing at the last full scan.
    pub fn unmatched(&self) -> Vec<String> {
        let patterns = self.globs.patterns.iter().zip(&self.findings.patterns_matched);
        patterns
            .filter(|(_, matched)| !**matched)
            .map(|(pattern, _)| pattern.text.clone())
            .collect()
    }
}

impl Findings {
    /// Warns of each problem that `earlier` did not have.
    fn after(earlier: &Self, Outcome { survey, owners, .. }: Outcome) -> Self {
        for (path, problem) in &survey.problems {
            if earlier.problems.get(path) != Some(problem) {
                tracks::warn(path, problem);
            }
        }
        let waiting = survey
            .found
            .into_iter()
            .filter(|found| found.through.is_some() && !owners.contains_key(&found.stamp.inode));
        Self {
            waiting: waiting.map(|found| (found.stamp.inode, found.path)).collect(),
            owners,
            problems: survey.problems,
            patterns_matched: survey.patterns_matched,
        }
    }
}

/// Which of today's patterns an earlier start had, and the list to store if that is not all.
fn remember_patterns(globs: &Globs, old: &[u64]) -> (Vec<bool>, Option<CursorChange>) {
    let hashes =
        globs.patterns.iter().map(|pattern| xxh3_64(pattern.absolute.as_os_str().as_bytes()));
    let mut hashes: Vec<u64> = hashes.collect();
    let (today, earlier): (HashSet<_>, HashSet<_>) =
        (hashes.iter().copied().collect(), old.iter().collect());
    let known: Vec<bool> = hashes.iter().map(|hash| earlier.contains(hash)).collect();
    hashes.extend(old.iter().filter(|hash| !today.contains(hash)).take(OLD_PATTERNS_MAX));
    let change = || CursorChange { key: PATTERNS_KEY, value: Some(cursor::encode(&hashes)) };
    let change = known.contains(&false).then(change);
    (known, change)
}
