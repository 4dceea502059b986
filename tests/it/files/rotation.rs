//! Files that are renamed, copied, truncated, replaced and deleted.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{FileExt, symlink};

use logferry::model::SECOND;

use super::rig::{Rig, gzip, lines, sorted};

/// A tailer that has shipped lines 0 to 100 of `a.log`.
fn following(glob: &str) -> Rig {
    let mut rig = Rig::new(&[glob]);
    rig.append("a.log", lines(0..100));
    assert_eq!(rig.read(), lines(0..100));
    rig
}

#[test]
fn a_renamed_file_is_read_while_its_writer_keeps_the_old_descriptor() {
    for (glob, rotated) in [("a.log", "a.log.1"), ("a.log*", "a.log.1"), ("a.log", "other")] {
        let mut rig = following(glob);
        let mut writer = rig.writer("a.log");
        rig.rename("a.log", rotated);
        rig.append("a.log", "new\n");
        writer.write_all(b"late\nhalf").unwrap();
        assert_eq!(rig.read(), "late\nnew\n");
        writer.write_all(b" a line\n").unwrap();
        rig.restart();
        assert_eq!(rig.settle(), "half a line\n");
        assert!(rig.blocks().all(|block| block.origin.path.ends_with("/a.log")));
    }
}

#[test]
fn a_file_moved_to_another_directory_is_followed() {
    let mut rig = following("a.log");
    fs::create_dir(rig.path("old")).unwrap();
    rig.rename("a.log", "old/a.log.1");
    assert_eq!(rig.settle(), "");
    rig.append("old/a.log.1", "late\n");
    rig.restart();
    assert_eq!(rig.read(), "late\n");
}

#[test]
fn every_generation_is_finished_oldest_first_after_a_stop_or_a_pause() {
    for stopped in [true, false] {
        let mut rig = following("a.log");
        for day in 1..=3 {
            rig.append("a.log", lines(day * 100..day * 100 + 100));
            let modified = std::time::SystemTime::now() - std::time::Duration::from_secs(9 - day);
            rig.writer("a.log").set_modified(modified).unwrap();
            rig.rename("a.log", &format!("a.log-2026030{day}"));
            if stopped { rig.restart() } else { rig.scan() }
        }
        rig.compress("a.log-20260302");
        rig.append("a.log", lines(400..500));
        assert_eq!(rig.settle(), lines(100..500));
        assert_eq!(rig.lost_bytes(), 0);
    }
}

#[test]
fn generations_from_before_the_first_start_stay_unread_until_named() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log.1", "older\n");
    assert_eq!(rig.read(), "");
    rig.rename("a.log.1", "a.log.2");
    rig.compress("a.log.2");
    rig.append("a.log.1", "newer\n");
    rig.append("a.log", "live\n");
    rig.restart();
    assert_eq!(rig.settle(), "newer\nlive\n");
    rig.restart_with(&["a.log*"]);
    assert_eq!(rig.settle(), "older\n");
}

#[test]
fn after_copytruncate_the_rest_comes_from_the_copy_even_if_the_file_regrew() {
    for (glob, stopped) in [("a.log", false), ("a.log", true), ("a.log*", false)] {
        let mut rig = following(glob);
        rig.append("a.log", lines(100..150));
        rig.copy("a.log", "a.log.1");
        rig.truncate("a.log");
        rig.append("a.log", lines(150..400));
        if stopped {
            rig.restart();
        }
        assert_eq!(rig.settle(), lines(100..400));
    }
}

#[test]
fn a_truncation_between_the_scan_and_the_read_is_noticed() {
    let mut rig = following("a.log");
    rig.append("a.log", lines(100..150));
    rig.scan();
    rig.copy("a.log", "a.log.1");
    rig.truncate("a.log");
    rig.append("a.log", lines(150..400));
    assert_eq!(rig.step(usize::MAX), "");
    assert!(rig.tailer.holds_records());
    assert_eq!(rig.read(), lines(100..400));
}

