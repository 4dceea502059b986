//! The traps of hdfs-native that a relay in front of real NameNodes can spring.

use std::io::Write;
use std::net::TcpListener;
use std::time::{Duration, Instant};
use std::{fs, thread};

use logferry::model::Response;
use logferry::store::{Published, StoreOptions};

use super::relay::{Mishap, Relay};
use super::site::Site;
use super::{assert_says, content, finished, get, new_staging, properties, put, stores};

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";

/// The NameNode calls since this was last asked. Each method's name is just before the protocol's.
fn calls(site: &Site) -> Vec<String> {
    let method = |request: &String| {
        let before = request.split_once(&format!("\x12.{PROTOCOL}"))?.0;
        Some(before.rsplit(|c: char| !c.is_ascii_alphanumeric()).next()?.to_owned())
    };
    site.relay.take_requests().iter().filter_map(method).collect()
}

/// An RPC reply to `request`, whose header starts with its kind, its operation and a small id.
fn reply(request: &[u8], header_rest: &[u8], body: &[u8]) -> Vec<u8> {
    let [0x08, 2, 0x10, 0, 0x18, zigzag_id @ ..0x80] = request[5..11] else {
        panic!("{request:?}")
    };
    let header = [&[0x08, zigzag_id / 2], header_rest].concat();
    let frame = [&[header.len() as u8], &header[..], body].concat();
    [&(frame.len() as u32).to_be_bytes()[..], &frame].concat()
}

fn exception(request: &[u8], class: &str) -> Vec<u8> {
    let text = "not now\n\tat Server.run(Server.java:1)";
    let (class_tag, text_tag) = ([0x10, 1, 0x22, class.len() as u8], [0x2a, text.len() as u8]);
    reply(request, &[&class_tag, class.as_bytes(), &text_tag, text.as_bytes()].concat(), &[])
}

fn retriable(request: &[u8]) -> Vec<u8> {
    exception(request, "org.apache.hadoop.ipc.RetriableException")
}

fn not_replicated_yet(request: &[u8]) -> Vec<u8> {
    exception(request, "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException")
}

fn impatient(options: StoreOptions, milliseconds: &str) -> StoreOptions {
    StoreOptions {
        properties: properties(&[("ipc.client.rpc-timeout.ms", milliseconds)]),
        ..options
    }
}

#[test]
fn namenodes_that_are_down_or_silent_are_each_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let rude = TcpListener::bind("127.0.0.1:0").unwrap();
    let namenodes = [&silent, &rude].map(|socket| socket.local_addr().unwrap().to_string());
    thread::spawn(move || rude.incoming().for_each(drop));
    let options = StoreOptions { namenodes: namenodes.to_vec(), ..StoreOptions::default() };
    let (stores, root) = stores("hdfs://ns/logs", impatient(options, "300"));
    let error = stores.open(&root).unwrap().list("a").unwrap_err();
    assert_eq!(error.response, Response::Retry);
    let silence = format!("{}: no answer for 300ms", namenodes[0]);
    assert_says(&error, &["cannot list hdfs://ns/logs/a", &silence, &namenodes[1], "HDFS is up"]);
    assert!(stores.probe(&root).iter().map(|(_, state)| state.is_err()).eq([true, true]));
}

mod live {
    use super::*;

