//! JSON, the column types, and inferred columns.

use logferry::parse::{Wanted, available, infer_columns};

use super::rig::{READ_AT, Rig, assert_mentions, rig, sample};

fn json(columns: &str) -> Rig {
    rig(&[("parser", "json"), ("columns", columns)])
}

fn record(members: &str) -> String {
    format!("{{\"ts\":1772402400,{members}}}\n")
}

#[test]
fn json_keys_match_in_any_order_case_or_spelling() {
    let file = [
        r#""level":"a","http_status":200,"n":1"#,
        r#""N":"2","HTTP.Status":201,"@Level":"b""#,
        r#" "http" : { "other":[1,{"status":0}], "status":202 } , "le\u0076el":"\u00e9\n", "n":null "#,
        r#""level":{"a": [1]},"n":4,"n":5"#,
    ];
    assert_eq!(
        json("level string, http_status int, n bigint").rows(file.map(record).concat()),
        ["a|200|1", "b|201|2", "é\n|202|~", r#"{"a": [1]}|~|4"#]
    );
}

#[test]
fn two_hundred_keys_in_varying_order_each_find_their_column() {
    let columns: Vec<String> = (0..200).map(|n| format!("key_{n} int")).collect();
    let mut members: Vec<String> = (0..200).map(|n| format!("\"key_{n}\":{n}")).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut file = String::new();
    for line in 0..50 {
        random.shuffle(&mut members);
        let unique: String = (0..200).map(|n| format!("\"k{line}_{n}\":0,")).collect();
        file += &record(&(unique + &members.join(",")));
    }
    let expected: Vec<String> = (0..200).map(|n| n.to_string()).collect();
    assert_eq!(json(&columns.join(",")).rows(file), vec![expected.join("|"); 50]);
}

#[test]
fn every_hive_type_takes_what_fits_and_rejects_the_rest() {
    for (kind, fits, shown, misfit) in [
        ("boolean", "\"TRUE\"", "true", "2"),
        ("tinyint", "-128", "-128", "128"),
        ("smallint", "1e3", "1000", "32768"),
        ("int", "\" 7.0\"", "7", "7.5"),
        ("bigint", "-9223372036854775808", "-9223372036854775808", "9223372036854775808"),
        ("bigint", "\"\"", "~", "\"-\""),
        ("float", "0.1", "0.1", "1e39"),
        ("double", "-Infinity", "-Infinity", "true"),
        ("decimal(5,2)", "12.345", "12.35", "1000"),
        ("varchar(2)", "\"订单\"", "订单", "\"abc\""),
        ("char(2)", "\"a  \"", "a", "123"),
        ("date", "\"2026-03-01T23:30:00-08:00\"", "2026-03-01", "\"2026-02-30\""),
        ("timestamp", "\"1969-12-31 23:59:59\"", "1969-12-31 23:59:59", "[]"),
    ] {
        let file = [misfit, fits].map(|value| record(&format!("\"v\":{value}"))).concat();
        let output = json(&format!("v {kind}")).read(file);
        assert_eq!(output.rows, [shown], "{kind}");
        assert_mentions(output.reasons()[0], "column `v`");
    }
    assert_eq!(json("v binary, w string").rows(record(r#""v":"hi","w":1.50"#)), ["aGk=|1.50"]);
}

#[test]
fn broken_json_is_a_reject() {
    for bad in [
        r#""a":01"#,
        r#""a":1."#,
        r#""a":tru"#,
        r#""a":1,"#,
        r#""a" 1"#,
        r#""a":"\q""#,
        r#""a":[1"#,
        r#""a":1} {"b":2"#,
        "\"a\":\"\t\"",
    ] {
        assert_mentions(json("a string").read(record(bad)).reasons()[0], "not valid JSON");
    }
    let deep = record(&format!("\"a\":{}{}", "[".repeat(100_000), "]".repeat(100_000)));
    assert_mentions(json("a string").read(deep).reasons()[0], "not valid JSON");
    assert_mentions(json("a string").read("[1]").reasons()[0], "not a JSON object");
    assert_mentions(json("a string").read("{\"a\":1}").reasons()[0], "set time_field");
}

#[test]
fn extra_keeps_what_no_column_takes() {
    let file = [r#""n":1,"a":{"b":2}"#, r#""n":"x","a":{"b":2,"c":[3]},"New":NaN,"z":null"#];
    assert_eq!(
        json("ts timestamp, n int, a_b int, _extra string").rows(file.map(record).concat()),
        [
            "2026-03-01 22:00:00|1|2|~",
            r#"2026-03-01 22:00:00|~|2|{"n":"x","a":{"c":[3]},"New":"NaN","z":null}"#
        ]
    );
    let logfmt = rig(&[("parser", "logfmt"), ("columns", "n int, _extra string")]);
    assert_eq!(
        logfmt.rows(r#"ts=1772402400 n=1 q="a\"b""#),
        [r#"1|{"ts":"1772402400","q":"a\"b"}"#]
    );
}

#[test]
fn columns_are_inferred_from_the_values() {
    for (parser, head, expected) in [
        (
            "json",
            sample("events.jsonl"),
            "ts timestamp, level string, user_id bigint, latency_ms double, cached boolean, message string, http string",
        ),
        (
            "logfmt",
            sample("logfmt.log"),
            "ts timestamp, level string, user_id bigint, latency_ms double, msg string, retry boolean",
        ),
        (
            "csv",
            sample("orders.csv"),
            "ts timestamp, customer string, quantity bigint, price double, ships_on date, note string",
        ),
        (
            "csv",
            b"a,b,c,d\n1.5E+01,NaN,n/a,04.03.2026\n2,1.5,7,\n".into(),
            "a double, b double, c bigint, d date",
        ),
        (
            "csv",
            b"time,zip,id,big,none\n1772402400,01234,12e4,99999999999999999999,\n".into(),
            "time timestamp, zip string, id string, big string, none string",
        ),
        (
            "json",
            br#"{"@Timestamp":1772402400,"n":"5","id":1772402400}
{"cut":"#
                .into(),
            "timestamp timestamp, n string, id bigint",
        ),
    ] {
        let schema = infer_columns(&rig(&[("parser", parser)]).options, &[&head]).unwrap();
        assert_eq!(schema.to_string(), format!("{expected}, _extra string"));
    }
    let error = infer_columns(&rig(&[("parser", "json")]).options, &[b"plain text\n"]).unwrap_err();
    assert_mentions(&error.to_string(), "not a JSON object");
}

#[test]
fn the_file_the_host_and_captures_are_fields() {
    let mut rig = rig(&[("capture", "service")]);
    assert_eq!(
        available(&rig.options).unwrap().to_string(),
        "ts timestamp, line string, service string, _file string, _host string"
    );
    rig.wanted.extras = vec!["_file".into(), "_host".into(), "service".into()];
    assert_eq!(
        rig.rows("1772402400 a"),
        ["2026-03-01 22:00:00|1772402400 a|cart|/logs/cart/a.log|web-17"]
    );
}

#[test]
fn a_record_cannot_overwrite_a_capture_or_the_host() {
    let rig = rig(&[
        ("parser", "json"),
        ("capture", "service"),
        ("columns", "service string, _host string"),
    ]);
    assert_eq!(rig.rows(record(r#""service":"x","_host":"y""#)), ["cart|web-17"]);
}

#[test]
fn text_output_fills_only_the_wanted_fields_and_needs_a_time_only_if_asked() {
    let mut rig = rig(&[("parser", "json")]);
    rig.wanted =
        Wanted { fields: Some(vec!["App".into()]), extras: vec!["a.b".into()], time: false };
    let output = rig.read(r#"{"app":"x","a":{"b":7},"ts":"never"}"#);
    assert_eq!((output.rows, output.times), (vec!["x|7".into()], vec![READ_AT.into()]));
}
