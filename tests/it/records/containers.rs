//! The CRI and Docker envelopes.

use logferry::model::{Ending, Framer};

use super::rig::{assert_mentions, rig, sample};

#[test]
fn cri_lines_are_rejoined_for_each_stream_and_the_inner_time_wins() {
    assert_eq!(
        rig(&[("envelope", "cri")]).rows(sample("cri.log")),
        [
            "2026-03-01 21:59:59.9|2026-03-01 21:59:59,900 INFO ready|stdout",
            "2026-03-01 22:10:00.05|2026-03-01 22:10:00,050 INFO a long line, rejoined|stdout",
            "2026-03-01 22:10:00.2|warning: low memory|stderr",
            "2026-03-01 22:59:59.99|2026-03-01 22:59:59,990 ERROR failed\n    at Main.run(Main.java:7)|stdout",
        ]
    );
}

#[test]
fn docker_lines_are_rejoined_for_each_stream_and_date_what_has_no_time() {
    let keys =
        [("envelope", "docker"), ("parser", "json"), ("columns", "msg string, stream string")];
    let output = rig(&keys).read(sample("docker.log"));
    assert_eq!(output.reasons(), [""; 0]);
    assert_eq!(output.rows, ["ready|stdout", "a long line, rejoined|stdout", "low memory|stderr"]);
    assert_eq!(
        output.times,
        ["2026-03-01T21:59:59Z", "2026-03-01T22:10:00.1Z", "2026-03-01T22:10:00.2Z"]
    );
}

#[test]
fn no_block_ends_between_the_pieces_of_a_line() {
    let lines =
        ["stdout F a", "stdout P b", "stderr P c", "stdout F d", "stderr F e", "stdout F f"];
    let file = lines.map(|line| format!("2026-03-01T22:00:00Z {line}\n")).concat();
    let (parser, width) = (rig(&[("envelope", "cri")]).parser(), file.len() / lines.len());
    let dialect = parser.sniff(file.as_bytes(), Ending::Quiet).unwrap().unwrap();
    let whole = |lines: usize| {
        parser.whole_records(&dialect, &file.as_bytes()[..lines * width], Ending::Quiet) / width
    };
    assert_eq!([1, 2, 3, 4, 5, 6].map(whole), [1, 1, 1, 1, 5, 6]);
}

#[test]
fn a_character_that_the_runtime_split_is_whole_again() {
    let file = b"2026-03-01T22:00:00Z stdout P caf\xc3\n2026-03-01T22:00:01Z stdout F \xa9\n";
    assert_eq!(rig(&[("envelope", "cri")]).rows(file), ["2026-03-01 22:00:00|café|stdout"]);
}

#[test]
fn a_line_outside_the_envelope_is_a_reject() {
    for envelope in ["cri", "docker"] {
        let output = rig(&[("envelope", envelope)]).read("2026-03-01T22:00:00Z hello\n");
        assert_mentions(output.reasons()[0], "`envelope`");
        assert_eq!(output.rejects[0].record, b"2026-03-01T22:00:00Z hello");
    }
}
