use std::io::Write;
use std::process::Stdio;

use crate::support::{Scratch, numbered, sorted, wait_for};

#[test]
fn shipping_again_ships_only_what_is_new_and_says_so() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..100));
    scratch.expect("ship a.log --to out --multiline off", 0, &["Shipped 100 records", "in 1 part"]);
    scratch.expect("ship a.log --to out --multiline off", 0, &["Nothing new"]);
    scratch.append("a.log", &numbered(100..150));
    scratch.expect("ship ./a.log --to out/ --multiline off", 0, &["Shipped 50 records"]);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..150)));
    scratch.expect("ship a.log --to other --multiline off", 0, &["Shipped 150 records"]);
}

#[test]
fn a_last_record_without_its_newline_is_shipped_whole() {
    let scratch = Scratch::new();
    let log = "2026-03-01 22:00:00 failed\njava.lang.Error\n\tat Main.main";
    scratch.append("a.log", log);
    scratch.expect("ship a.log --to out", 0, &["Shipped 1 record ", "UTC"]);
    assert_eq!(scratch.lines("out"), sorted(log));
}

#[test]
fn standard_input_is_shipped_with_inferred_columns() {
    let scratch = Scratch::new();
    let mut ship = scratch.spawn(
        scratch.command("ship - --parser json --format jsonl --to out").stdin(Stdio::piped()),
    );
    ship.input()
        .write_all(
            b"{\"ts\":\"2026-03-01T22:00:00Z\",\"n\":1}\n{\"ts\":\"2026-03-01T23:00:00Z\",\"n\":2}",
        )
        .unwrap();
    assert!(ship.wait(0).contains("Inferred columns: ts timestamp, n bigint"));
    assert_eq!(
        scratch.buckets("out").keys().collect::<Vec<_>>(),
        ["dt=2026-03-01/hour=22", "dt=2026-03-01/hour=23"]
    );
}

#[test]
fn gzip_on_standard_input_may_have_members_padding_and_a_tail() {
    let member = |text: &str| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(text.as_bytes()).and_then(|()| gzip.finish()).unwrap()
    };
    for tail in [&b""[..], &[0; 100], b"\0not gzip"] {
        let scratch = Scratch::new();
        let mut command = scratch.command("ship - --bucket all --to out");
        let mut ship = scratch.spawn(command.stdin(Stdio::piped()));
        let bytes = [&member("one\n")[..], &[0; 3], &member("two\nthree"), tail].concat();
        ship.input().write_all(&bytes).unwrap();
        assert_eq!(ship.wait(0).contains("left out"), tail.ends_with(b"gzip"));
        assert_eq!(scratch.lines("out"), ["one", "three", "two"]);
    }
}

#[test]
fn a_later_run_keeps_the_columns_that_the_first_inferred() {
    let scratch = Scratch::new();
    scratch.append("a.json", "{\"ts\":1772402400,\"n\":1}\n");
    scratch.append("b.json", "{\"ts\":1772402400,\"n\":\"two\"}\n");
    scratch.run("ship a.json --parser json --format jsonl --to out", 0);
    scratch.expect("ship b.json --parser json --format jsonl --to out", 0, &["n bigint"]);
    assert!(scratch.lines("out").iter().any(|line| line.contains("two")));
}

#[test]
fn rejects_keep_the_whole_record_with_its_cause_and_exit_3() {
    let scratch = Scratch::new();
    let good = "{\"ts\":1772402400,\"n\":1}\n";
    std::fs::write(
        scratch.path("a.json"),
        [good.as_bytes(), b"{\"ts\":1772402400,\"n\":\"x\"}\n{\"n\":\"\xff\"}\n"].concat(),
    )
    .unwrap();
    let ship = "ship a.json --parser json --columns 'ts timestamp, n int' --format jsonl --to out";
    scratch.expect(ship, 3, &["Shipped 1 record", "2 records rejected"]);
    let rejects: Vec<serde_json::Value> = scratch
        .lines("out/_logferry/rejects")
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        (&rejects[0]["offset"], &rejects[0]["record"]),
        (&good.len().into(), &"{\"ts\":1772402400,\"n\":\"x\"}".into())
    );
    assert!(rejects[0]["reason"].as_str().unwrap().contains("int"));
    assert_eq!(rejects[1]["record_base64"], "eyJuIjoi/yJ9");
    scratch.expect(ship, 0, &["Nothing new"]);
}

