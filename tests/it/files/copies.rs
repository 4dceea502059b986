//! Telling a copy from a file that only looks like one.

use std::fs;
use std::time::UNIX_EPOCH;

use super::rig::{Rig, gzip, lines, sorted};

/// Hundreds of shipped files in `l`, with one header.
fn lookalikes(name: fn(u64) -> String, same_time: bool) -> (Rig, Vec<String>) {
    let mut rig = Rig::new(&["*/*"]);
    let names: Vec<_> = (0..200).map(name).collect();
    for (n, name) in (0..).zip(&names) {
        let path = format!("l/{name}");
        rig.append(&path, "header\n".to_owned() + &lines(n * 3..n * 3 + 3));
        rig.backdate(&path, 9000 - n);
        if same_time {
            rig.writer(&path).set_modified(UNIX_EPOCH).unwrap();
        }
    }
    assert_eq!(rig.settle().lines().count(), 800);
    rig.restart();
    (rig, names)
}

#[test]
fn hundreds_of_files_with_one_header_are_not_repeated_once_gzipped() {
    for same_time in [false, true] {
        let (mut rig, names) = lookalikes(|n| format!("app-{}.log", 20_260_000 + n), same_time);
        names.iter().for_each(|name| rig.compress(&format!("l/{name}")));
        assert_eq!(rig.settle(), "");
    }
}

#[test]
fn hundreds_of_files_with_one_header_are_not_repeated_once_moved_by_copying() {
    for (same_time, prefix) in [(false, ""), (true, ""), (false, "renamed-")] {
        let (mut rig, names) = lookalikes(|n| format!("t{n}.csv"), same_time);
        fs::create_dir(rig.path("m")).unwrap();
        for name in names {
            let (from, to) = (format!("l/{name}"), format!("m/{prefix}{name}"));
            rig.copy(&from, &to);
            rig.writer(&to).set_modified(rig.modified(&from)).unwrap();
        }
        fs::remove_dir_all(rig.path("l")).unwrap();
        assert_eq!(rig.settle(), "");
    }
}

#[test]
fn unpacking_a_shipped_archive_repeats_nothing() {
    for (glob, plain) in [("a.log", "a.log.1"), ("*", "a.log.1"), ("*", "table.csv")] {
        let (archive, text) = (format!("{plain}.gz"), lines(0..1000));
        let mut rig = Rig::new(&[glob]);
        rig.read();
        rig.append(&archive, gzip(&text));
        assert_eq!(rig.settle(), text);
        for piece in ["", &text[..32_768], &text[32_768..]] {
            rig.append(plain, piece);
            assert_eq!(rig.settle(), "");
            rig.restart();
        }
        rig.writer(plain).set_modified(rig.modified(&archive)).unwrap();
        assert_eq!(rig.settle(), "");
        rig.remove(&archive);
        assert_eq!(rig.settle(), "");
        rig.append(plain, "more\n");
        assert_eq!(rig.settle(), "more\n");
    }
}

#[test]
fn an_archive_that_was_never_read_is_shipped_once_unpacked_and_named() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log.1.gz", gzip(lines(0..100)));
    assert_eq!(rig.settle(), "");
    rig.append("a.log.1", lines(0..100));
    rig.restart_with(&["a.log.1"]);
    assert_eq!(rig.settle(), lines(0..100));
}

#[test]
fn a_backup_is_not_shipped_when_its_source_rotates() {
    for (rotated, added, compressed) in
        [("a.log.1", 10, false), ("a.log.1", 0, true), ("a.log.20260302", 10, true)]
    {
        let mut rig = Rig::new(&["a.log"]);
        rig.append("a.log", lines(0..100));
        rig.backdate("a.log", 60);
        rig.read();
        rig.copy("a.log", "a.log.20260301");
        rig.append("a.log", lines(100..100 + added));
        rig.rename("a.log", rotated);
        if compressed {
            rig.compress(rotated);
        }
        rig.append("a.log", "new\n");
        rig.restart();
        assert_eq!(rig.settle(), lines(100..100 + added) + "new\n");
        rig.restart();
        assert_eq!(rig.read_after(4000), "");
    }
}

#[test]
fn an_unseen_generation_is_shipped_even_if_it_equals_the_one_before() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", lines(0..100));
    rig.backdate("a.log", 60);
    rig.read();
    rig.rename("a.log", "a.log.2");
    rig.append("a.log.1", lines(0..100));
    rig.restart();
    assert_eq!(rig.settle(), lines(0..100));
}

#[test]
fn a_file_taken_for_a_backup_is_shipped_once_it_goes_its_own_way() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("app.log", lines(0..100));
    rig.append("app.2.log", lines(0..40));
    assert_eq!(rig.read() + &rig.read_after(4000), lines(0..100));
    rig.append("app.2.log", "its own\n");
    assert_eq!(rig.settle(), lines(0..40) + "its own\n");
}

#[test]
fn a_later_shorter_generation_with_the_same_banner_is_no_copy() {
    let mut rig = Rig::new(&["a.log"]);
    let banner = lines(0..41);
    rig.append("a.log", banner.clone() + &lines(100..200));
    rig.backdate("a.log", 60);
    rig.read();
    rig.restart();
    let later = banner + &lines(200..210);
    rig.append("a.log.1", &later);
    rig.truncate("a.log");
    assert_eq!(sorted(&rig.settle()), sorted(&later));
}
