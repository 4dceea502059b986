//! `nginx`, `apache`, `pattern` and `regex`.

use logferry::parse::columns;

use super::rig::{assert_mentions, rig, sample};

const TIME: &str = "[01/Mar/2026:22:00:00 +0000]";

#[test]
fn the_bundled_sample_is_100_rows_over_two_hours() {
    let output = rig(&[("parser", "nginx")]).read(sample("access.log"));
    assert_eq!((output.rows.len(), output.rejects.len()), (100, 0));
    assert!(
        output.times[0].starts_with("2026-03-01T22")
            && output.times[99].starts_with("2026-03-01T23")
    );
}

#[test]
fn odd_nginx_lines_are_rows_with_nothing_dropped() {
    for (client, rest, expected) in [
        ("::1 - -", r#""GET / HTTP/2.0" 304 - "-" "-""#, "::1|~|GET|/|HTTP/2.0|304|~|~|~|~"),
        (
            "a - Ada L",
            r#""GET /a b HTTP/1.1" 400 0 "r" "u""#,
            "a|Ada L|GET|/a b|HTTP/1.1|400|0|r|u|~",
        ),
        (
            "a - -",
            r#""GET /\x22 HTTP/1.1" 200 1 "\xC3\xA9" "a \"b\" \\""#,
            r#"a|~|GET|/"|HTTP/1.1|200|1|é|a "b" \|~"#,
        ),
        (
            "a - -",
            r#""GET / HTTP/1.1" 200 1 "say "hi" twice" "u""#,
            r#"a|~|GET|/|HTTP/1.1|200|1|say "hi" twice|u|~"#,
        ),
        (
            "a - -",
            r#""\x16\x03\x01 \xFC" 400 157 "-" "-""#,
            r"a|~|~|\x16\x03\x01 \xFC|~|400|157|~|~|~",
        ),
        ("a - -", r#""" 400 0 "" """#, "a|~|~||~|400|0|||~"),
        (
            "a - -",
            r#""GET /" 200 1 "-" "u" "10.0.0.1" rt=0.2"#,
            r#"a|~|GET|/|~|200|1|~|u|"10.0.0.1" rt=0.2"#,
        ),
        ("a - -", r#""GET / HTTP/1.0" 200 1"#, "a|~|GET|/|HTTP/1.0|200|1|~|~|~"),
        ("a - -", r#""GET / HTTP/1.0" 200 1 0.2 "x""#, r#"a|~|GET|/|HTTP/1.0|200|1|~|~|0.2 "x""#),
    ] {
        let rows = rig(&[("parser", "nginx")]).rows(format!("{client} {TIME} {rest}"));
        assert_eq!(rows, [format!("2026-03-01 22:00:00|{expected}")]);
    }
}

#[test]
fn a_rejected_line_leaves_nothing_in_the_rows_around_it() {
    let line = |status: &str| format!("a - u {TIME} \"GET /{status} HTTP/1.1\" {status} 1\n");
    let rig = rig(&[("parser", "nginx"), ("columns", "path string, status int")]);
    let output = rig.read([line("200"), line("abc"), "junk\n".into(), line("404")].concat());
    assert_eq!(output.rows, ["/200|200", "/404|404"]);
    assert_eq!(output.reasons()[0], "column `status`: `abc` does not fit int");
    assert_mentions(output.reasons()[1], "not an nginx access log line");
    assert_eq!(
        (output.rejects[1].offset as usize, &output.rejects[1].record[..]),
        (2 * line("200").len(), &b"junk"[..])
    );
}

#[test]
fn apache_reads_its_common_combined_and_virtual_host_formats() {
    let rig = rig(&[
        ("parser", "apache"),
        ("columns", "vhost string, remote_addr string, remote_user string, path string, bytes int"),
    ]);
    assert_eq!(
        rig.rows(sample("apache.log")),
        [
            "~|203.0.113.7|~|/index.html|5120",
            "~|203.0.113.9|alice|/login|~",
            "~|2001:db8::1|~|/search?q=\"lamp\"|871",
            "shop.example.com:443|198.51.100.4|~|/cart|196",
            "~|198.51.100.23|~|/|0",
        ]
    );
}

#[test]
fn a_log_format_is_taken_as_it_is_pasted() {
    let bare = r#"$remote_addr [$time_local] "$request" $status $upstream_addr ${request_time}"#;
    let strings = "'$remote_addr [$time_local] '  # who and when\n  '\"$request\" $status $upstream_addr ${request_time}'";
    for pattern in [bare, strings, &format!("log_format main escape=default {strings};\n")] {
        let rig = rig(&[("pattern", pattern)]);
        assert_eq!(
            columns(&rig.options).unwrap().to_string(),
            "remote_addr string, time_local timestamp, request string, status int, upstream_addr string, request_time double, rest string"
        );
        assert_eq!(
            rig.rows(format!("::1 {TIME} \"GET / HTTP/1.1\" 502 a:80, b:80 : c:80 0.250 more")),
            ["::1|2026-03-01 22:00:00|GET / HTTP/1.1|502|a:80, b:80 : c:80|0.25|more"]
        );
    }
}

#[test]
fn a_pattern_copes_with_padding_and_a_space_in_the_time() {
    let rig = rig(&[("pattern", "$time $level $_ $message"), ("multiline", "timestamp")]);
    assert_eq!(
        rig.rows("2026-03-01 22:00:00,5 INFO  [main] a b\n c\n"),
        ["2026-03-01 22:00:00.5|INFO|a b\n c"]
    );
}

#[test]
fn the_named_groups_of_a_regex_are_typed_by_columns() {
    let keys = [
        ("regex", r"^(?<when>\d+) (?<n>\S+)(?: (?<Note>.+))?"),
        ("columns", "n int, note string"),
        ("time_field", "when"),
    ];
    let output = rig(&keys).read("1772402400 7 a\n1772402401 8\nnope\n");
    assert_eq!(output.rows, ["7|a", "8|~"]);
    assert_eq!(output.times[1], "2026-03-01T22:00:01Z");
    assert_eq!(output.reasons(), ["does not match the regex"]);
}

#[test]
fn bad_options_name_their_cause() {
    for (keys, cause) in [
        (&[("parser", "ngnix")][..], "did you mean `nginx`?"),
        (&[("parser", "json")], "needs `columns`"),
        (&[("parser", "nginx"), ("pattern", "$a")], "alternatives"),
        (&[("parser", "nginx"), ("columns", "stauts int")], "did you mean `status`?"),
        (&[("parser", "nginx"), ("time_field", "when")], "no field `when`"),
        (&[("parser", "syslog"), ("capture", "host")], "name of a parsed field"),
        (&[("parser", "csv"), ("multiline", "^a")], "does not apply"),
        (&[("pattern", " [] ")], "single quotes"),
        (&[("pattern", "$a $b")], "time_field"),
        (&[("regex", "(a)")], "no named group"),
        (&[("regex", "(")], "not valid"),
        (&[("multiline", "(")], "not a valid regex"),
        (&[("envelope", "dockr")], "did you mean `docker`?"),
        (&[("encoding", "ebcdic")], "WHATWG"),
        (&[("time_zone", "Mars/Base")], "IANA"),
        (&[("time_format", "yyyy-MM-dd")], "strftime"),
        (&[("time_format", "epoch_millis")], "epoch_ms"),
    ] {
        assert_mentions(&rig(keys).refusal(""), cause);
    }
}
