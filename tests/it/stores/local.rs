//! What is particular to a local directory.

use std::fs;
use std::path::Path;

use logferry::model::Response;

use super::site::Site;
use super::{assert_says, finished, get, names, new_staging, put};

#[test]
fn a_file_in_the_way_of_a_directory_is_an_error_and_is_kept() {
    let site = Site::local();
    let store = site.open();
    put(&*store, "taken", b"mine").unwrap();
    for target in ["taken/part", "taken/deeper/part"] {
        let error = put(&*store, target, b"x").unwrap_err();
        assert_eq!(error.response, Response::FixConfig);
        assert_says(&error, &[&format!("cannot publish {}/{target}", site.url), "move it away"]);
    }
    assert_eq!(get(&*store, "taken").unwrap(), b"mine");
}

#[test]
fn a_root_that_was_deleted_is_made_again() {
    let site = Site::local();
    let store = site.open();
    put(&*store, "a/b/one", b"1").unwrap();
    fs::remove_dir_all(&site.url).unwrap();
    put(&*store, "a/b/two", b"2").unwrap();
    assert_eq!(fs::read(Path::new(&site.url).join("a/b/two")).unwrap(), b"2");
}

#[test]
fn a_dropped_upload_removes_its_staging_file() {
    let site = Site::local();
    let store = site.open();
    let upload = finished(&*store, &new_staging(), "part", b"x").unwrap();
    assert_eq!(names(&*store, "_staging").len(), 1);
    drop(upload);
    assert_eq!(names(&*store, "_staging").len(), 0);
}
