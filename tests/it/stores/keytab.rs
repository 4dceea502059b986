//! Choosing the principal from a keytab, offline.

use std::fs;

use logferry::model::{Access, Result};
use logferry::store::StoreOptions;

use super::{assert_says, stores};

fn keytab(principals: &[&str]) -> Vec<u8> {
    // The version, then a deleted entry of two bytes.
    let mut file = vec![5, 2, 0xff, 0xff, 0xff, 0xfe, 0, 0];
    for principal in principals {
        let (name, realm) = principal.split_once('@').unwrap();
        let mut entry = vec![0, name.split('/').count() as u8];
        for text in [realm].into_iter().chain(name.split('/')) {
            entry.extend([0, text.len() as u8].iter().chain(text.as_bytes()));
        }
        entry.extend([7; 29]);
        file.extend((entry.len() as u32).to_be_bytes().iter().chain(&entry));
    }
    file
}

fn access(keytab: &[u8], principal: Option<&str>, user: Option<&str>) -> Result<Access> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, keytab).unwrap();
    let options = StoreOptions {
        namenodes: vec!["127.0.0.1:1".to_owned()],
        keytab: Some(file.path().to_owned()),
        principal: principal.map(str::to_owned),
        user: user.map(str::to_owned),
        ..StoreOptions::default()
    };
    let (stores, root) = stores("hdfs://ns/logs", options);
    stores.access(&root)
}

#[test]
fn the_principal_is_completed_from_the_keytab() {
    let this_host = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let ours = format!("logs/{this_host}.example.com@R");
    for (held, wanted, expected) in [
        (&["logs@R", "logs@R"][..], None, "logs@R"),
        (&["logs@R", "logs/web@R", "HTTP/web@R"], Some("logs"), "logs@R"),
        (&["logs/web@R", "HTTP/web@R"], Some("logs/_HOST@R"), "logs/web@R"),
        (&["logs/elsewhere@R", &ours], Some("logs/_HOST"), &ours),
    ] {
        let access = access(&keytab(held), wanted, None).unwrap();
        assert_eq!(access.principal.as_deref(), Some(expected));
    }
}

#[test]
fn a_principal_does_not_impersonate_itself() {
    let user = |name| access(&keytab(&["logs/web@R"]), None, Some(name)).unwrap().user;
    assert_eq!((user("logs"), user("etl")), (None, Some("etl".to_owned())));
}

#[test]
fn a_principal_that_is_missing_or_ambiguous_is_named() {
    let held = keytab(&["a@R", "b@R"]);
    let error = access(&held, Some("a@r"), None).err().unwrap();
    assert_says(&error, &["no key for the principal a@r", "a@R, b@R"]);
    assert_says(&access(&held, None, None).err().unwrap(), &["several principals", "a@R, b@R"]);
}

#[test]
fn a_keytab_cut_anywhere_is_refused() {
    let whole = keytab(&["logs/web@R"]);
    for length in 0..whole.len() {
        assert_says(&access(&whole[..length], None, None).err().unwrap(), &["is not a keytab"]);
    }
}
