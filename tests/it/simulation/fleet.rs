use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use logferry::fleet::{Roster, Verdict};
use logferry::model::{MINUTE, Micros, lock};
use logferry::spool::Duty;

use super::host::{Host, LATENESS, SPAN};
use super::store::{FaultyStore, Shared, World};

#[test]
fn a_span_is_complete_only_when_every_record_in_it_is_readable() {
    super::for_each_seed(100, simulate);
}

struct Fleet {
    world: Shared,
    hosts: Vec<Host>,
    /// The hosts from this one on have been drained.
    active: usize,
    /// The directories that the catalog has.
    partitions: BTreeSet<String>,
    roster: Roster,
}

fn simulate(seed: u64) {
    let mut random = fastrand::Rng::with_seed(!seed);
    let mut fleet = Fleet::new(seed, &mut random);
    let start = lock(&fleet.world).now;
    for _ in 0..400 {
        let now = lock(&fleet.world).now;
        let chosen = random.usize(..fleet.active);
        let host = &mut fleet.hosts[chosen];
        match random.u8(..100) {
            // The first host is idle.
            0..15 if chosen > 0 => host.write(now - random.i64(0..LATENESS), 0),
            0..32 => drop(host.read(random.usize(1..4))),
            32..52 => drop(host.commit()),
            52..67 => drop(host.report(false)),
            67..74 => fleet.register(chosen),
            74 if random.bool() => host.crash(),
            // Its clock is corrected. A running process notices, and forgets when it last read.
            74 => (host.skew, host.process().read_through) = (0, None),
            75 if fleet.active > 2 => fleet.drain_last(),
            75..88 => lock(&fleet.world).now += random.i64(0..2 * MINUTE),
            _ => drop(fleet.check(random.i64(start..=now) / SPAN * SPAN + SPAN * random.i64(0..2))),
        }
    }

    // Once the faults stop and time passes, the span does complete.
    let until = lock(&fleet.world).now;
    lock(&fleet.world).faults_percent = 0;
    lock(&fleet.world).now += 2 * LATENESS;
    for chosen in 0..fleet.active {
        fleet.finish(chosen);
        assert!(fleet.hosts[chosen].report(false));
    }
    assert!(fleet.check(until), "the span never completes");
}

impl Fleet {
    fn new(seed: u64, random: &mut fastrand::Rng) -> Self {
        let world = World::new(seed);
        let mut hosts: Vec<_> =
            (0..random.u8(2..6)).map(|number| Host::new(&format!("h{number}"), &world)).collect();
        for host in &mut hosts {
            host.duties = vec![Duty::Register];
            host.skew = *random.choice(&[0, 0, 3 * SPAN]).unwrap();
            while !host.report(false) {}
        }
        let store = FaultyStore {
            world: world.clone(),
            root: hosts[0].root.clone(),
            meanwhile: Arc::new(|| {}),
        };
        Self {
            world,
            active: hosts.len(),
            hosts,
            partitions: BTreeSet::new(),
            roster: Roster::new(Arc::new(store)),
        }
    }

    fn register(&mut self, chosen: usize) {
        let spool = &self.hosts[chosen].process().spool;
        let owed = spool.follow_ups(Duty::Register).unwrap();
        self.partitions.extend(owed.iter().map(|owed| owed.directory.clone()));
        spool.discharge(&owed).unwrap();
    }

    fn finish(&mut self, chosen: usize) {
        let host = &mut self.hosts[chosen];
        while !host.read(usize::MAX) || host.process().spool.usage().buckets > 0 {
            host.flush();
            host.commit();
            lock(&self.world).now += MINUTE / 20;
        }
        self.register(chosen);
    }

    fn drain_last(&mut self) {
        self.active -= 1;
        self.finish(self.active);
        while !self.hosts[self.active].report(true) {}
    }

    /// Whether `wait` would return; if so, nothing older than `until` may be missing.
    fn check(&mut self, until: Micros) -> bool {
        let verdict = catch_unwind(AssertUnwindSafe(|| self.roster.check(until, 1)));
        if !matches!(verdict, Ok(Ok(Verdict::Complete { .. }))) {
            return false;
        }
        let world = lock(&self.world);
        assert!(
            until <= world.now - LATENESS,
            "a span completed while records could still be written in it"
        );
        let readable: BTreeSet<&str> =
            world.parts().flat_map(|(_, lines)| lines.map(str::trim_end)).collect();
        for host in &self.hosts {
            for record in lock(&host.log).iter().filter(|record| record.time < until) {
                assert!(
                    readable.contains(record.id.as_str()),
                    "{} is missing from a complete span",
                    record.id
                );
                assert!(
                    self.partitions.contains(&record.directory()),
                    "{} has no partition",
                    record.id
                );
            }
        }
        true
    }
}
