//! Object stores: their options offline, their requests against a stand-in, and S3 against MinIO.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use logferry::model::Response;
use logferry::store::{StoreOptions, Stores};

use super::site::Site;
use super::{assert_says, check, content, new_staging, properties, put, stores};

const SECRET: &str = "very-secret-key";

fn keyed(endpoint: &str) -> StoreOptions {
    StoreOptions {
        endpoint: Some(endpoint.to_owned()),
        access_key_id: Some("KEYID".to_owned()),
        secret_access_key: Some(SECRET.to_owned()),
        ..StoreOptions::default()
    }
}

#[test]
fn an_option_that_does_not_suit_the_store_is_refused_by_name() {
    let base = keyed("http://127.0.0.1");
    let some = |text: &str| Some(text.to_owned());
    let cases = [
        ("s3://b", "namenodes", StoreOptions { namenodes: vec!["a:1".into()], ..base.clone() }),
        ("oss://b", "keytab", StoreOptions { keytab: Some("k".into()), ..base.clone() }),
        ("cosn://b", "user", StoreOptions { user: some("u"), ..base.clone() }),
        ("obs://b", "session_token", StoreOptions { session_token: some("t"), ..base.clone() }),
        ("hdfs://b", "endpoint", base.clone()),
        ("s3://b", "access_key_id", StoreOptions { secret_access_key: None, ..base.clone() }),
        ("s3://b", "endpoint", keyed(&format!("https://me:{SECRET}@127.0.0.1"))),
        ("obs://b", "endpoint", keyed("http://127.0.0.1:9000")),
    ];
    for (url, key, options) in cases {
        assert!(!format!("{options:?}").contains(SECRET));
        let error = check(url, options).unwrap_err();
        assert_eq!((error.response, error.key), (Response::FixConfig, Some(key)));
        assert_says(&error, &[key]);
        assert!(!error.to_string().contains(SECRET));
    }
    let misspelt = properties(&[("server_side_encription", "AES256")]);
    let error = check("s3://b", StoreOptions { properties: misspelt, ..base }).unwrap_err();
    assert_says(&error, &["did you mean `server_side_encryption`"]);
}

#[test]
fn a_region_stands_in_for_an_endpoint() {
    for url in ["obs://b/p", "oss://b/p", "cosn://b/p"] {
        let options = StoreOptions { endpoint: None, ..keyed("") };
        assert_says(&check(url, options.clone()).unwrap_err(), &["`region` or `endpoint`"]);
        check(url, StoreOptions { region: Some("nowhere-1".to_owned()), ..options }).unwrap();
    }
}

#[test]
fn a_catalog_gets_the_keys_and_hives_properties() {
    let hive = properties(&[("hive.metastore.uris", "thrift://127.0.0.1:1")]);
    let options = StoreOptions { properties: hive, ..keyed("http://127.0.0.1") };
    let (stores, root) = stores("obs://b/p", options);
    let access = stores.access(&root).unwrap();
    assert_eq!(access.secret_access_key.as_deref(), Some(SECRET));
    assert_eq!(access.properties["hive.metastore.uris"], "thrift://127.0.0.1:1");
}

#[test]
fn a_table_of_unknown_place_gets_the_only_cluster_and_the_only_keys() {
    let namenodes = vec!["127.0.0.1:1".to_owned()];
    let cluster = StoreOptions { namenodes, user: Some("etl".to_owned()), ..Default::default() };
    let defined = [("ns".to_owned(), cluster), ("b".to_owned(), keyed("http://127.0.0.1"))];
    let access = Stores::new(defined.into()).default_access().unwrap();
    assert_eq!([access.user.unwrap(), access.secret_access_key.unwrap()], ["etl", SECRET]);
}

#[test]
fn oss_and_cos_sign_with_the_given_keys_and_write_conditionally() {
    // COS puts the bucket in front of the host, unless the host already starts with it.
    for (url, signature, condition) in [
        ("oss://logs/root", "authorization: OSS KEYID:", "x-oss-forbid-overwrite: true"),
        ("cosn://127/root", "q-ak=KEYID", "x-cos-forbid-overwrite: true"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut options = keyed(&format!("http://{}", listener.local_addr().unwrap()));
        if url.starts_with("oss") {
            options.properties = properties(&[("addressing_style", "path")]);
        }
        let server = thread::spawn(move || {
            ["404 Not Found", "200 OK"].map(|status| {
                let (mut client, _) = listener.accept().unwrap();
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                write!(
                    client,
                    "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
                )
                .unwrap();
                head.join("\n")
            })
        });
        let (stores, root) = stores(url, options);
        put(&*stores.open(&root).unwrap(), "app=a%2Fb/part", b"").unwrap();
        let [_, request] = server.join().unwrap();
        for expected in ["PUT /", "/root/app%3Da%252Fb/part ", signature, condition] {
            assert!(request.contains(expected), "`{expected}` is not in:\n{request}");
        }
    }
}

mod live {
    use super::*;

    #[test]
    #[ignore = "needs MinIO"]
    fn a_dropped_upload_is_aborted() {
        let site = Site::minio();
        let mut upload = site.open().upload(&new_staging(), "a/part").unwrap();
        upload.write_all(&content(11 << 20)).unwrap();
        site.relay.take_requests();
        drop(upload);
        let [request] = &site.relay.take_requests()[..] else { panic!("not one request") };
        assert!(
            request.starts_with("DELETE ") && request.contains("/a/part?uploadId="),
            "{request}"
        );
    }

    #[test]
    #[ignore = "needs MinIO"]
    fn a_wrong_key_or_bucket_is_named() {
        let mut site = Site::minio();
        let (stores, missing) = stores("s3://no-such-bucket/a", site.options.clone());
        let error = put(&*stores.open(&missing).unwrap(), "a/part", b"x").unwrap_err();
        assert_says(&error, &["s3://no-such-bucket/a/a/part", "NoSuchBucket", "create the bucket"]);
        site.options.secret_access_key = Some(SECRET.to_owned());
        for error in [site.open().list("").unwrap_err(), put(&*site.open(), "a", b"x").unwrap_err()]
        {
            assert_eq!(error.response, Response::FixConfig);
            assert_says(&error, &["key"]);
            assert!(!error.to_string().contains(SECRET));
        }
    }
}
