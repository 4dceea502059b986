//! Where records begin and end, in any encoding.

use std::sync::Arc;

use logferry::model::{BLOCK_BYTES, Block, Ending, Framer};
use logferry::parse::Previous;

use super::rig::{READ_AT, assert_mentions, rig, sample, utf16};

const TRACE: &str =
    "2026-03-01 22:00:00 ERROR 失败\njava.io.IOException\n\tat A.a(A.java:1)\n\n\tat B.b(B.java:2)";
const NEXT: &str = "2026-03-01 23:00:00 INFO fine";

fn two_records() -> String {
    format!("{TRACE}\n{NEXT}\n")
}

#[test]
fn half_a_line_and_half_a_character_wait_for_the_rest() {
    let (file, rig) = (two_records(), rig(&[("multiline", "off"), ("time_field", "arrival")]));
    let every_length = (0..file.len()).map(|length| (length, Ending::Quiet));
    let output = rig.read_growing(&rig.parser(), file.as_bytes(), every_length).unwrap();
    assert_eq!(output, rig.read(&file));
    assert_eq!(output.rows.len(), 5);
}

#[test]
fn the_cursor_never_rests_inside_a_stack_trace() {
    let (file, parser) = (two_records(), rig(&[]).parser());
    let dialect = parser.sniff(file.as_bytes(), Ending::Open).unwrap().unwrap();
    let whole =
        |length: usize, ending| parser.whole_records(&dialect, &file.as_bytes()[..length], ending);
    assert!((0..file.len()).all(|length| whole(length, Ending::Open) == 0));
    assert_eq!(whole(file.len(), Ending::Open), TRACE.len() + 1);
    assert_eq!(whole(file.len(), Ending::Quiet), file.len());
    assert_eq!(whole(TRACE.len() - 3, Ending::Quiet), 0, "half a frame holds its record");
    assert_eq!(whole(TRACE.len() + 8, Ending::Quiet), TRACE.len() + 1, "half a timestamp does not");
}

#[test]
fn frames_that_come_after_their_record_was_closed_take_its_time() {
    let (file, rig) = (two_records(), rig(&[]));
    let pause = [(file.find("\tat A").unwrap(), Ending::Quiet)];
    let output = rig.read_growing(&rig.parser(), file.as_bytes(), pause).unwrap();
    assert_eq!(
        output.times,
        ["2026-03-01T22:00:00Z", "2026-03-01T22:00:00Z", "2026-03-01T23:00:00Z"]
    );
    assert_eq!(output.texts.join(&b'\n'), file.trim_end().as_bytes());
}

#[test]
fn line_ends_marks_empty_lines_and_encodings_give_the_rows_of_the_clean_file() {
    for (name, keys) in [
        ("log4j.log", &[("parser", "raw")][..]),
        ("log4j.log", &[("parser", "log4j")]),
        ("access.log", &[("parser", "nginx")]),
        ("syslog.log", &[("parser", "syslog")]),
        ("events.jsonl", &[("parser", "json"), ("columns", "ts timestamp, message string")]),
        ("logfmt.log", &[("parser", "logfmt"), ("columns", "ts timestamp, msg string")]),
        (
            "orders.csv",
            &[("parser", "csv"), ("columns", "ts timestamp, customer string, note string")],
        ),
        ("cri.log", &[("envelope", "cri")]),
    ] {
        let clean = String::from_utf8(sample(name)).unwrap();
        let marked = format!("\u{feff}{clean}");
        let expected = rig(keys).rows(&clean);
        for (form, encoding, file) in [
            ("no final newline", "utf-8", clean.trim_end().into()),
            ("CRLF", "utf-8", clean.replace('\n', "\r\n").into_bytes()),
            ("CR", "utf-8", clean.replace('\n', "\r").into_bytes()),
            ("empty lines", "utf-8", format!("\n \r\n{clean}\n\n").into_bytes()),
            ("a mark", "utf-8", marked.clone().into_bytes()),
            ("a mark against the setting", "gbk", marked.clone().into_bytes()),
            ("UTF-16 by its mark", "utf-8", utf16(&marked.replace('\n', "\r\n"), u16::to_le_bytes)),
            ("UTF-16BE", "utf-16be", utf16(&clean, u16::to_be_bytes)),
            ("GBK", "gbk", encoding_rs::GBK.encode(&clean).0.into_owned()),
        ] {
            let rows = rig(&[keys, &[("encoding", encoding)]].concat()).rows(file);
            assert_eq!(rows, expected, "{name} with {form}");
        }
    }
}

#[test]
fn a_newline_byte_within_a_utf16_character_ends_nothing_and_offsets_count_source_bytes() {
    let rig = rig(&[("encoding", "utf-16le"), ("time_field", "arrival")]).text_output();
    let output = rig.read(utf16("上\u{a15}一\nb\n", u16::to_le_bytes));
    assert_eq!(output.texts, ["上\u{a15}一".as_bytes(), b"b"]);
    assert_eq!(output.offsets, [0, 8]);
}

#[test]
fn a_10_mib_line_is_one_row() {
    let line = format!("{NEXT} {}", "x".repeat(10 << 20));
    let (rig, file) = (rig(&[]).text_output(), format!("{line}\n{NEXT}\n"));
    assert!(rig.parser().sniff(&file.as_bytes()[..BLOCK_BYTES], Ending::Open).unwrap().is_some());
    assert!(rig.read(&file).texts == [line.as_bytes(), NEXT.as_bytes()]);
}

