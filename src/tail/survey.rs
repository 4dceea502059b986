//! Lists what is on disk: the matches of `files`, and the generations beside them.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, FileType, Metadata};
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::content::is_absent;
use super::cursor::{Inode, Stamp};
use super::glob::{Globs, Part};
use super::names;
use super::own::Own;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub text: String,
    /// Records may be waiting behind it, as they cannot be in a socket.
    pub hides_records: bool,
}

impl Problem {
    pub fn hiding(text: impl ToString) -> Self {
        Self { text: text.to_string(), hides_records: true }
    }

    pub fn harmless(text: impl ToString) -> Self {
        Self { text: text.to_string(), hides_records: false }
    }

    pub fn unreadable(error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => {
                Self::hiding("permission denied; let this user read it, or add it to `exclude`")
            }
            _ => Self::hiding(format!("{error}; it will be tried again")),
        }
    }
}

/// A name that `files` matches, whether or not a file has it just now.
#[derive(Clone)]
pub struct Match {
    pub origin: Arc<Path>,
    pub pattern: usize,
}

pub struct Found {
    /// With symlinks resolved.
    pub path: Arc<Path>,
    pub stamp: Stamp,
    /// Its own match, or that of the log it is named after. `None` for any other neighbour.
    pub through: Option<Match>,
    /// `files` matches the file itself.
    pub matched: bool,
}

type Listing = Rc<[(OsString, FileType)]>;

pub struct Survey<'a> {
    globs: &'a Globs,
    own: Own,
    listings: HashMap<PathBuf, Listing>,
    /// What each name in a directory resolves to, if that is a directory.
    subdirectories: HashMap<PathBuf, Option<PathBuf>>,
    deep_visits: HashSet<(PathBuf, usize)>,
    searched: HashSet<PathBuf>,
    pub found: Vec<Found>,
    pub by_inode: HashMap<Inode, usize>,
    /// By resolved path.
    pub matches: HashMap<Arc<Path>, Match>,
    /// The logs of symlinks' targets: a link may have pointed at any of their generations.
    linked_logs: HashMap<Arc<Path>, Match>,
    pub problems: BTreeMap<PathBuf, Problem>,
    /// Where a change could matter.
    pub directories: HashSet<PathBuf>,
    /// Logs that were being rotated under the survey, which may have missed a generation.
    pub racing: HashSet<Arc<Path>>,
    pub patterns_matched: Vec<bool>,
}

/// A directory as the pattern spells it, and with symlinks resolved.
#[derive(Clone, Copy)]
struct Place<'p> {
    shown: &'p Path,
    real: &'p Path,
}

impl<'a> Survey<'a> {
    pub fn take(globs: &'a Globs, own: &Own) -> Self {
        let mut survey = Self {
            globs,
            own: own.resolved(),
            listings: HashMap::new(),
            subdirectories: HashMap::new(),
            deep_visits: HashSet::new(),
            searched: HashSet::new(),
            found: Vec::new(),
            by_inode: HashMap::new(),
            matches: HashMap::new(),
            linked_logs: HashMap::new(),
            problems: BTreeMap::new(),
            directories: HashSet::new(),
            racing: HashSet::new(),
            patterns_matched: vec![false; globs.patterns.len()],
        };
        let root = Path::new("/");
        for pattern in 0..globs.patterns.len() {
            survey.deep_visits.clear();
            survey.walk(pattern, 0, Place { shown: root, real: root });
        }
        survey.add_generations();
        survey
    }

