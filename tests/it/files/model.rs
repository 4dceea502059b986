//! Random writes, rotations, deletions and crashes, against a model of what must arrive.
//! `LOGFERRY_SEEDS=FIRST..END` picks the seeds.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;

use fastrand::Rng;
use logferry::model::SECOND;

use super::rig::{Rig, gzip, lines, sorted};

/// A rotation that has begun. As with logrotate, a log has one at a time.
enum Stage {
    Idle,
    /// The writer has yet to reopen.
    Renamed,
    Copying(String),
    Copied(String),
    Compressing {
        plain: String,
        rest: Vec<u8>,
    },
}

struct Log {
    name: String,
    writer: File,
    /// The rest of a half-written line.
    rest: String,
    stage: Stage,
    /// Oldest first.
    generations: Vec<String>,
    dated: bool,
    rotations: u32,
    has_header: bool,
}

struct World {
    rig: Rig,
    random: Rng,
    written: Vec<String>,
    /// Lines that were destroyed while they might have been unread.
    may_be_lost: HashSet<String>,
    /// Steps that no crash can take back.
    stored: usize,
    story: Vec<String>,
}

impl World {
    fn write(&mut self, log: &mut Log) {
        let mut text = std::mem::take(&mut log.rest);
        if log.has_header && log.writer.metadata().unwrap().len() == 0 {
            text += "header\n";
            self.written.push("header".to_owned());
        }
        for _ in 0..[1, 1, 3, 40][self.random.usize(..4)] {
            let line =
                format!("line {:06}{}", self.written.len(), ".".repeat(self.random.usize(..60)));
            text += &format!("{line}\n");
            self.written.push(line);
        }
        if matches!(log.stage, Stage::Idle) && self.random.u8(..4) == 0 {
            log.rest = text.split_off(text.len() - self.random.usize(1..10));
        }
        log.writer.write_all(text.as_bytes()).unwrap();
    }

    fn lines_of(&self, name: &str) -> Vec<String> {
        let bytes = fs::read(self.rig.path(name)).unwrap();
        let text = match name.ends_with(".gz") {
            true => std::io::read_to_string(flate2::read::GzDecoder::new(&bytes[..])).unwrap(),
            false => String::from_utf8(bytes).unwrap(),
        };
        text.lines().map(str::to_owned).collect()
    }

    fn next_generation(&mut self, log: &mut Log) -> String {
        log.writer.write_all(std::mem::take(&mut log.rest).as_bytes()).unwrap();
        log.rotations += 1;
        let count = log.generations.len();
        for (age, old) in log.generations.iter_mut().enumerate().filter(|_| !log.dated) {
            let extension = if old.ends_with(".gz") { ".gz" } else { "" };
            let new = format!("{}.{}{extension}", log.name, count - age + 1);
            self.rig.rename(&std::mem::replace(old, new.clone()), &new);
        }
        let suffix =
            if log.dated { format!("-{}", 20_260_000 + log.rotations) } else { ".1".into() };
        log.generations.push(format!("{}{suffix}", log.name));
        format!("{}{suffix}", log.name)
    }

    fn begin_rotation(&mut self, log: &mut Log) -> Stage {
        let plain = log.generations.iter().find(|name| !name.ends_with(".gz")).cloned();
        match (self.random.u8(..7), plain) {
            (0 | 1, _) => {
                let generation = self.next_generation(log);
                self.rig.rename(&log.name, &generation);
                Stage::Renamed
            }
            (2 | 3, _) => {
                let copy = self.next_generation(log);
                let bytes = fs::read(self.rig.path(&log.name)).unwrap();
                self.rig.append(&copy, &bytes[..self.random.usize(..=bytes.len())]);
                Stage::Copying(copy)
            }
            (4 | 5, Some(plain)) => {
                let mut archive = gzip(fs::read(self.rig.path(&plain)).unwrap());
                let rest = archive.split_off(self.random.usize(..=archive.len()));
                self.rig.append(&format!("{plain}.gz"), archive);
                Stage::Compressing { plain, rest }
            }
            (6, _) if !log.generations.is_empty() => {
                let oldest = log.generations.remove(0);
                self.may_be_lost.extend(self.lines_of(&oldest));
                self.rig.remove(&oldest);
                Stage::Idle
            }
            _ => Stage::Idle,
        }
    }

    fn rotate(&mut self, log: &mut Log) {
        log.stage = match std::mem::replace(&mut log.stage, Stage::Idle) {
            Stage::Idle => self.begin_rotation(log),
            Stage::Renamed => {
                log.writer = self.rig.writer(&log.name);
                Stage::Idle
            }
            Stage::Copying(copy) => {
                let copied = fs::metadata(self.rig.path(&copy)).unwrap().len() as usize;
                self.rig.append(&copy, &fs::read(self.rig.path(&log.name)).unwrap()[copied..]);
                Stage::Copied(copy)
            }
            Stage::Copied(copy) => {
                let copied = self.lines_of(&copy).len();
                self.may_be_lost.extend(self.lines_of(&log.name).split_off(copied));
                self.rig.truncate(&log.name);
                Stage::Idle
            }
            Stage::Compressing { plain, rest } => {
                let archive = format!("{plain}.gz");
                self.rig.append(&archive, rest);
                let modified = fs::metadata(self.rig.path(&plain)).unwrap().modified().unwrap();
                self.rig.writer(&archive).set_modified(modified).unwrap();
                self.rig.remove(&plain);
                *log.generations.iter_mut().find(|name| **name == plain).unwrap() = archive;
                Stage::Idle
            }
        };
    }