#[test]
fn a_missing_file_is_named_and_the_others_are_shipped() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..3));
    scratch.expect(
        "ship a.log b.log --to out --multiline off",
        1,
        &["no file matches b.log", "hint: check the path"],
    );
    assert_eq!(scratch.lines("out").len(), 3);
}

#[test]
fn a_destination_that_refuses_loses_nothing() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..10));
    scratch.append("out", "a file is in the way");
    scratch.expect(
        "ship a.log --to out --multiline off",
        1,
        &["10 records kept in the spool", "/out"],
    );
    std::fs::remove_file(scratch.path("out")).unwrap();
    scratch.expect("ship a.log --to out --multiline off", 0, &["Shipped 10 records"]);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..10)));
}

#[test]
fn usage_and_config_errors_have_their_own_exit_codes() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..1));
    scratch.expect("ship a.log", 2, &["--to"]);
    scratch.expect("ship a.log --to out --roll-age 5", 2, &["give a unit"]);
    scratch.expect("ship a.log --to out --parser ngnix", 78, &["did you mean `nginx`?"]);
    scratch.expect("ship a.log --to hdfs://nowhere/logs", 78, &["nowhere", "namenodes"]);
    assert!(!scratch.path("state").exists());
}

#[test]
fn follow_ships_what_arrives_and_commits_the_rest_when_stopped() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..5));
    let ship = scratch.spawn(&mut scratch.command("ship a.log --follow --to out --multiline off"));
    wait_for("the ended hour to be committed", || scratch.lines("out").len() == 5);
    scratch.append("a.log", &numbered(5..9));
    assert!(ship.stop().contains("Shipped 9 records"));
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..9)));
}

#[test]
fn a_glob_over_our_own_destination_and_state_ships_nothing_twice() {
    let scratch = Scratch::new();
    scratch.append("logs/a.log", &numbered(0..5));
    let ship = "ship logs/** --to logs --state-dir logs/state --multiline off";
    scratch.expect(ship, 0, &["Shipped 5 records"]);
    scratch.expect(ship, 0, &["Nothing new"]);
}

#[test]
fn a_start_time_skips_older_records() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..60));
    scratch.expect(
        "ship a.log --to out --multiline off --start 2026-03-01T22:50:00Z",
        0,
        &["50 records filtered out"],
    );
    assert_eq!(scratch.lines("out"), sorted(&numbered(50..60)));
}

#[test]
fn preview_shows_rows_paths_rejects_and_columns_and_writes_nothing() {
    let scratch = Scratch::new();
    scratch
        .append("a.json", "{\"ts\":1772402400,\"app\":\"a/b\",\"m\":\"\\u001b[2J\"}\nnot json\n");
    let shown = [
        "timestamp",
        "\\u{1b}[2J",
        "out/hour=22/app=a%2Fb/part-",
        "not json",
        "columns = \"ts timestamp, app string",
    ];
    scratch.expect("preview a.json --parser json --bucket hour=%H/app={app} --to out", 0, &shown);
    assert!(!scratch.path("state").exists() && !scratch.path("out").exists());
}

#[test]
fn a_stop_ships_all_that_was_taken_from_standard_input() {
    let scratch = Scratch::new();
    let mut ship = scratch.spawn(scratch.command("ship - --follow --to out").stdin(Stdio::piped()));
    let mut input = ship.input();
    input.write_all(numbered(0..3).as_bytes()).unwrap();
    wait_for("the first records", || !scratch.lines("out").is_empty());
    input.write_all(numbered(3..5).as_bytes()).unwrap();
    ship.stop();
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..5)));
}