    fn walk(&mut self, pattern: usize, depth: usize, place: Place) {
        let parts = &self.globs.patterns[pattern].parts;
        let Some(part) = parts.get(depth) else { return };
        let last = depth + 1 == parts.len();
        if let Part::Literal(name) = part {
            if last {
                self.add_match(pattern, place, name, false);
            }
            if last || !self.descend(pattern, depth + 1, place, name) {
                self.watch(place.real);
            }
            return;
        }
        let deep = matches!(part, Part::Deep);
        if deep {
            // Symlinks can lead in a circle.
            if !self.deep_visits.insert((place.real.to_owned(), depth)) {
                return;
            }
            self.walk(pattern, depth + 1, place);
        }
        if self.own.has_directory(place.real) {
            return;
        }
        self.watch(place.real);
        let walks_directories = depth > 0 && matches!(parts[depth - 1], Part::Deep);
        for (name, kind) in self.listing(place.real, true).iter() {
            if !last {
                if (kind.is_dir() || kind.is_symlink()) && part.matches(name) {
                    self.descend(pattern, if deep { depth } else { depth + 1 }, place, name);
                }
            } else if part.matches(name) {
                self.add_match(pattern, place, name, walks_directories);
            } else if let Some(log) =
                names::sources(name.as_ref()).find(|it| part.matches(it.as_ref()))
                && !self.matches.contains_key(&*place.real.join(&log))
            {
                // Between a rotation and the next write, only the generations may exist.
                self.add_match(pattern, place, log.as_ref(), true);
            }
        }
    }

    /// Whether `name` is a directory.
    fn descend(&mut self, pattern: usize, depth: usize, place: Place, name: &OsStr) -> bool {
        let (shown, path) = (place.shown.join(name), place.real.join(name));
        if self.globs.excludes(&shown) {
            return true;
        }
        let real = self.subdirectories.entry(path).or_insert_with_key(|path| {
            let resolved = resolve(path).inspect_err(|error| {
                if !is_absent(error) {
                    self.problems.insert(shown.clone(), Problem::unreadable(error));
                }
            });
            let (real, metadata) = resolved.ok()?;
            metadata.is_dir().then(|| real.unwrap_or_else(|| path.clone()))
        });
        let Some(real) = real.clone() else { return false };
        self.walk(pattern, depth, Place { shown: &shown, real: &real });
        true
    }

    fn add_match(&mut self, pattern: usize, place: Place, name: &OsStr, skip_directory: bool) {
        let origin: Arc<Path> = place.shown.join(name).into();
        if self.globs.excludes(&origin) {
            return;
        }
        let direct = place.shown.as_os_str() == place.real.as_os_str();
        let named = if direct { origin.clone() } else { place.real.join(name).into() };
        let (target, metadata) = match resolve(&named) {
            Ok((target, metadata)) => (target, Some(metadata)),
            Err(error) if is_absent(&error) => (dangling_target(&named), None),
            Err(error) => {
                self.patterns_matched[pattern] = true;
                self.problems.insert(origin.to_path_buf(), Problem::unreadable(&error));
                return;
            }
        };
        let linked = target.is_some();
        let path = target.map_or(named, Arc::from);
        if self.own.has_file(&path) {
            if *origin == *self.globs.patterns[pattern].absolute {
                let text = "it is part of logferry's own output or state; move it elsewhere";
                self.problems.insert(origin.to_path_buf(), Problem::harmless(text));
            }
            return;
        }
        let through = Match { origin, pattern };
        match metadata {
            Some(metadata) if metadata.is_dir() && skip_directory => return,
            Some(metadata) if !metadata.is_file() => {
                self.patterns_matched[pattern] = true;
                self.problems.insert(through.origin.to_path_buf(), not_a_file(&metadata));
                return;
            }
            Some(metadata) => {
                self.patterns_matched[pattern] = true;
                self.add(path.clone(), &metadata, Some(through.clone()), true);
            }
            None => {}
        }
        if linked {
            self.linked_logs.entry(names::log_of(&path)).or_insert_with(|| through.clone());
        }
        self.matches.entry(path).or_insert(through);
    }