    fn act(&mut self, log: &mut Log) {
        let action = self.random.u8(..20);
        match action {
            0..5 => self.write(log),
            5..11 => self.rotate(log),
            11..13 => self.rig.scan(),
            13..15 => drop(self.rig.step(self.random.usize(1..4))),
            15..17 => drop(self.rig.read()),
            17 => self.rig.ahead += 6 * SECOND,
            18 => self.stored = self.rig.steps.len(),
            _ => self.crash(),
        }
        let (lines, steps) = (self.written.len(), self.rig.steps.len());
        let (name, oldest) = (&log.name, log.generations.first());
        let stage = match &log.stage {
            Stage::Idle => "idle",
            Stage::Renamed => "renamed",
            Stage::Copying(_) => "copying",
            Stage::Copied(_) => "copied",
            Stage::Compressing { .. } => "compressing",
        };
        self.story
            .push(format!("{action}: {name} {stage}, {oldest:?}, {lines} lines, {steps} steps"));
    }

    fn crash(&mut self) {
        self.stored = self.random.usize(self.stored..=self.rig.steps.len());
        self.rig.steps.truncate(self.stored);
        self.rig.restart();
    }

    fn verdict(&self) -> Result<(), String> {
        let shipped = String::from_utf8(self.rig.shipped()).map_err(|error| error.to_string())?;
        let mut surplus = HashMap::<&str, i32>::new();
        shipped.lines().for_each(|line| *surplus.entry(line).or_default() += 1);
        self.written.iter().for_each(|line| *surplus.entry(line).or_default() -= 1);
        surplus
            .retain(|line, count| *count > 0 || (*count < 0 && !self.may_be_lost.contains(*line)));
        if self.may_be_lost.is_empty() && self.rig.lost_bytes() > 0 {
            return Err("a loss was reported where there was none".to_owned());
        }
        surplus
            .iter()
            .min()
            .map_or(Ok(()), |first| Err(format!("{} wrong, first {first:?}", surplus.len())))
    }
}

fn play(seed: u64) -> Result<(), String> {
    let mut random = Rng::with_seed(seed);
    let mut rig = Rig::new(&[["*.log", "*.log*", "*"][random.usize(..3)]]);
    rig.options.descriptors_max = [0, 4, 64][random.usize(..3)];
    rig.restart();
    let mut logs = ["a.log", "b.log"].map(|name| Log {
        name: name.to_owned(),
        writer: rig.writer(name),
        rest: String::new(),
        stage: Stage::Idle,
        generations: Vec::new(),
        dated: random.bool(),
        rotations: 0,
        has_header: random.u8(..4) == 0,
    });
    rig.read();
    let stored = rig.steps.len();
    let mut world = World {
        rig,
        random,
        written: Vec::new(),
        may_be_lost: HashSet::new(),
        stored,
        story: Vec::new(),
    };
    for _ in 0..world.random.usize(20..200) {
        let busier = usize::from(world.random.u8(..4) == 0);
        world.act(&mut logs[busier]);
    }
    for log in &mut logs {
        while !matches!(log.stage, Stage::Idle) {
            world.rotate(log);
        }
        world.write(log);
        log.writer.write_all(log.rest.as_bytes()).unwrap();
    }
    world.rig.settle();
    world.rig.read_after(70);
    world.verdict().map_err(|fault| format!("seed {seed}: {fault}\n{}", world.story.join("\n")))
}

#[test]
fn every_line_arrives_once_whatever_rotates_or_crashes() {
    let default = if std::env::var_os("LOGFERRY_FULL").is_some() { "0..5000" } else { "0..200" };
    let seeds = std::env::var("LOGFERRY_SEEDS").unwrap_or(default.to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let faults: Vec<_> =
        (first.parse().unwrap()..end.parse().unwrap()).flat_map(|seed| play(seed).err()).collect();
    let summary: Vec<_> = faults.iter().flat_map(|fault| fault.lines().next()).collect();
    assert!(
        faults.is_empty(),
        "{summary:#?}\n{}",
        faults.iter().min_by_key(|it| it.len()).unwrap()
    );
}

#[test]
fn rotations_in_the_middle_of_scans_and_reads_repeat_and_lose_nothing() {
    const ROTATIONS: u64 = 60;
    let mut rig = Rig::new(&["a.log"]);
    rig.read();
    let files = Rig::new(&[]);
    let log = rig.path("a.log").display().to_string();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for turn in 0..ROTATIONS {
                (0..10).for_each(|n| {
                    files.append(&log, lines(turn * 100 + n * 10..turn * 100 + n * 10 + 10))
                });
                (1..=turn).rev().for_each(|n| {
                    files.rename(&format!("{log}.{n}.gz"), &format!("{log}.{}.gz", n + 1))
                });
                if turn % 2 == 0 {
                    files.rename(&log, &format!("{log}.1"));
                } else {
                    files.copy(&log, &format!("{log}.1"));
                    files.truncate(&log);
                }
                files.compress(&format!("{log}.1"));
            }
        });
        while !writer.is_finished() {
            rig.read();
            if rig.steps.len().is_multiple_of(7) {
                rig.restart();
            }
        }
    });
    rig.settle();
    rig.read_after(70);
    let shipped = String::from_utf8(rig.shipped()).unwrap();
    assert_eq!(shipped.lines().count() as u64, ROTATIONS * 100);
    assert!(sorted(&shipped) == sorted(&lines(0..ROTATIONS * 100)));
}