#[test]
fn a_copy_shorter_than_the_cursor_is_done() {
    for copied in [1, 5, 100] {
        let mut rig = Rig::new(&["a.log*"]);
        rig.append("a.log", lines(0..copied));
        rig.copy("a.log", "a.log.1");
        rig.append("a.log", lines(copied..110));
        assert_eq!(rig.read(), lines(0..110));
        rig.truncate("a.log");
        rig.append("a.log", "new\n");
        assert_eq!(rig.settle(), "new\n");
    }
}

#[test]
fn a_dated_backup_is_never_shipped() {
    let mut rig = following("a.log");
    rig.copy("a.log", "a.log.20260301");
    assert_eq!(rig.read() + &rig.read_after(4000), "");
    rig.rename("a.log", "a.log.1");
    rig.append("a.log", "new\n");
    rig.restart();
    assert_eq!(rig.settle(), "new\n");
}

#[test]
fn a_longer_file_on_the_same_inode_is_read_from_its_start() {
    for banner in [String::new(), lines(0..50)] {
        let mut rig = following("a.log");
        rig.restart();
        let text = banner + &lines(1000..1200);
        fs::write(rig.path("a.log"), &text).unwrap();
        assert_eq!(rig.read(), text);
    }
}

#[test]
fn files_with_the_same_first_kilobytes_are_all_shipped() {
    let mut rig = following("*.log");
    rig.append("b.log", lines(0..100));
    rig.append("c.log", lines(0..100) + "more\n");
    assert_eq!(sorted(&rig.read()), sorted(&(lines(0..100).repeat(2) + "more\n")));
}

#[test]
fn a_small_file_does_not_stand_in_for_a_deleted_one_like_it() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("job1.log", "OK\n");
    rig.writer("job1.log").set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(rig.read(), "OK\n");
    rig.restart();
    rig.remove("job1.log");
    rig.append("job2.log", "OK\n");
    assert_eq!(rig.read(), "OK\n");
}

#[test]
fn a_tiny_file_is_shipped_at_once_and_once() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "nineteen characters\n");
    assert_eq!(rig.read(), "nineteen characters\n");
    rig.append("a.log", lines(0..100));
    rig.restart();
    assert_eq!(rig.read(), lines(0..100));
}

#[test]
fn the_same_files_under_new_inodes_are_resumed() {
    for stopped in [true, false] {
        let mut rig = Rig::new(&["logs/*"]);
        rig.append("logs/a.log", lines(0..100));
        rig.append("logs/b.log", "tiny\n");
        rig.append("logs/c.log.1", lines(200..300));
        rig.compress("logs/c.log.1");
        rig.settle();
        fs::create_dir(rig.path("backup")).unwrap();
        for name in ["a.log", "b.log", "c.log.1.gz"] {
            rig.copy(&format!("logs/{name}"), &format!("backup/{name}"));
        }
        fs::remove_dir_all(rig.path("logs")).unwrap();
        rig.rename("backup", "logs");
        rig.append("logs/a.log", "more a\n");
        rig.append("logs/b.log", "more b\n");
        if stopped {
            rig.restart();
        }
        assert_eq!(sorted(&rig.settle()), ["more a", "more b"]);
    }
}

#[test]
fn a_symlink_is_followed_while_its_target_rotates() {
    let mut rig = Rig::new(&["containers/{pod}.log"]);
    assert_eq!(rig.read(), "");
    rig.append("pods/0.log", "one\n");
    fs::create_dir(rig.path("containers")).unwrap();
    symlink("../pods/0.log", rig.path("containers/web.log")).unwrap();
    assert_eq!(rig.read(), "one\n");
    for (stamp, text) in [("20260301-100000", "two\n"), ("20260301-110000", "three\n")] {
        rig.append("pods/0.log", text);
        rig.rename("pods/0.log", &format!("pods/0.log.{stamp}"));
    }
    rig.compress("pods/0.log.20260301-100000");
    rig.append("pods/0.log", "four\n");
    rig.restart();
    assert_eq!(sorted(&rig.settle()), ["four", "three", "two"]);
    assert!(rig.blocks().all(|block| block.origin.captures == [("pod".into(), "web".into())]));
}

#[test]
fn a_deleted_file_is_drained_through_its_descriptor_and_then_released() {
    let mut rig = following("a.log");
    rig.append("a.log", "unread\nunterminated");
    rig.remove("a.log");
    assert_eq!(rig.read(), "unread\n");
    assert_eq!(rig.settle(), "unterminated");
    assert_eq!((rig.open_descriptors(), rig.lost_bytes()), (0, 0));
}

