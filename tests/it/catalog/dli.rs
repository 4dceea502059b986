//! What the DLI client makes of each kind of answer.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use logferry::catalog::{self, Catalog};
use logferry::model::{Format, Response, Result};
use serde_json::{Value, json};

use super::{access, assert_fails, partition, table};

/// Gives `replies` in order. The receiver gets each request's path, and the SQL of its body.
fn scripted(replies: Vec<(u16, Value)>) -> (Arc<dyn Catalog>, Receiver<(String, Value)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("dli://r/p/q?endpoint=http://{}", listener.local_addr().unwrap());
    let (received, requests) = channel();
    std::thread::spawn(move || {
        for ((status, reply), stream) in replies.into_iter().zip(listener.incoming().flatten()) {
            let mut input = BufReader::new(&stream);
            let lines =
                input.by_ref().lines().map_while(|line| line.ok().filter(|l| !l.is_empty()));
            let head: Vec<String> = lines.collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let body = input.take(length.map_or(0, |length| length.parse().unwrap()));
            let body: Value = serde_json::from_reader(body).unwrap_or_default();
            let path = head[0].split(' ').nth(1).unwrap().to_owned();
            let _ = received.send((path, body["sql"].clone()));
            let reply = format!("HTTP/1.1 {status} X\r\nLocation: /elsewhere\r\n\r\n{reply}");
            let _ = (&stream).write_all(reply.as_bytes());
        }
    });
    (catalog::open(Some(&address), &access(&[])).unwrap(), requests)
}

fn error(status: u16, code: &str, message: &str) -> (u16, Value) {
    (status, json!({"error_code": code, "error_msg": message}))
}

fn submitted(mode: &str) -> (u16, Value) {
    (200, json!({"is_success": true, "job_id": "j1", "job_mode": mode}))
}

fn status(status: &str) -> (u16, Value) {
    (200, json!({"is_success": true, "status": status, "message": "the engine's words"}))
}

fn add(catalog: &Arc<dyn Catalog>, directory: &str) -> Result<()> {
    catalog.add_partitions(&table(Format::Parquet), &[partition(directory), partition(directory)])
}

#[test]
fn a_partition_value_stays_text_in_sql() {
    let (catalog, requests) = scripted(vec![submitted("sync")]);
    add(&catalog, "dt=1/app=a%27);%5C$%7Bx}%2Fé").unwrap();
    let expected = r"ALTER TABLE `logs`.`events` ADD IF NOT EXISTS
PARTITION (`dt` = '1', `app` = 'a\')\073\\$\173x}/é') LOCATION 'hdfs://ns1/warehouse/events/dt=1/app=a%27)\073%5C$%7Bx}%2Fé'";
    assert_eq!(requests.recv().unwrap(), ("/v1.0/p/jobs/submit-job".into(), expected.into()));
}

#[test]
fn throttling_is_waited_out_within_a_call() {
    let throttled = error(429, "APIGW.0308", "The throttling threshold has been reached");
    let replies = vec![throttled.clone(), submitted("async"), throttled, status("FINISHED")];
    add(&scripted(replies).0, "dt=1/app=a").unwrap();
}

#[test]
fn a_failed_job_is_submitted_again_but_an_unfinished_one_is_awaited() {
    let (catalog, requests) = scripted(vec![
        submitted("async"),
        status("FAILED"),
        submitted("async"),
        status("LAUNCHING"),
        (502, Value::Null),
        status("FINISHED"),
    ]);
    assert_fails(add(&catalog, "dt=1/app=a"), Response::Retry, "j1: FAILED the engine's words");
    assert_fails(add(&catalog, "dt=1/app=a"), Response::Retry, "502 Bad Gateway");
    add(&catalog, "dt=1/app=a").unwrap();
    assert_eq!(requests.try_iter().filter(|(path, _)| path.ends_with("submit-job")).count(), 2);
}

#[test]
fn each_refusal_has_its_class() {
    for (reply, response, cause) in [
        (error(400, "DLI.0002", "There is no queue named q"), Response::FixConfig, "no queue"),
        (error(401, "APIGW.0301", "verify aksk signature fail"), Response::FixConfig, "clock"),
        (error(400, "DLI.0999", "server error"), Response::Retry, "DLI.0999"),
        ((200, json!({"is_success": false, "message": "busy"})), Response::Retry, "busy"),
        ((302, Value::Null), Response::FixConfig, "302 Found"),
        ((200, json!("<html>")), Response::SuspectData, "not DLI's reply"),
        ((200, json!("x".repeat(5 << 20))), Response::SuspectData, "over 4 MiB"),
    ] {
        assert_fails(add(&scripted(vec![reply]).0, "dt=1/app=a"), response, cause);
    }
}

#[test]
fn only_an_obs_table_of_parquet_is_accepted() {
    let expected = table(Format::Parquet);
    let describe = |key: &str, value: &str| {
        let column = |name, kind, key| json!({"column_name": name, "type": kind, "is_partition_column": key});
        let mut description = json!({
            "is_success": true, "table_type": "EXTERNAL", "data_type": "Parquet",
            "data_location": expected.location,
            "columns": [
                column("TS", "timestamp", false), column("price", "decimal(10,2)", false),
                column("dt", "string", true), column("app", "string", true),
            ],
        });
        description[key] = value.into();
        scripted(vec![(200, description)]).0.table(&expected.name)
    };
    assert_eq!(describe("message", "").unwrap().as_ref(), Some(&expected));
    for (key, value, cause) in [
        ("table_type", "MANAGED", "inside DLI"),
        ("table_type", "VIEW", "is a view"),
        ("data_type", "orc", "stored as orc"),
        ("create_table_sql", "CREATE TABLE t (a int) clustered by (a)", "bucketed"),
    ] {
        assert_fails(describe(key, value), Response::FixConfig, cause);
    }
    let missing = scripted(vec![error(400, "DLI.0002", "There is no table named events")]).0;
    assert_eq!(missing.table(&expected.name).unwrap(), None);
}