    /// Adds the files that are named as generations of a match.
    fn add_generations(&mut self) {
        let homes: HashSet<&Path> = self.matches.keys().filter_map(|path| path.parent()).collect();
        for home in homes.into_iter().map(Path::to_owned).collect::<Vec<_>>() {
            self.watch(&home);
            for (name, kind) in self.listing(&home, false).iter() {
                if !kind.is_file() || names::source_name(name).is_none() {
                    continue;
                }
                let path: Arc<Path> = home.join(name).into();
                let log = names::sources(&path).find_map(|log| self.matches.get(&*log));
                let log = log.or_else(|| self.linked_logs.get(&names::log_of(&path))).cloned();
                let Some(log) = log.filter(|_| !self.matches.contains_key(&path)) else { continue };
                let excluded = self.globs.excludes(&log.origin.with_file_name(name));
                match fs::symlink_metadata(&path) {
                    Ok(metadata) => self.add(path, &metadata, (!excluded).then_some(log), false),
                    Err(_) => drop(self.racing.insert(names::log_of(&path))),
                }
            }
        }
    }

    /// Adds every other file of `directory`: a lost file may be there under any name.
    pub fn add_neighbours(&mut self, directory: &Path) {
        if self.own.has_directory(directory) || !self.searched.insert(directory.to_owned()) {
            return;
        }
        for (name, _) in self.listing(directory, false).iter().filter(|(_, kind)| kind.is_file()) {
            let path = directory.join(name);
            if !self.matches.contains_key(&*path)
                && let Ok(metadata) = fs::symlink_metadata(&path)
            {
                self.add(path.into(), &metadata, None, false);
            }
        }
    }

    /// Links to one inode are one file, under the first name found.
    fn add(&mut self, path: Arc<Path>, metadata: &Metadata, through: Option<Match>, matched: bool) {
        let stamp = Stamp::of(metadata);
        if metadata.is_file()
            && !self.own.has_file(&path)
            && !self.by_inode.contains_key(&stamp.inode)
        {
            self.by_inode.insert(stamp.inode, self.found.len());
            self.found.push(Found { path, stamp, through, matched });
        }
    }

    /// Unless `needed`, a directory that can be entered but not listed is no problem.
    fn listing(&mut self, directory: &Path, needed: bool) -> Listing {
        if let Some(listing) = self.listings.get(directory) {
            return listing.clone();
        }
        let listing: Listing = list(directory).map(Rc::from).unwrap_or_else(|error| {
            let denied = error.kind() == io::ErrorKind::PermissionDenied;
            if !is_absent(&error) && (needed || !denied) {
                self.problems.insert(directory.to_owned(), Problem::unreadable(&error));
            }
            Rc::default()
        });
        self.listings.insert(directory.to_owned(), listing.clone());
        listing
    }

    pub fn watch(&mut self, directory: &Path) {
        if !self.directories.contains(directory) {
            self.directories.insert(directory.to_owned());
        }
    }
}

fn list(directory: &Path) -> io::Result<Vec<(OsString, FileType)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        entries.extend(entry.file_type().map(|kind| (entry.file_name(), kind)));
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// What `path` names and, if its last component leads elsewhere, where that is.
fn resolve(path: &Path) -> io::Result<(Option<PathBuf>, Metadata)> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_symlink() && path.file_name().is_some() {
        return Ok((None, metadata));
    }
    let metadata = fs::metadata(path)?;
    // A pipe under /dev/fd has no path.
    let real =
        if metadata.is_file() || metadata.is_dir() { Some(fs::canonicalize(path)?) } else { None };
    Ok((real, metadata))
}

fn dangling_target(link: &Path) -> Option<PathBuf> {
    let target = link.parent()?.join(fs::read_link(link).ok()?);
    Some(fs::canonicalize(target.parent()?).ok()?.join(target.file_name()?))
}

fn not_a_file(metadata: &Metadata) -> Problem {
    Problem::harmless(match metadata.file_type() {
        kind if kind.is_dir() => "it is a directory; add `/*` or `/**` to read the files in it",
        kind if kind.is_fifo() => {
            "it is a FIFO; pipe it to `logferry ship -`, or add it to `exclude`"
        }
        kind if kind.is_socket() => "it is a socket; add it to `exclude`",
        _ => "it is a device; add it to `exclude`",
    })
}