#[test]
fn a_piece_of_an_oversized_record_is_a_reject() {
    let (rig, parser) = (rig(&[]), rig(&[]).parser());
    let dialect = Arc::new(parser.sniff(NEXT.as_bytes(), Ending::Finished).unwrap().unwrap());
    let block = Block { oversized: true, ..rig.block(&dialect, 7, NEXT.as_bytes()) };
    let parsed = parser.parse(block, Previous::Unknown).unwrap();
    assert_eq!((parsed.rows.num_rows(), parsed.rejects.len()), (0, 1));
    assert_eq!((parsed.rejects[0].offset, &parsed.rejects[0].record[..]), (7, NEXT.as_bytes()));
    assert_mentions(&parsed.rejects[0].reason, "16 MiB");
}

#[test]
fn invalid_bytes_stay_in_text_and_are_a_recoverable_reject_in_typed_formats() {
    let bad = [NEXT.as_bytes(), b" \xff\xff end"].concat();
    let file = [&bad, NEXT.as_bytes()].join(&b'\n');
    for encoding in ["utf-8", "gbk"] {
        let rig = rig(&[("encoding", encoding)]);
        let typed = rig.read(&file);
        assert_eq!((typed.rows.len(), &typed.rejects[0].record), (1, &bad));
        assert_mentions(typed.reasons()[0], "`encoding`");
        assert_eq!(rig.text_output().read(&file).texts, [&bad, NEXT.as_bytes()]);
    }
}

#[test]
fn identical_lines_are_all_kept() {
    assert_eq!(rig(&[]).rows(format!("{NEXT}\n").repeat(100)).len(), 100);
}

#[test]
fn lines_ahead_of_the_first_timestamp_join_the_first_record() {
    let output = rig(&[]).read(format!("banner\n\n{}", two_records()));
    assert_eq!(output.texts, [format!("banner\n\n{TRACE}").as_bytes(), NEXT.as_bytes()]);
    assert_eq!(output.times, ["2026-03-01T22:00:00Z", "2026-03-01T23:00:00Z"]);
}

#[test]
fn a_date_in_another_place_or_spelling_starts_nothing() {
    let record = format!(
        "{NEXT}\nsince 2020-01-01 00:00:00\n 2020-01-01 00:00:00\nJan  1 00:00:00\n2020-01-01T00:00:00Z"
    );
    assert_eq!(rig(&[]).read(&record).texts, [record.as_bytes()]);
}

#[test]
fn the_place_of_a_timestamp_holds_when_what_comes_before_it_varies() {
    for (first, second) in [
        ("1.2.3.4 - - [@] a", "::1, 10.0.0.1 - Ada L [@] b"),
        ("INFO  @ a", "ERROR @ b"),
        ("[INFO ] @ a", "[ERROR] @ b"),
        ("[INFO][@] a", "[ERROR][@] b"),
        ("@ a", "\x1b[1m\x1b[31m@ b"),
        ("INFO \x1b[2m@ a", "WARN @ b"),
        ("<3>@ a", "<134>@ b"),
        ("a,b,@,c", "a a,b b b,@,c"),
        (r#"{"ts":"@","a":1}"#, r#"{"a":"b c","starts":"2020-01-01 00:00:00","ts":"@"}"#),
        ("level=info time=\"@\"", "msg=\"a b\" level=info time=\"@\""),
    ] {
        let file = format!("{first}\n{second}\n{first}\n").replace('@', "2026-03-01 22:00:00");
        assert_eq!(rig(&[]).read(&file).times, ["2026-03-01T22:00:00Z"; 3], "{file}");
    }
}

#[test]
fn a_dated_title_does_not_fix_the_place() {
    let (title, parser) = ("Log opened on 01/Mar/2026:09:00:00\n", rig(&[]).parser());
    let file = format!("{title}{}", two_records());
    assert_eq!(rig(&[]).read(&file).times, ["2026-03-01T22:00:00Z", "2026-03-01T23:00:00Z"]);
    let from_title_alone = parser.sniff(title.as_bytes(), Ending::Quiet).unwrap().unwrap();
    assert_eq!(
        parser.whole_records(&from_title_alone, file.as_bytes(), Ending::Open),
        file.find(NEXT).unwrap()
    );
}

#[test]
fn a_file_with_no_timestamp_is_left_unread_unless_arrival_dates_it() {
    let file = "one\ntwo, as of 2026-03-01 22:00:00\nthree\n";
    let message = rig(&[]).refusal("one\ntwo 4111111111111111\n");
    assert_mentions(&message, "time_format");
    assert_mentions(&message, "time_field = \"arrival\"");
    assert!(rig(&[]).parser().sniff(b"one\n", Ending::Open).unwrap().is_none());
    assert_eq!(rig(&[("time_field", "arrival")]).read(file).times, [READ_AT; 3]);
}

#[test]
fn multiline_can_be_a_regex_or_off() {
    let by_regex = rig(&[("parser", "json"), ("columns", "a int"), ("multiline", r"^\{")]);
    assert_eq!(
        by_regex.rows("{\n \"ts\": 1772402400,\n \"a\": 1\n}\n{\"ts\":1772402400}\n"),
        ["1", "~"]
    );
    let off = rig(&[("multiline", "off")]).read(two_records());
    assert_eq!((off.rows.len(), off.rejects.len()), (2, 3));
}
