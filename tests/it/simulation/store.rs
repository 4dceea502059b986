//! A store in memory whose every call can fail, lose its reply, apply late, or crash its caller.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use logferry::model::{Error, HOUR, Micros, Result, lock};
use logferry::store::{Entry, Published, Store, Upload};

/// What a simulated crash unwinds with.
pub struct Crash;

type Change = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    pub random: fastrand::Rng,
    pub now: Micros,
    pub faults_percent: u8,
    /// Publishing completes an upload, which overwrites and which no removal can fence.
    pub is_object_store: bool,
    /// Contents and modification time, by URL.
    pub files: BTreeMap<String, (Vec<u8>, Micros)>,
    late: Vec<Change>,
}

pub type Shared = Arc<Mutex<World>>;

impl World {
    pub fn new(seed: u64) -> Shared {
        let mut random = fastrand::Rng::with_seed(seed);
        let (faults_percent, is_object_store) = (random.u8(2..30), random.u8(..3) == 0);
        let (files, late) = (BTreeMap::new(), Vec::new());
        Arc::new(Mutex::new(Self {
            random,
            now: 1000 * HOUR,
            faults_percent,
            is_object_store,
            files,
            late,
        }))
    }

    pub fn apply_late(&mut self, percent: u8) {
        for change in std::mem::take(&mut self.late) {
            if self.random.u8(..100) < percent { change(self) } else { self.late.push(change) }
        }
    }

    /// The URL and lines of each part that a reader would see.
    pub fn parts(&self) -> impl Iterator<Item = (&String, std::str::Lines<'_>)> {
        let visible = self.files.iter().filter(|(url, _)| !url.contains("/_"));
        visible.map(|(url, (bytes, _))| (url, str::from_utf8(bytes).unwrap().lines()))
    }
}

#[derive(Clone)]
pub struct FaultyStore {
    pub world: Shared,
    pub root: String,
    /// Runs before each call, as the caller's other threads would.
    pub meanwhile: Arc<dyn Fn() + Send + Sync>,
}

impl FaultyStore {
    fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.root)
    }

    fn call<T>(
        &self,
        may_apply_late: bool,
        apply: impl FnOnce(&mut World) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        (self.meanwhile)();
        let mut world = lock(&self.world);
        world.apply_late(15);
        if world.random.u8(..100) >= world.faults_percent {
            return apply(&mut world);
        }
        match world.random.u8(..3) {
            0 => {}
            1 if may_apply_late => world.late.push(Box::new(|world| drop(apply(world)))),
            _ => drop(apply(&mut world)),
        }
        if world.random.u8(..3) == 0 {
            drop(world);
            std::panic::resume_unwind(Box::new(Crash));
        }
        Err(Error::retry("no reply"))
    }
}

impl Store for FaultyStore {
    fn upload(&self, staging: &str, target: &str) -> Result<Box<dyn Upload>> {
        let (staging, target) = (self.url(staging), self.url(target));
        let created = staging.clone();
        self.call(false, |world| {
            if !world.is_object_store {
                assert!(
                    world.files.insert(created, (Vec::new(), world.now)).is_none(),
                    "a staging name was used twice"
                );
            }
            Ok(())
        })?;
        Ok(Box::new(FaultyUpload {
            store: self.clone(),
            staging,
            target,
            sent: 0,
            arrived: Vec::new(),
        }))
    }

    fn published_length(&self, path: &str) -> Result<Option<u64>> {
        let url = self.url(path);
        self.call(false, move |world| Ok(world.files.get(&url).map(|file| file.0.len() as u64)))
    }

    fn read(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let url = self.url(path);
        let bytes =
            self.call(false, move |world| Ok(world.files.get(&url).map(|file| file.0.clone())))?;
        Ok(bytes.map(|bytes| Box::new(io::Cursor::new(bytes)) as _))
    }

    fn list(&self, directory: &str) -> Result<Vec<Entry>> {
        let prefix = self.url(directory) + "/";
        self.call(false, move |world| {
            let entries = world.files.iter().filter_map(|(url, (_, modified))| {
                let name = url.strip_prefix(&prefix)?.to_owned();
                Some(Entry { name, is_directory: false, modified: *modified })
            });
            Ok(entries.collect())
        })
    }

    fn replace(&self, _: &str, path: &str, bytes: &[u8]) -> Result<Micros> {
        let (url, bytes) = (self.url(path), bytes.to_vec());
        self.call(false, |world| {
            world.files.insert(url, (bytes, world.now));
            Ok(world.now)
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        let url = self.url(path);
        self.call(true, move |world| {
            world.files.remove(&url);
            Ok(())
        })
    }
}

struct FaultyUpload {
    store: FaultyStore,
    staging: String,
    target: String,
    sent: usize,
    arrived: Vec<u8>,
}

impl Write for FaultyUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offered = bytes.len();
        let (taken, is_dropped) = self.store.call(false, move |world| {
            let taken = if world.random.u8(..4) == 0 { offered.div_ceil(2) } else { offered };
            Ok((taken, world.random.u8(..200) < world.faults_percent))
        })?;
        self.sent += taken;
        if !is_dropped {
            self.arrived.extend_from_slice(&bytes[..taken]);
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for FaultyUpload {
    fn finish(&mut self) -> Result<()> {
        let (staging, bytes, sent) = (self.staging.clone(), self.arrived.clone(), self.sent);
        self.store.call(false, move |world| {
            let is_whole = bytes.len() == sent;
            world.files.entry(staging).and_modify(|file| file.0 = bytes);
            if is_whole { Ok(()) } else { Err(Error::retry("the file came out short")) }
        })
    }

    fn publish(self: Box<Self>) -> Result<Published> {
        let Self { store, staging, target, arrived, .. } = *self;
        store.call(true, move |world| {
            let file = match world.is_object_store {
                true => (arrived, world.now),
                false if world.files.contains_key(&target) => return Ok(Published::Already),
                false => world
                    .files
                    .remove(&staging)
                    .ok_or_else(|| Error::retry("the source is gone"))?,
            };
            world.files.insert(target, file);
            Ok(Published::Now)
        })
    }
}
