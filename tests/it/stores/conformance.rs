//! What every store must do. A new store adds a [`Site`] and a line at the end.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use logferry::model::{MINUTE, now};
use logferry::store::{Published, Store};

use super::relay::Mishap;
use super::site::Site;
use super::{content, finished, get, names, new_staging, put};

const MIB: usize = 1 << 20;
/// More than two parts of a multipart upload.
const LARGE: usize = 11 * MIB + 13;
const PART: &str = "dt=2026-03-01/hour=22/part";

/// What the committer does after any doubt.
fn settle(store: &dyn Store, staging: &str, target: &str, bytes: &[u8]) {
    store.remove(staging).unwrap();
    if store.published_length(target).unwrap().is_none() {
        put(store, target, bytes).unwrap();
    }
}

#[track_caller]
fn assert_holds_only(store: &dyn Store, target: &str, bytes: &[u8]) {
    let (directory, name) = target.rsplit_once('/').unwrap();
    assert_eq!(names(store, directory), [name]);
    assert_eq!(store.published_length(target).unwrap(), Some(bytes.len() as u64));
    assert!(get(store, target).unwrap() == bytes, "{target} has other bytes");
    assert_eq!(names(store, "_staging"), [""; 0]);
}

fn files_of_every_size_read_back_unchanged(site: Site) {
    let store = site.open();
    for length in [0, 1, 511, MIB / 2, MIB / 2 + 1, 5 * MIB, LARGE] {
        let (target, bytes) = (format!("size={length}/part"), content(length));
        assert_eq!(put(&*store, &target, &bytes).unwrap(), Published::Now);
        assert_holds_only(&*store, &target, &bytes);
    }
}

fn nothing_is_visible_before_publish(site: Site) {
    let (store, reader) = (site.open(), site.open());
    for bytes in [content(10), content(LARGE)] {
        let upload = finished(&*store, &new_staging(), PART, &bytes).unwrap();
        assert_eq!(reader.published_length(PART).unwrap(), None);
        assert_eq!(get(&*reader, PART), None);
        assert_eq!(names(&*reader, "dt=2026-03-01/hour=22"), [""; 0]);
        upload.publish().unwrap();
        assert_holds_only(&*reader, PART, &bytes);
        store.remove(PART).unwrap();
    }
}

fn publishing_never_overwrites(site: Site) {
    let store = site.open();
    let earlier = finished(&*store, &new_staging(), PART, &content(LARGE)).unwrap();
    put(&*store, PART, b"first").unwrap();
    assert_eq!(earlier.publish().unwrap(), Published::Already);
    assert_eq!(put(&*store, PART, b"second").unwrap(), Published::Already);
    assert_holds_only(&*store, PART, b"first");
}

fn one_of_several_racing_publishers_wins(site: Site) {
    let store = site.open();
    let uploads: Vec<_> =
        (0..4).map(|n| finished(&*store, &new_staging(), PART, &[n; 9]).unwrap()).collect();
    let racers: Vec<_> =
        uploads.into_iter().map(|upload| thread::spawn(|| upload.publish().unwrap())).collect();
    let outcomes: Vec<_> = racers.into_iter().map(|racer| racer.join().unwrap()).collect();
    let winners: Vec<u8> = (0..4).filter(|&n| outcomes[n as usize] == Published::Now).collect();
    assert_eq!(winners.len(), 1, "{outcomes:?}");
    assert_holds_only(&*store, PART, &[winners[0]; 9]);
}

fn an_abandoned_upload_leaves_nothing(site: Site) {
    let (store, staging) = (site.open(), new_staging());
    let mut upload = store.upload(&staging, PART).unwrap();
    upload.write_all(&content(LARGE)).unwrap();
    drop(upload);
    store.remove(&staging).unwrap();
    assert_eq!(store.published_length(PART).unwrap(), None);
    put(&*store, PART, b"again").unwrap();
    assert_holds_only(&*store, PART, b"again");
}

fn a_crash_after_any_step_ends_in_one_whole_file(site: Site) {
    let bytes = content(LARGE);
    for steps in 0..=4 {
        let (staging, target) = (new_staging(), format!("steps={steps}/part"));
        let mut upload = site.open().upload(&staging, &target).unwrap();
        let written = [0, LARGE - MIB / 2, LARGE][steps.min(2)];
        upload.write_all(&bytes[..written]).unwrap();
        if steps >= 3 {
            upload.finish().unwrap();
        }
        if steps == 4 {
            upload.publish().unwrap();
        } else {
            // A crash runs no destructor, and the lease or the multipart upload stays open.
            std::mem::forget(upload);
        }
        let restarted = site.open();
        assert_eq!(restarted.published_length(&target).unwrap().is_some(), steps == 4);
        settle(&*restarted, &staging, &target, &bytes);
        assert_holds_only(&*restarted, &target, &bytes);
    }
}

fn a_lost_reply_to_publish_is_settled_by_asking(site: Site) {
    let (store, staging, bytes) = (site.open(), new_staging(), content(LARGE));
    let upload = finished(&*store, &staging, PART, &bytes).unwrap();
    site.publish_marker.inspect(|marker| site.relay.spoil(marker, Mishap::LoseReply));
    let _never_heard = upload.publish();
    assert!(site.relay.all_mishaps_happened());
    settle(&*store, &staging, PART, b"this would be a second upload");
    assert_holds_only(&*store, PART, &bytes);
}

