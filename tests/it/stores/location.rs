//! The URLs of destinations.

use logferry::store::Location;

use super::assert_says;

#[test]
fn every_spelling_has_one_form_that_reads_back() {
    for (text, expected) in [
        ("/data//logs/./", "file:///data/logs"),
        ("file:/data/a%2Fb", "file:///data/a%2Fb"),
        ("file://localhost/data/a b#c?", "file:///data/a b#c?"),
        ("/data/http://x", "file:///data/http:/x"),
        ("HDFS://HDFS42143/warehouse/", "hdfs://HDFS42143/warehouse"),
        ("hdfs://nn_1:8020", "hdfs://nn_1:8020/"),
        ("hdfs://[::1]:8020/a@b", "hdfs://[::1]:8020/a@b"),
        ("hdfs:///logs", "hdfs:///logs"),
        ("s3a://bucket/a", "s3://bucket/a"),
        ("cosn://bucket-125/", "cosn://bucket-125/"),
    ] {
        let location = Location::parse(text).unwrap();
        assert_eq!(location.to_string(), expected);
        assert_eq!(Location::parse(expected).unwrap(), location);
    }
}

#[test]
fn a_relative_path_is_made_absolute() {
    let location = Location::parse("./out:1").unwrap();
    assert_eq!(location.local_path().unwrap(), std::env::current_dir().unwrap().join("out:1"));
    assert_eq!(location.authority(), None);
}

#[test]
fn a_metastore_gets_hadoops_scheme() {
    let partition = Location::parse("s3://bucket").unwrap().join("t/app=a%2Fb/");
    assert_eq!(partition.hadoop_url(), "s3a://bucket/t/app=a%2Fb");
}

#[test]
fn a_wrong_url_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "empty"),
        ("hfds://ns/a", "did you mean `hdfs`"),
        ("hdfs:/ns/a", "write hdfs://NAME/PATH"),
        ("s3:///a", "names no cluster or bucket"),
        ("file://data/logs", "three slashes"),
        ("hdfs://nn:port/a", "HOST:PORT"),
        ("hdfs://a:8020,b:8020/a", "`namenodes`"),
        ("hdfs://ns/a/../b", "`..`"),
    ] {
        assert_says(&Location::parse(text).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_key_in_a_url_is_refused_and_not_repeated() {
    for text in ["s3://ID:hunter2@bucket/a", "s3://ID:hunter2/more@bucket/a"] {
        let error = Location::parse(text).unwrap_err().to_string();
        assert!(error.contains("[stores.NAME]") && !error.contains("hunter2"), "{error}");
    }
}
