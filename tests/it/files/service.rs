//! Events, fairness, budgets and progress: what a long-running tailer needs.

use std::time::{Duration, Instant};

use logferry::model::SECOND;
use logferry::tail::Change;

use super::rig::{Rig, lines, sorted};

#[test]
fn many_files_are_all_served_within_the_descriptor_budget() {
    let count = if std::env::var_os("LOGFERRY_FULL").is_some() { 20_000 } else { 2000 };
    let mut rig = Rig::new(&["*.log"]);
    (0..count).for_each(|n| rig.append(&format!("f{n}.log"), lines(n..n + 1)));
    assert!(sorted(&rig.read()) == sorted(&lines(0..count)));
    (0..5).for_each(|n| rig.append(&format!("f{}.log", 999 - n), "active\n"));
    rig.scan();
    assert!(rig.open_descriptors() <= rig.options.descriptors_max);
    // The files with unread bytes have taken descriptors from idle ones.
    (0..5).for_each(|n| rig.remove(&format!("f{}.log", 999 - n)));
    assert_eq!(rig.read(), "active\n".repeat(5));
}

#[test]
fn a_fast_writer_starves_no_other_file_and_its_round_ends() {
    let mut rig = Rig::new(&["*.log"]);
    let block = lines(0..21_000);
    rig.append("a.log", block.repeat(4));
    (0..3).for_each(|n| rig.append(&format!("slow{n}.log"), "slow\n"));
    let mut text = String::new();
    for _ in 0..4 {
        rig.scan();
        text += &rig.step(1);
    }
    assert_eq!(text.matches("slow").count(), 3);
    for steps in 0.. {
        assert!(steps < 6);
        rig.append("a.log", &block);
        if rig.step(1).is_empty() {
            break;
        }
    }
}

#[test]
fn events_announce_new_directories_new_files_and_writes() {
    let mut rig = Rig::new(&["later/*/a.log"]);
    let (wake, woken) = smol::channel::bounded(64);
    rig.tailer.watch(wake);
    rig.read();
    let deadline = Instant::now() + Duration::from_secs(60);
    let wait_for = |change| {
        while woken.try_recv() != Ok(change) {
            assert!(Instant::now() < deadline, "no {change:?} event");
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    rig.append("later/web/a.log", "one\n");
    wait_for(Change::Renamed);
    assert_eq!(rig.read(), "one\n");
    // With the clock stopped, no full scan falls due.
    let now = rig.now();
    rig.tailer.scan_all(now);
    rig.append("later/web/a.log", "two\n");
    wait_for(Change::Written);
    rig.tailer.scan(now);
    assert_eq!(rig.step(usize::MAX), "two\n");
}

#[test]
fn without_events_the_periodic_scan_finds_everything() {
    let mut rig = Rig::new(&["*.log"]);
    assert_eq!(rig.read(), "");
    rig.append("a.log", "one\n");
    let due = rig.tailer.next_scan_at();
    assert!(due <= rig.now() + 60 * SECOND);
    rig.tailer.scan(due);
    assert_eq!(rig.step(usize::MAX), "one\n");
    rig.append("a.log", "clock set back\n");
    rig.tailer.scan(due - 3600 * SECOND);
    assert_eq!(rig.step(usize::MAX), "clock set back\n");
}

#[test]
fn the_watermark_waits_for_held_bytes_yet_advances_under_a_steady_writer() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "one\ntw");
    let start = rig.now();
    for (second, expected) in [(0, None), (1, Some(start)), (2, Some(start + SECOND))] {
        rig.tailer.scan_all(start + second * SECOND);
        rig.step(usize::MAX);
        assert_eq!(rig.tailer.read_through(), expected);
        rig.append("a.log", "o\ntw");
    }
}

#[test]
fn catching_up_does_not_wait_for_ever_on_a_busy_file() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "one\ntw");
    rig.read();
    rig.tailer.set_catch_up();
    for (seconds, holds) in [(0, true), (11, false)] {
        rig.append("a.log", "o\ntw");
        assert_eq!(rig.read_after(seconds), "two\n");
        assert_eq!(rig.tailer.holds_records(), holds);
    }
}
