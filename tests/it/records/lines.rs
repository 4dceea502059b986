//! `syslog`, `log4j` and `logfmt`.

use super::rig::{assert_mentions, rig, sample};

#[test]
fn syslog_reads_both_rfcs_and_the_files_of_rsyslog() {
    assert_eq!(
        rig(&[("parser", "syslog")]).rows(sample("syslog.log")),
        [
            "2026-03-01 22:00:01|web-17|CRON|4211|~|~|~|~|(root) CMD (run-parts /etc/cron.hourly)",
            "2026-03-01 22:12:45.123456|web-17|kernel|~|~|~|~|~|[ 8012.551] eth0: link up",
            "2026-03-01 22:30:00|web-17|sshd|977|auth|info|~|~|Accepted publickey for deploy",
            r#"2026-03-01 23:05:09.003|web-17|billing|8710|local4|notice|ID47|[order@32473 id="81" note="a \"b\" c\]"]|invoice sent"#,
            "2026-03-01 23:06:00|web-17|billing|~|user|info|~|~|idle",
        ]
    );
}

#[test]
fn syslog_needs_neither_a_host_nor_a_tag() {
    let rig = rig(&[("parser", "syslog"), ("columns", "host string, app string, message string")]);
    for (rest, expected) in [
        ("su: failed", "~|su|failed"),
        ("PM last message repeated 2 times", "PM|~|last message repeated 2 times"),
        ("::1 postfix/smtpd[7]:", "::1|postfix/smtpd|"),
    ] {
        assert_eq!(rig.rows(format!("Mar  1 10:00:00 {rest}")), [expected]);
    }
    assert_mentions(rig.read("<999>Mar  1 10:00:00 a b: c").reasons()[0], "priority");
    assert_mentions(rig.read("<9>1 - a b c d - e").reasons()[0], "no time");
}

#[test]
fn log4j_reads_the_usual_layouts() {
    let columns = "level string, thread string, logger string, context string, message string";
    for (line, expected) in [
        ("@ INFO [main] a.B - hi - there\n\tat x", "INFO|main|a.B|~|hi - there\n\tat x"),
        ("@ [pool [1] x] WARN  a.B - hi", "WARN|pool [1] x|a.B|~|hi"),
        ("@ INFO org.apache.hadoop.Node: hi: there", "INFO|~|org.apache.hadoop.Node|~|hi: there"),
        ("[@] INFO hi there (kafka.Log)", "INFO|~|~|~|hi there (kafka.Log)"),
        ("@  INFO 42 --- [shop] [   main] a.B    : hi", "INFO|main|a.B|42 shop|hi"),
        ("@ INFO  a.B     [] - hi", "INFO|~|a.B|~|hi"),
        ("@ - a.b - ERROR - hi", "ERROR|~|a.b|~|hi"),
        ("@ - ERROR - a.b - hi", "ERROR|~|a.b|~|hi"),
        ("@ INFO [t] [trace-9] B - hi", "INFO|t|B|trace-9|hi"),
        ("INFO  [main] @ B.java:7 - hi", "INFO|main|B.java:7|~|hi"),
        ("@ ERROR failed: no disk", "ERROR|~|~|~|failed: no disk"),
        (
            "\x1b[2m@\x1b[0;39m \x1b[32m INFO\x1b[0m \x1b[2m[main]\x1b[0m a.B\x1b[0m : hi",
            "INFO|main|a.B|~|hi",
        ),
        ("@ INFO - hi", "INFO|~|~|~|hi"),
        ("@ no error here", "~|~|~|~|no error here"),
    ] {
        let file = line.replace('@', "2026-03-01 22:00:00,123");
        assert_eq!(
            rig(&[("parser", "log4j"), ("columns", columns)]).rows(file),
            [expected],
            "{line}"
        );
    }
}

#[test]
fn a_banner_ahead_of_log4j_is_a_row_at_the_time_of_the_next() {
    let rows = rig(&[("parser", "log4j")]).rows("INFO banner\n2026-03-01 22:00:00 INFO hi\n");
    assert_eq!(
        rows,
        ["2026-03-01 22:00:00|~|~|~|~|INFO banner", "2026-03-01 22:00:00|INFO|~|~|~|hi"]
    );
}

#[test]
fn logfmt_reads_quotes_flags_and_empty_values() {
    let rig = rig(&[("parser", "logfmt"), ("columns", "user_id int, msg string, retry boolean")]);
    assert_eq!(
        rig.rows(sample("logfmt.log")),
        [
            "17|signed in|~",
            "4|field \"sku\" missing|true",
            "~|订单已创建|~",
            "90210|line one\nline two|~"
        ]
    );
    assert_eq!(rig.rows(r#"ts=1772402400 msg="\x1b \"a\"" retry=no"#), [r#"~|\x1b \"a\"|false"#]);
    assert_mentions(rig.read("plain words").reasons()[0], "no key=value pair");
    assert_mentions(rig.read("ts=1772402400 msg=\"open").reasons()[0], "does not close");
}
