//! Gzip, as input and as the last step of a rotation.

use std::io::Write;

use super::rig::{Rig, gzip, lines, sorted};

#[test]
fn of_a_half_read_file_that_was_gzipped_only_the_rest_is_shipped() {
    for (glob, stopped) in [("a.log", true), ("a.log", false), ("a.log*", true)] {
        let mut rig = Rig::new(&[glob]);
        rig.append("a.log", lines(0..50_000));
        rig.scan();
        rig.step(1);
        rig.rename("a.log", "a.log.1");
        rig.compress("a.log.1");
        if stopped {
            rig.restart();
        }
        rig.settle();
        rig.rename("a.log.1.gz", "a.log.2.gz");
        rig.ahead += 100_000_000;
        rig.settle();
        assert!(rig.shipped() == lines(0..50_000).as_bytes());
        assert_eq!(rig.lost_bytes(), 0);
    }
}

#[test]
fn an_archive_that_gzip_is_still_writing_repeats_nothing() {
    let mut rig = Rig::new(&["a.log*"]);
    rig.append("a.log.1", lines(0..1000));
    assert_eq!(rig.read(), lines(0..1000));
    let archive = gzip(lines(0..1000));
    for piece in [&archive[..0], &archive[..1], &archive[1..12], &archive[12..400], &archive[400..]]
    {
        rig.append("a.log.1.gz", piece);
        rig.restart();
        assert_eq!(rig.read() + &rig.settle(), "");
    }
    rig.remove("a.log.1");
    assert_eq!(rig.settle(), "");
}

#[test]
fn lines_written_after_gzip_deleted_the_file_still_arrive() {
    let mut rig = Rig::new(&["a.log"]);
    let mut writer = rig.writer("a.log");
    rig.append("a.log", lines(0..100));
    rig.read();
    rig.rename("a.log", "a.log.1");
    rig.compress("a.log.1");
    writer.write_all(b"late\n").unwrap();
    assert_eq!(rig.read() + &rig.settle() + &rig.read_after(100), "late\n");
}

#[test]
fn a_restart_resumes_inside_an_archive_of_many_members() {
    let mut rig = Rig::new(&["a.gz"]);
    let text = lines(0..70_000);
    text.as_bytes().chunks(777_777).for_each(|member| rig.append("a.gz", gzip(member)));
    rig.append("a.gz", [0; 100]);
    for _ in 0..6 {
        rig.scan();
        rig.step(1);
        rig.restart();
    }
    assert!(rig.shipped() == text.as_bytes());
    rig.append("a.gz", gzip("appended\n"));
    assert_eq!(rig.read(), "appended\n");
    assert_eq!(rig.tailer.unread_bytes(), 0);
}

#[test]
fn many_archives_are_read_together_with_few_descriptors() {
    let mut rig = Rig::new(&["*.gz"]);
    rig.options.descriptors_max = 0;
    rig.restart();
    (0..7).for_each(|n| rig.append(&format!("f{n}.gz"), gzip(lines(n * 22_000..(n + 1) * 22_000))));
    assert!(sorted(&rig.read()) == sorted(&lines(0..7 * 22_000)));
}

#[test]
fn a_cut_or_damaged_archive_gives_its_whole_lines_and_names_the_cause() {
    let mut rig = Rig::new(&["*.gz"]);
    let archive = gzip(lines(0..1000));
    rig.append("cut.gz", &archive[..archive.len() / 2]);
    let early = rig.settle();
    assert!(early.ends_with('\n') && lines(0..1000).starts_with(&early));
    assert!(rig.problems()[0].contains("ends early"));
    assert_eq!(rig.tailer.read_through(), None);
    rig.append("cut.gz", &archive[archive.len() / 2..]);
    assert_eq!(early + &rig.settle(), lines(0..1000));
    rig.append("damaged.gz", [gzip("good\n"), b"\x1f\x8b rubbish".to_vec()].concat());
    assert_eq!(rig.settle(), "good\n");
    assert_eq!(rig.problems().len(), 1);
    assert!(rig.problems()[0].starts_with("damaged.gz: its gzip data is damaged"));
}

#[test]
fn junk_after_an_archive_costs_no_record_and_does_not_hold_the_watermark() {
    let mut rig = Rig::new(&["a.gz"]);
    let text = "E one\nE two\n at a";
    rig.append("a.gz", [gzip(text), b"junk".to_vec()].concat());
    assert_eq!(rig.settle() + &rig.read_after(3600), text);
    assert!(rig.tailer.read_through().is_some());
    assert_eq!((rig.tailer.unread_bytes(), rig.problems().len()), (0, 0));
}

#[test]
fn the_last_whole_record_before_a_flaw_is_shipped_but_no_half_line() {
    for flaw in [&b"\x1f\x8b rubbish"[..], b"\x1f\x8b"] {
        let mut rig = Rig::new(&["a.gz"]);
        rig.append("a.gz", [&gzip("E one\nE two\n at a\n at"), flaw].concat());
        assert_eq!(rig.read() + &rig.settle() + &rig.read_after(3600), "E one\nE two\n at a\n");
    }
}
