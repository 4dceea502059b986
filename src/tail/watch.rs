//! Filesystem events, which only make scans prompt: nothing depends on getting them.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use notify::event::ModifyKind;
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use smol::channel::Sender;

use super::Change;
use super::cursor::{Inode, Stamp};
use crate::model::lock;

/// The user's table of watches is shared with other programs.
const WATCHES_MAX: usize = 4096;
/// Past this many written files, a full scan is as cheap as looking at each.
const WRITTEN_MAX: usize = 4096;
/// While the event thread rests, the kernel merges a busy writer's events into one.
const REST: Duration = Duration::from_millis(40);
const WORK_BETWEEN_RESTS: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Events {
    pub written: HashSet<PathBuf>,
    /// Names changed, or events were dropped.
    pub needs_scan: bool,
}

#[derive(Default)]
struct Shared {
    events: Mutex<Events>,
    /// The same thread adds the watches, and must not rest meanwhile.
    hurry: AtomicBool,
}

pub struct Watch {
    watcher: RecommendedWatcher,
    shared: Arc<Shared>,
    watched: HashMap<PathBuf, Inode>,
    warned: bool,
}

impl Watch {
    pub fn new(wake: Sender<Change>) -> notify::Result<Self> {
        let shared = Arc::new(Shared::default());
        let (ours, mut rested_at) = (shared.clone(), Instant::now());
        let handler = move |event: notify::Result<Event>| {
            let change = lock(&ours.events).note(event.ok());
            let _ = wake.try_send(change);
            let hurry = change == Change::Renamed || ours.hurry.load(Ordering::Relaxed);
            if !hurry && rested_at.elapsed() > WORK_BETWEEN_RESTS {
                std::thread::sleep(REST);
                rested_at = Instant::now();
            }
        };
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher = RecommendedWatcher::new(handler, config)?;
        Ok(Self { watcher, shared, watched: HashMap::new(), warned: false })
    }

    pub fn take(&self) -> Events {
        std::mem::take(&mut lock(&self.shared.events))
    }

    /// Watches just these, and tells whether any is new: what happened there so far was missed.
    pub fn cover(&mut self, directories: &HashSet<PathBuf>) -> bool {
        let inode = |path: &PathBuf| fs::metadata(path).ok().map(|it| Stamp::of(&it).inode);
        self.shared.hurry.store(true, Ordering::Relaxed);
        self.watched.retain(|path, watched| {
            let same = directories.contains(path) && inode(path) == Some(*watched);
            if !same {
                let _ = self.watcher.unwatch(path);
            }
            same
        });
        let before = self.watched.len();
        for path in directories {
            if self.watched.len() >= WATCHES_MAX || self.watched.contains_key(path) {
                continue;
            }
            let Some(inode) = inode(path) else { continue };
            match self.watcher.watch(path, RecursiveMode::NonRecursive) {
                Ok(()) => drop(self.watched.insert(path.clone(), inode)),
                Err(error) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                    if !std::mem::replace(&mut self.warned, true) {
                        log::warn!(
                            "out of inotify watches, so some changes are seen late; raise fs.inotify.max_user_watches"
                        );
                    }
                    break;
                }
                Err(_) => {}
            }
        }
        self.shared.hurry.store(false, Ordering::Relaxed);
        self.watched.len() > before
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.shared.hurry.store(true, Ordering::Relaxed);
    }
}

impl Events {
    fn note(&mut self, event: Option<Event>) -> Change {
        match event {
            Some(Event { kind: EventKind::Modify(ModifyKind::Data(_)), paths, .. }) => {
                if self.written.len() < WRITTEN_MAX {
                    self.written.extend(paths);
                } else {
                    self.needs_scan = true;
                }
                Change::Written
            }
            _ => {
                self.needs_scan = true;
                Change::Renamed
            }
        }
    }
}
