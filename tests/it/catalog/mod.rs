//! The catalog stage against scripted servers. tests/system has the real ones.

mod dli;
mod hive;
mod statements;

use logferry::catalog::{self, Partition, Table};
use logferry::model::{Access, Error, Format, Response};

fn table(format: Format) -> Table {
    Table {
        name: "logs.events".parse().unwrap(),
        location: "hdfs://ns1/warehouse/events".to_owned(),
        columns: "ts timestamp, price decimal(10,2)".parse().unwrap(),
        partition_keys: "dt string, app string".parse().unwrap(),
        format,
    }
}

fn partition(directory: &str) -> Partition {
    Partition { directory: directory.to_owned() }
}

fn access(properties: &[(&str, &str)]) -> Access {
    Access {
        properties: properties.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        user: Some("logs".to_owned()),
        access_key_id: Some("id".to_owned()),
        secret_access_key: Some("hunter2".to_owned()),
        ..Access::default()
    }
}

#[track_caller]
fn assert_fails<T>(result: Result<T, Error>, response: Response, cause: &str) {
    let error = result.err().unwrap_or_else(|| panic!("no error about {cause}"));
    assert!(error.to_string().contains(cause), "{error}");
    assert!(!error.to_string().contains("hunter2"), "{error}");
    assert_eq!(error.response, response, "{error}");
}

#[test]
fn a_bad_address_is_refused_offline_without_showing_a_password() {
    for (address, cause) in [
        ("localhost:9083", "write thrift://HOST:9083"),
        ("jdbc:hive2://localhost:10000/;password=hunter2", "`jdbc:hive2://` is not"),
        ("thrift://", "not a metastore URI"),
        ("thrift://localhost:port", "not a metastore URI"),
        ("thrift://me:hunter2@localhost", "not a metastore URI"),
        ("thrift://localhost:1,localhost:2", "`localhost:2` is not"),
        ("dli://region/project", "dli://REGION/PROJECT_ID/QUEUE"),
        ("dli://region/project/queue/more", "not the address of a DLI queue"),
        ("dli://me:hunter2@region/project/queue", "not the address of a DLI queue"),
        ("dli://region/project/queue?endpoint=ftp://localhost", "not the address of a DLI queue"),
        ("dli://region/project/queue?endpont=http://localhost", "not the address of a DLI queue"),
    ] {
        assert_fails(catalog::open(Some(address), &access(&[])), Response::FixConfig, cause);
    }
    assert_fails(catalog::open(None, &access(&[])), Response::FixConfig, "needs a metastore");
}

#[test]
fn site_settings_that_we_cannot_follow_are_named() {
    for (name, value) in [
        ("hive.metastore.use.SSL", "TRUE"),
        ("hive.metastore.client.thrift.transport.mode", "http"),
        ("hive.metastore.client.socket.timeout", "soon"),
        ("hadoop.rpc.protection", "secrecy"),
    ] {
        let access = access(&[(name, value), ("hive.metastore.sasl.enabled", "true")]);
        assert_fails(catalog::open(Some("thrift://localhost"), &access), Response::FixConfig, name);
    }
}

#[test]
fn timeouts_are_read_in_each_of_hives_spellings() {
    for value in ["600", "1800s", "30 sec", "5m", "5min", "1h", "20000ms", "600S", "0"] {
        let access = access(&[("hive.metastore.client.socket.timeout", value)]);
        assert!(catalog::open(Some("thrift://localhost"), &access).is_ok(), "{value}");
    }
}