    #[test]
    #[ignore = "needs HDFS"]
    fn a_part_is_synced_and_measured_in_seven_calls() {
        let site = Site::hdfs();
        let store = site.open();
        put(&*store, "warm/part", b"x").unwrap();
        calls(&site);
        put(&*store, "a/part", &content(1000)).unwrap();
        let mut calls = calls(&site);
        // The NameNode asks for `complete` again until a DataNode has reported the block.
        calls.dedup();
        calls.retain(|call| call != "renewLease");
        // A DataNode that is slow to answer makes the file begin again.
        let last_start = calls.iter().rposition(|call| call == "create").unwrap();
        let expected =
            ["create", "addBlock", "fsync", "complete", "getFileInfo", "mkdirs", "rename2"];
        assert_eq!(calls[last_start..], expected);
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn every_block_is_synced_before_the_next() {
        let mut site = Site::hdfs();
        site.options.properties = properties(&[("dfs.blocksize", "1m")]);
        let store = site.open();
        for length in [2 << 20, (2 << 20) + 1] {
            let (target, bytes) = (format!("{length}/part"), content(length));
            put(&*store, &target, &bytes).unwrap();
            let mut calls = calls(&site);
            calls.drain(..calls.iter().rposition(|call| call == "create").unwrap());
            calls.retain(|call| call == "addBlock" || call == "fsync");
            calls.dedup();
            assert_eq!(calls, ["addBlock", "fsync"].repeat(length.div_ceil(1 << 20)));
            assert!(get(&*store, &target).unwrap() == bytes);
        }
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn a_file_that_closes_short_is_not_published() {
        let site = Site::hdfs();
        let store = site.open();
        site.relay.spoil("fsync", Mishap::Answer(|request| reply(request, &[0x10, 0], &[0])));
        let says_true = |request: &[u8]| reply(request, &[0x10, 0], &[2, 0x08, 1]);
        site.relay.spoil("complete", Mishap::Answer(says_true));
        assert_says(&put(&*store, "a/part", b"12345").unwrap_err(), &["kept 0 bytes of 5"]);
        assert_eq!(store.published_length("a/part").unwrap(), None);
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn an_upload_that_failed_once_cannot_be_published() {
        let site = Site::hdfs();
        let store = site.open();
        let mut upload = store.upload(&new_staging(), "a/part").unwrap();
        let refusal = |request: &[u8]| exception(request, "java.io.IOException");
        site.relay.spoil("addBlock", Mishap::Answer(refusal));
        assert!(upload.write_all(&content(1 << 20)).is_err());
        assert!(upload.finish().is_err());
        let error = upload.publish().unwrap_err();
        assert!(error.to_string().ends_with("/a/part: IOException: not now"), "{error}");
        assert_eq!(store.published_length("a/part").unwrap(), None);
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn calls_that_the_namenode_defers_are_made_again() {
        let site = Site::hdfs();
        let store = site.open();
        for method in ["create", "addBlock", "mkdirs", "rename2", "rename2"] {
            site.relay.spoil(method, Mishap::Answer(retriable));
        }
        site.relay.spoil("addBlock", Mishap::Answer(not_replicated_yet));
        assert_eq!(put(&*store, "a/part", b"deferred").unwrap(), Published::Now);
        assert!(site.relay.all_mishaps_happened());
        assert_eq!(get(&*store, "a/part").unwrap(), b"deferred");
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn a_rename_whose_reply_is_lost_is_confirmed_through_the_journal() {
        let site = Site::hdfs();
        let upload = finished(&*site.open(), &new_staging(), "a/part", b"x").unwrap();
        site.relay.spoil("rename2", Mishap::LoseReply);
        assert_eq!(upload.publish().unwrap(), Published::Already);
        assert!(calls(&site).contains(&"setTimes".to_owned()));
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn a_change_sent_to_a_frozen_namenode_moves_to_one_that_answers() {
        let (mut site, other) = (Site::hdfs(), Relay::default());
        site.options.namenodes.extend(Site::namenodes().iter().map(|address| other.front(address)));
        site.options = impatient(site.options, "5000");
        other.freeze(true);
        let upload = finished(&*site.open(), &new_staging(), "a/part", b"x").unwrap();
        site.relay.freeze(true);
        other.freeze(false);
        assert_eq!(upload.publish().unwrap(), Published::Now);
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn a_probe_tells_the_active_namenode_from_the_standby() {
        let site = Site::hdfs();
        let (client, root) = stores(&site.url, site.options.clone());
        let mut states: Vec<_> =
            client.probe(&root).into_iter().map(|(name, state)| (state.unwrap(), name)).collect();
        states.sort();
        assert_eq!([&states[0].0, &states[1].0], ["active", "standby"]);
        let standby = states[1].1.trim_start_matches("NameNode ").to_owned();
        let options = StoreOptions { namenodes: vec![standby], ..StoreOptions::default() };
        let (client, root) = stores(&site.url, options);
        let error = client.open(&root).unwrap().list("").unwrap_err();
        assert_says(&error, &["no NameNode is active", ": standby", "haadmin"]);
    }

    #[test]
    #[ignore = "needs HDFS"]
    fn abandoned_uploads_leak_no_socket_or_thread() {
        let mut site = Site::hdfs();
        site.options.namenodes = Site::namenodes();
        let (store, bytes) = (site.open(), content((512 << 10) + 1));
        let held = || {
            ["fd", "task"].map(|kind| fs::read_dir(format!("/proc/self/{kind}")).unwrap().count())
        };
        put(&*store, "warm/part", b"x").unwrap();
        let before = held();
        for _ in 0..30 {
            store.upload(&new_staging(), "a/part").unwrap().write_all(&bytes).unwrap();
        }
        // The last client is retired, but is dropped only when the next call replaces it.
        put(&*store, "warm/again", b"x").unwrap();
        let give_up = Instant::now() + Duration::from_secs(60);
        while held().iter().zip(before).any(|(&now, before)| now > before) {
            assert!(
                Instant::now() < give_up,
                "descriptors and threads: {before:?}, then {:?}",
                held()
            );
            thread::sleep(Duration::from_millis(100));
        }
    }
}