#[test]
fn bytes_that_are_gone_for_good_are_reported_once_and_their_cursor_is_pruned() {
    for truncated in [false, true] {
        let mut rig = following("a.log");
        rig.append("a.log", lines(100..30_000));
        rig.scan();
        let read = rig.step(1).len();
        rig.restart();
        if truncated {
            rig.truncate("a.log")
        } else {
            rig.remove("a.log")
        }
        assert_eq!(rig.read(), "");
        rig.restart();
        let cursors = rig.saved().len();
        rig.read_after(4000);
        assert_eq!(rig.lost_bytes(), (29_900 * 50 - read) as u64);
        assert_eq!(rig.saved().len(), cursors - 1);
    }
}

#[test]
fn a_gibibyte_hole_is_skipped_and_counted() {
    let mut rig = following("a.log");
    let writer = fs::File::options().write(true).open(rig.path("a.log")).unwrap();
    rig.truncate("a.log");
    writer.write_all_at(b"after\n", 1 << 30).unwrap();
    assert_eq!(rig.read(), "after\n");
    assert_eq!(rig.steps.iter().map(|step| step.hole_bytes).sum::<u64>(), 1 << 30);
    writer.write_all_at(b"after another\n", 2 << 30).unwrap();
    rig.restart();
    assert_eq!(rig.read(), "after another\n");
}

#[test]
fn space_that_a_writer_reserved_is_not_skipped() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "one\n");
    let writer = fs::File::options().write(true).open(rig.path("a.log")).unwrap();
    writer.set_len(8 << 20).unwrap();
    assert_eq!(rig.read() + &rig.read_after(4000), "one\n");
    assert_eq!(rig.tailer.unread_bytes(), 0);
    writer.write_all_at(b"two\n", 4).unwrap();
    writer.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(rig.read(), "two\n");
}

#[test]
fn every_file_that_a_symlink_pointed_at_during_a_stop_is_read() {
    let mut rig = Rig::new(&["current"]);
    rig.append("app-2026-02-28.log", "before the first start\n");
    for day in 1..=3 {
        let target = format!("app-2026-03-0{day}.log");
        rig.append(&target, lines(day..day + 1));
        symlink(&target, rig.path("next")).unwrap();
        rig.rename("next", "current");
        if day == 1 {
            assert_eq!(rig.read(), lines(1..2));
        }
    }
    rig.restart();
    assert_eq!(sorted(&rig.settle()), sorted(&lines(2..4)));
    assert!(rig.blocks().all(|block| block.origin.path.ends_with("/current")));
}

#[test]
fn another_spelling_of_a_path_still_gets_the_unseen_generations() {
    for spelling in ["l/../a.log", "link/a.log"] {
        let mut rig = following("a.log");
        fs::create_dir(rig.path("l")).unwrap();
        symlink(".", rig.path("link")).unwrap();
        rig.rename("a.log", "a.log.2");
        rig.append("a.log.1", "unseen\n");
        rig.append("a.log", "live\n");
        rig.restart_with(&[spelling]);
        assert_eq!(rig.settle(), "unseen\nlive\n");
    }
}

#[test]
fn scans_between_all_steps_of_a_round_repeat_and_lose_nothing() {
    const ARCHIVED: u64 = 6 * 25_000;
    let mut rig = Rig::new(&["*.gz", "a.log"]);
    for n in 0..6 {
        rig.append(&format!("f{n}.gz"), gzip(lines(n * 25_000..(n + 1) * 25_000)));
    }
    for turn in ARCHIVED..ARCHIVED + 30 {
        rig.append("a.log", lines(turn..turn + 1));
        rig.ahead += 61 * SECOND;
        rig.tailer.scan(rig.now());
        rig.step(1);
        assert!(rig.tailer.read_through().is_none() || rig.blocks().count() >= 12);
        rig.rename("a.log", "a.log.1");
    }
    rig.settle();
    let shipped = String::from_utf8(rig.shipped()).unwrap();
    assert!(sorted(&shipped) == sorted(&lines(0..ARCHIVED + 30)));
}
