use std::collections::BTreeMap;

use logferry::commit::Outcome;
use logferry::model::{MINUTE, SECOND, lock};

use super::host::{Host, SPAN};
use super::store::{Shared, World};

#[test]
fn every_record_is_committed_once_whatever_fails() {
    super::for_each_seed(300, simulate);
}

fn simulate(seed: u64) {
    let world = World::new(seed);
    let mut random = fastrand::Rng::with_seed(!seed);
    let mut host = Host::new("a", &world);
    let has_large_records = seed.is_multiple_of(10);
    for _ in 0..150 {
        let now = lock(&world).now;
        match random.u8(..100) {
            0..25 => {
                let padding = if has_large_records && random.u8(..8) == 0 { 300_000 } else { 0 };
                host.write(now - random.i64(0..3 * SPAN), padding);
            }
            25..40 => drop(host.read(random.usize(1..6))),
            40..78 => drop(host.commit()),
            78..83 => host.flush(),
            83..85 => host.crash(),
            85..87 => {
                host.crash();
                host.root = format!("file:///root-{}", random.u8(..3));
            }
            87 => lock(&world).now -= random.i64(0..SPAN),
            _ => lock(&world).now += random.i64(0..3 * MINUTE),
        }
    }

    // With the faults over, the spool must drain unaided: no flush, only time.
    lock(&world).faults_percent = 0;
    host.write(lock(&world).now + 9 * SPAN, 0);
    host.read(usize::MAX);
    for step in 0.. {
        assert!(step < 1000, "the spool does not drain");
        match host.commit().unwrap() {
            Outcome::Idle(None) => break,
            Outcome::Idle(Some(due_at)) => lock(&world).now = due_at,
            _ => lock(&world).now += SECOND,
        }
    }
    lock(&world).apply_late(100);
    check_delivery(&mut host, &world);
}

fn check_delivery(host: &mut Host, world: &Shared) {
    let spool = host.process().spool.clone();
    let world = lock(world);
    let mut found: BTreeMap<&str, Vec<(&str, usize)>> = BTreeMap::new();
    for (url, lines) in world.parts() {
        assert!(world.files[url].0.ends_with(b"\n"), "{url} is not whole");
        for (id, padding) in lines.map(|line| line.split_once(' ').unwrap()) {
            found.entry(id).or_default().push((url.rsplit('/').nth(1).unwrap(), padding.len()));
        }
    }
    let log = lock(&host.log);
    for record in log.iter() {
        let places = found.remove(record.id.as_str()).unwrap_or_default();
        assert_eq!(places, [(record.directory().as_str(), record.padding)], "record {}", record.id);
    }
    assert_eq!(found, BTreeMap::new(), "records that were never written");

    let usage = spool.usage();
    assert_eq!(
        (usage.bytes, usage.totals.read, usage.totals.committed),
        (0, log.len() as u64, log.len() as u64)
    );
    let ledger = spool.ledger(None).unwrap();
    assert_eq!(ledger.len(), world.parts().count());
    for part in ledger {
        let bytes = &world.files[&format!("{}/{}", part.root, part.path)].0;
        assert_eq!(
            (part.length, part.checksum),
            (bytes.len() as u64, Some(crc32fast::hash(bytes)))
        );
    }
    // A root that is no longer the destination is not visited just to sweep it.
    let staging = format!("{}/_logferry/staging/", host.root);
    let strays: Vec<_> = world.files.keys().filter(|url| url.starts_with(&staging)).collect();
    assert_eq!(strays, [""; 0], "staging files were left");
}
