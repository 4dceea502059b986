use crate::support::{Scratch, numbered, sorted};

const BY_APP: &str = "ship a.json --parser json --format text --bucket app={app} --to out";

#[test]
fn records_either_side_of_an_hour_in_one_block_go_to_their_own_hours() {
    let scratch = Scratch::new();
    scratch.append(
        "a.log",
        "2026-03-01T10:59:59Z a\n2026-03-01T11:00:01Z b\n2026-03-01T10:59:59.999Z c\n",
    );
    scratch
        .run("ship a.log --to out --multiline off --bucket %d/%H --bucket-zone Asia/Shanghai", 0);
    let counts: Vec<_> = scratch
        .buckets("out")
        .into_iter()
        .map(|(directory, lines)| (directory, lines.len()))
        .collect();
    assert_eq!(counts, [("01/18".to_owned(), 2), ("01/19".to_owned(), 1)]);
}

#[test]
fn a_backfill_over_a_thousand_unordered_hours_gives_one_part_a_bucket() {
    let scratch = Scratch::new();
    let line = |number: i64| {
        let time =
            jiff::Timestamp::from_second(1_772_402_400 + number * 617 % 1000 * 3600).unwrap();
        format!("{time} {number} {}\n", "x".repeat(1500))
    };
    scratch.append("a.log", &(0..10_000).map(line).collect::<String>());
    scratch.expect("ship a.log --to out --multiline off --bucket %FT%H", 0, &["in 1,000 parts"]);
    for (directory, lines) in scratch.buckets("out") {
        assert_eq!(lines.iter().filter(|line| line.starts_with(&directory)).count(), 10);
    }
}

#[test]
fn awkward_field_values_stay_inside_the_root_and_visible_or_are_rejected() {
    let scratch = Scratch::new();
    for value in ["a/b", "..", "_x", "", &"y".repeat(300)] {
        scratch.append("a.json", &format!("{{\"app\":\"{value}\"}}\n"));
    }
    scratch.expect(&BY_APP.replace("app={app}", "{app}"), 3, &["1 record rejected", "255 bytes"]);
    let directories: Vec<_> = scratch.buckets("out").into_keys().collect();
    assert_eq!(directories, ["%2E.", "%5F_HIVE_DEFAULT_PARTITION__", "%5Fx", "a%2Fb"]);
}

#[test]
fn a_field_with_endless_values_gives_rejects_and_one_warning() {
    let scratch = Scratch::new();
    scratch.append(
        "a.json",
        &(0..50_000).map(|number| format!("{{\"app\":{number}}}\n")).collect::<String>(),
    );
    let output = scratch.run(BY_APP, 3);
    assert_eq!(output.matches("raise `max_buckets`").count(), 1, "{output}");
    // Twice as many if the hour turned meanwhile.
    let parts = scratch.parts("out").len();
    assert!((1000..=2000).contains(&parts), "{parts}");
    assert_eq!(parts + scratch.lines("out/_logferry/rejects").len(), 50_000);
}

#[test]
fn values_in_steady_use_are_not_new_after_a_restart() {
    let scratch = Scratch::new();
    for values in [0..3, 0..6, 0..9] {
        let lines: String = values.map(|number| format!("{{\"app\":{number}}}\n")).collect();
        scratch.append("a.json", &lines);
        scratch.run(&format!("{BY_APP} --max-buckets 3"), 0);
    }
    assert_eq!(scratch.buckets("out").len(), 9);
}

#[test]
fn the_repeated_hour_follows_file_order_across_runs() {
    let scratch = Scratch::new();
    let ship = "ship a.log --to out --multiline off --time-zone America/New_York --bucket %H";
    for lines in [
        "2026-11-01 01:10:00 a\n2026-11-01 01:50:00 b\n",
        "2026-11-01 01:05:00 c\n",
        "2026-11-01 01:55:00 d\n",
    ] {
        scratch.append("a.log", lines);
        scratch.run(ship, 0);
    }
    assert_eq!(scratch.buckets("out")["06"], ["2026-11-01 01:05:00 c", "2026-11-01 01:55:00 d"]);
}

#[test]
fn parts_are_cut_at_roll_size() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..250_000));
    scratch.run("ship a.log --to out --multiline off --compression none --roll-size 2MiB", 0);
    let parts: Vec<_> = scratch
        .parts("out")
        .iter()
        .map(|part| std::fs::read_to_string(scratch.path("out").join(part)).unwrap())
        .collect();
    assert!(parts.iter().all(|part| part.len() < 4 << 20));
    assert!(parts.iter().filter(|part| part.len() < 2 << 20).count() <= 1);
    assert_eq!(sorted(&parts.concat()), sorted(&numbered(0..250_000)));
}

#[test]
fn a_column_that_a_directory_would_hide_is_refused() {
    let scratch = Scratch::new();
    scratch.append("a.json", "{\"ts\":1772402400,\"hour\":7}\n");
    scratch.expect("ship a.json --parser json --to out", 78, &["would hide the column `hour`"]);
}