fn a_publish_that_applies_late_changes_nothing(site: Site) {
    let (store, staging, bytes) = (site.open(), new_staging(), content(LARGE));
    let upload = finished(&*store, &staging, PART, &bytes).unwrap();
    let ((release, released), (apply, applied)) = (mpsc::channel(), mpsc::channel());
    let mut late = None;
    if let Some(marker) = site.publish_marker {
        site.relay.spoil(marker, Mishap::ApplyLate { release: released, applied: apply });
        let _never_heard = upload.publish();
    } else {
        late = Some(upload);
    }
    settle(&*store, &staging, PART, &bytes);
    if let Some(upload) = late {
        assert_ne!(upload.publish().ok(), Some(Published::Now));
    } else {
        release.send(()).unwrap();
        applied.recv().unwrap();
    }
    assert_holds_only(&*store, PART, &bytes);
}

fn an_upload_whose_staging_was_swept_is_whole_or_absent(site: Site) {
    let (store, staging) = (site.open(), new_staging());
    let upload = finished(&*store, &staging, PART, b"swept").unwrap();
    store.remove(&staging).unwrap();
    let expected = upload.publish().ok().map(|_| b"swept".to_vec());
    assert_eq!(get(&*store, PART), expected);
}

fn names_are_taken_literally(site: Site) {
    let store = site.open();
    let mut directories =
        ["app=a%2Fb", "app=a%252Fb", "app=a b+c&d=e", "app=日本語", " app", "a#?[*]"];
    for directory in directories {
        put(&*store, &format!("top/{directory}/part"), directory.as_bytes()).unwrap();
    }
    directories.sort_unstable();
    assert_eq!(names(&*store, "top"), directories);
    for directory in directories {
        assert_holds_only(&*store, &format!("top/{directory}/part"), directory.as_bytes());
    }
    assert!(store.upload(&new_staging(), "top/../../outside").is_err());
}

fn a_listing_has_one_level_with_times(site: Site) {
    let store = site.open();
    assert_eq!(store.list("").unwrap(), []);
    for (path, length) in [("a/file", 3), ("a/deep/er/file", 4), ("ab/file", 5)] {
        put(&*store, path, &content(length)).unwrap();
    }
    let entries = store.list("a").unwrap();
    let facts: Vec<_> = entries.iter().map(|e| (&*e.name, e.is_directory)).collect();
    assert_eq!(facts, [("deep", true), ("file", false)]);
    assert!((entries[1].modified - now()).abs() < 30 * MINUTE);
    assert_eq!(store.list("a/missing").unwrap(), []);
}

fn removing_a_missing_file_is_fine(site: Site) {
    let store = site.open();
    put(&*store, PART, b"x").unwrap();
    for path in [PART, PART, "no/such/directory"] {
        store.remove(path).unwrap();
        assert_eq!(store.published_length(path).unwrap(), None);
    }
}

fn a_replaced_file_is_never_missing_or_mixed(site: Site) {
    let (store, is_done) = (site.open(), AtomicBool::new(false));
    let replace = |version: u8| store.replace(&new_staging(), "hosts/mark", &[version; 2000]);
    let first_time = replace(0).unwrap();
    assert!((first_time - now()).abs() < 30 * MINUTE);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let mut bytes = Vec::new();
                // A read that overlaps the change may fail, but must not mislead.
                let Ok(file) = store.read("hosts/mark") else { continue };
                if file.expect("it is missing").read_to_end(&mut bytes).is_ok() {
                    assert_eq!(bytes, [bytes[0]; 2000]);
                }
            }
        });
        let times: Result<Vec<_>, _> = (1..=8).map(replace).collect();
        is_done.store(true, Ordering::Relaxed);
        assert!(times.unwrap().iter().all(|&time| time >= first_time));
    });
    assert_holds_only(&*store, "hosts/mark", &[8; 2000]);
}

macro_rules! conformance {
    ($site:ident $(, $needs:literal)?) => {
        mod $site {
            conformance!(@tests $site, [$($needs)?],
                files_of_every_size_read_back_unchanged
                nothing_is_visible_before_publish
                publishing_never_overwrites
                one_of_several_racing_publishers_wins
                an_abandoned_upload_leaves_nothing
                a_crash_after_any_step_ends_in_one_whole_file
                a_lost_reply_to_publish_is_settled_by_asking
                a_publish_that_applies_late_changes_nothing
                an_upload_whose_staging_was_swept_is_whole_or_absent
                names_are_taken_literally
                a_listing_has_one_level_with_times
                removing_a_missing_file_is_fine
                a_replaced_file_is_never_missing_or_mixed
            );
        }
    };
    (@tests $site:ident, $needs:tt, $($test:ident)*) => {
        $(conformance!(@test $site, $needs, $test);)*
    };
    (@test $site:ident, [$($needs:literal)?], $test:ident) => {
        #[test]
        $(#[ignore = $needs])?
        fn $test() {
            super::$test(super::Site::$site());
        }
    };
}

conformance!(local);
conformance!(hdfs, "needs HDFS");
conformance!(minio, "needs MinIO");
