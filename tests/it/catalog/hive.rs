//! What the Thrift client does with servers that misbehave.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use logferry::catalog::{self, Catalog, Table};
use logferry::model::{Format, Response, Result};
use thrift::protocol::{TBinaryInputProtocol, TInputProtocol, TType};

use super::{access, assert_fails, partition, table};

/// A server whose `answer` is given the header for its reply to each call.
/// The receiver gets the name of each method called.
fn server(answer: impl Fn(Vec<u8>, &mut TcpStream) + Send + 'static) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("thrift://{}", listener.local_addr().unwrap());
    let (called, calls) = channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut input = TBinaryInputProtocol::new(stream.try_clone().unwrap(), true);
            while let Ok(call) = input.read_message_begin() {
                input.skip(TType::Struct).unwrap();
                let sequence = call.sequence_number.to_be_bytes();
                let header = [&b"\x80\x01\0\x02"[..], &text(&call.name), &sequence].concat();
                let _ = called.send(call.name.clone());
                match call.name.as_str() {
                    "set_ugi" => stream.write_all(&[header, vec![0]].concat()).unwrap(),
                    _ => answer(header, &mut stream),
                }
            }
        }
    });
    (uri, calls)
}

fn replying(result: Vec<u8>) -> (String, Receiver<String>) {
    server(move |header, stream| drop(stream.write_all(&[header, result.clone()].concat())))
}

fn text(value: &str) -> Vec<u8> {
    [&(value.len() as u32).to_be_bytes(), value.as_bytes()].concat()
}

fn exception(number: u8, message: &str) -> Vec<u8> {
    [&[12, 0, number, 11, 0, 1][..], &text(message), &[0, 0]].concat()
}

fn no_such_table() -> (String, Receiver<String>) {
    replying(exception(2, "no such table"))
}

fn open(uris: &str, timeout: &str) -> Arc<dyn Catalog> {
    let properties = [
        ("hive.metastore.uris", uris),
        ("hive.metastore.uri.selection", "SEQUENTIAL"),
        ("hive.metastore.client.socket.timeout", timeout),
    ];
    catalog::open(None, &access(&properties)).unwrap()
}

fn look_up(catalog: &Arc<dyn Catalog>) -> Result<Option<Table>> {
    catalog.table(&"logs.events".parse().unwrap())
}

#[test]
fn failover_passes_failing_servers_and_stays_with_the_one_that_answers() {
    let (closing, _) = server(|_, stream| stream.shutdown(std::net::Shutdown::Both).unwrap());
    let (ailing, ailing_calls) = replying(exception(1, "the database is down"));
    let (healthy, healthy_calls) = no_such_table();
    let catalog = open(&format!("{closing}, {ailing},\n    {healthy}/,"), "60s");
    assert_eq!([look_up(&catalog).unwrap(), look_up(&catalog).unwrap()], [None, None]);
    assert_eq!(ailing_calls.try_iter().collect::<Vec<_>>(), ["set_ugi", "get_table_req"]);
    assert_eq!(healthy_calls.try_iter().count(), 4);
}

#[test]
fn when_all_fail_each_is_named_on_one_line() {
    let (first, _) = replying(exception(1, "pool\x1b[2J exhausted\n\tat org.apache.Pool"));
    let (second, _) = replying(exception(1, "lock wait"));
    let expected = format!("{first}: pool\\u{{1b}}[2J exhausted; {second}: lock wait");
    assert_fails(look_up(&open(&format!("{first},{second}"), "60")), Response::Retry, &expected);
}

#[test]
fn a_missing_permission_needs_an_operator_and_no_failover() {
    let (refusing, _) = replying(exception(1, "AccessControlException: Permission denied"));
    let (other, calls) = no_such_table();
    let catalog = open(&format!("{refusing},{other}"), "60");
    assert_fails(look_up(&catalog), Response::FixConfig, "Permission denied");
    assert_eq!(calls.try_iter().count(), 0);
}

#[test]
fn neither_silence_nor_a_trickle_outlasts_the_deadline() {
    let (silent, _) = server(|_, stream| drop(stream.read(&mut [0])));
    let (trickling, _) = server(|header, stream| {
        let _ = stream.write_all(&header);
        while stream.write_all(&[2, 0, 9, 1]).is_ok() {
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    for uri in [silent, trickling] {
        assert_fails(look_up(&open(&uri, "300ms")), Response::Retry, "no answer within 300ms");
    }
}

#[test]
fn replies_past_each_limit_are_refused() {
    let megabyte = [&[11, 0, 9][..], &text(&"x".repeat(1 << 20))].concat();
    for (result, cause) in [
        (vec![11, 0, 0, 0x7f, 0xff, 0xff, 0xff], "exceeds maximum"),
        (megabyte.repeat(9), "over 8 MiB"),
        ([vec![15, 0, 0, 2, 0, 4, 0, 0], vec![1; 1 << 18]].concat(), "over 200000 values"),
        ([vec![15, 0, 0], [15, 0, 0, 0, 1].repeat(100_000)].concat(), "32 levels"),
    ] {
        assert_fails(look_up(&open(&replying(result).0, "120")), Response::SuspectData, cause);
    }
}

#[test]
fn a_web_server_is_not_taken_for_a_metastore() {
    let (uri, _) = server(|_, stream| drop(stream.write_all(b"HTTP/1.1 400 Bad Request\r\n")));
    assert_fails(look_up(&open(&uri, "60")), Response::SuspectData, "not a metastore's reply");
}

#[test]
fn random_replies_give_errors_and_no_panic() {
    let seed = fastrand::u64(..);
    println!("seed {seed}");
    let random = std::sync::Mutex::new(fastrand::Rng::with_seed(seed));
    let (uri, _) = server(move |mut reply, stream| {
        let mut random = random.lock().unwrap();
        let likely = [0, 0, 0, 0, 0, 1, 1, 2, 7, 8, 10, 11, 12, 12, 13, 14, 15, 16, 255];
        reply.extend([12, 0, 0]);
        reply.extend((0..64).map(|_| random.choice(likely).unwrap()));
        let _ = stream.write_all(&reply).and(stream.shutdown(std::net::Shutdown::Write));
    });
    let catalog = open(&uri, "60");
    for _ in 0..300 {
        assert!(look_up(&catalog).is_err());
    }
}

#[test]
fn a_directory_that_does_not_fit_the_keys_never_reaches_the_server() {
    let (uri, calls) = no_such_table();
    let catalog = open(&uri, "60");
    for directory in ["dt=1", "app=a/dt=1", "dt=1/a", "dt=1/app=", "dt=1/app=a/x=2", ""] {
        let added = catalog.add_partitions(&table(Format::Parquet), &[partition(directory)]);
        assert_fails(added, Response::FixConfig, "does not fit the partition keys (dt, app)");
    }
    assert_eq!(calls.try_iter().count(), 0);
}
