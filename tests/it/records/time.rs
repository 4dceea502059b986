//! Timestamps.

use logferry::model::Ending;

use super::rig::{Rig, assert_mentions, at, rig};

/// The time is the whole of a field.
fn field(keys: &[(&str, &str)]) -> Rig {
    rig(&[keys, &[("regex", "(?<ts>.*)")]].concat())
}

#[test]
fn the_common_spellings_give_the_same_instant() {
    let whole_seconds = [
        "1772402405",
        "2026-03-01T22:00:05Z",
        "2026-3-1 22:0:5",
        "2026/03/01 22:00:05",
        "2026-03-02T06:00:05+08:00",
        "2026-03-02 06:00:05 +0800",
        "2026-03-01T19:00:05-03",
        "2026-03-01 14:00:05 PST",
        "20260301T220005Z",
        "20260301220005",
        "02/Mar/2026:03:30:05 +0530",
        "01-MAR-2026 22:00:05",
        "1 March 2026 22:00:05",
        "01.03.2026 22:00:05",
        "Sun, 01 Mar 2026 22:00:05 GMT",
        "Sun Mar  1 22:00:05 2026",
        "Sun Mar  1 23:00:05 CET 2026",
        "Mar 1, 2026 10:00:05 PM",
        "Mar 1, 2026, 10:00:05\u{202f}PM",
        "2026-03-01\u{a0}22:00:05",
        "Mar  1 22:00:05",
    ];
    let with_fractions = [
        "1772402405.123",
        "1772402405123",
        "1772402405123000",
        "1772402405123000999",
        "2026-03-01 22:00:05,123",
        "2026-03-01T22:00:05.123000999Z",
        "I0301 22:00:05.123000",
    ];
    for (spellings, instant) in [
        (&whole_seconds[..], "2026-03-01T22:00:05Z"),
        (&with_fractions, "2026-03-01T22:00:05.123Z"),
    ] {
        for text in spellings {
            assert_eq!(
                field(&[]).read(format!("{text}\n{text}")).times,
                [instant; 2],
                "{text} in a field"
            );
            assert_eq!(
                rig(&[]).read(format!("{text} a\n{text} b")).times,
                [instant; 2],
                "{text} in a line"
            );
        }
    }
    for text in [
        "1.772402405e9",
        "2026-03-02 06:00:05 +0800 CST",
        "2026-03-01T23:00:05+01:00[Europe/Berlin]",
        "Mon Mar 02 2026 06:00:05 GMT+0800 (China Standard Time)",
    ] {
        assert_eq!(field(&[]).read(text).times, ["2026-03-01T22:00:05Z"], "{text}");
    }
}

#[test]
fn a_date_that_could_be_read_two_ways_asks_for_time_format() {
    for text in [
        "01/02/03",
        "01/02/03 10:00:00",
        "01/02/2026 10:00:00",
        "1-2-2026 10:00",
        "26/03/01 10:00:00",
    ] {
        assert_mentions(field(&[]).read(text).reasons()[0], "day, month and year; set time_format");
    }
    let message = rig(&[]).refusal("01/02/03 10:00:00 a\n");
    assert_mentions(&message, "`01/02/03 10:00:00` does not show");
    assert_mentions(&message, "time_format");
}

#[test]
fn time_format_says_how_to_read_it() {
    for (format, text, instant) in [
        ("%d/%m/%y %H:%M:%S", "01/02/03 10:00:00", "2003-02-01T10:00:00Z"),
        ("%m/%d/%Y %I:%M:%S %p %z", "01/02/2026 10:00:00 PM +08:00", "2026-01-02T14:00:00Z"),
        ("%Y年%m月%d日 %H:%M:%S", "2026年03月01日 22:00:00.5", "2026-03-01T22:00:00.5Z"),
        ("%m%d %H%M%S.%f", "0301 220000.25", "2026-03-01T22:00:00.25Z"),
        ("%d/%m/%Y", "01/02/2026", "2026-02-01T00:00:00Z"),
        ("epoch_s", "1772402400", "2026-03-01T22:00:00Z"),
        ("epoch_ms", "177240240000", "1975-08-14T09:24:00Z"),
    ] {
        assert_eq!(field(&[("time_format", format)]).read(text).times, [instant], "{format}");
        assert_eq!(
            rig(&[("time_format", format)]).read(format!("a {text} b")).times,
            [instant],
            "{format}"
        );
    }
    assert_mentions(
        field(&[("time_format", "%d/%m/%Y")]).read("2026-03-01").reasons()[0],
        "does not match time_format",
    );
}

#[test]
fn a_record_is_never_dated_1970_or_on_a_day_that_does_not_exist() {
    for text in [
        "0",
        "12345",
        "-1",
        "1970-01-01T00:00:07Z",
        "0001-01-01T00:00:00Z",
        "2026-02-29 10:00:00",
        "2026-03-01 24:00:00",
        "22:00:00",
        "202603012200",
        "2026-03-01 22:00:00 XYZ",
    ] {
        assert_mentions(field(&[]).read(text).reasons()[0], "bad time");
    }
    assert_mentions(
        field(&[("time_format", "epoch_ms")]).read("1772402400").reasons()[0],
        "epoch unit",
    );
}

#[test]
fn a_missing_year_follows_from_the_modification_time_and_is_reported() {
    for (modified, text, expected) in [
        ("2027-01-01T00:00:05Z", "Dec 31 23:59:59", "2026-12-31T23:59:59Z"),
        ("2026-12-31T23:59:58Z", "Jan  1 00:00:01", "2027-01-01T00:00:01Z"),
        ("2019-07-01T00:00:00Z", "Mar  1 10:00:00", "2019-03-01T10:00:00Z"),
        ("2026-07-01T00:00:00Z", "Feb 29 10:00:00", "2024-02-29T10:00:00Z"),
    ] {
        let rig = Rig { modified: at(modified), ..rig(&[]) };
        let parser = rig.parser();
        assert_eq!(parser.assumptions(), [""; 0]);
        assert_eq!(rig.read_growing(&parser, text.as_bytes(), []).unwrap().times, [expected]);
        assert_mentions(&parser.assumptions().concat(), &expected[..4]);
    }
}

#[test]
fn the_zone_of_the_host_is_reported_only_once_it_is_used() {
    let mut rig = rig(&[]);
    rig.options.time_zone = None;
    let parser = rig.parser();
    for (text, count) in [("2026-03-01T22:00:00Z", 0), ("2026-03-01T22:00:00", 1)] {
        rig.read_growing(&parser, text.as_bytes(), []).unwrap();
        assert_eq!(parser.assumptions().len(), count);
    }
}

#[test]
fn local_times_cross_both_clock_changes_with_file_order_deciding() {
    let (local, utc): (Vec<_>, Vec<_>) = [
        ("03-29 01:59:59", "03-29T00:59:59"),
        ("03-29 03:00:00", "03-29T01:00:00"),
        ("10-25 01:59:00", "10-24T23:59:00"),
        ("10-25 02:30:00", "10-25T00:30:00"),
        ("10-25 02:59:59", "10-25T00:59:59"),
        ("10-25 02:00:00", "10-25T01:00:00"),
        ("10-25 02:59:58", "10-25T00:59:58"),
        ("10-25 02:00:01", "10-25T01:00:01"),
        ("10-25 02:30:00", "10-25T01:30:00"),
        ("10-25 03:00:00", "10-25T02:00:00"),
    ]
    .map(|(local, utc)| (format!("2026-{local}\n"), format!("2026-{utc}Z")))
    .into_iter()
    .unzip();
    let (file, rig) = (local.concat(), rig(&[("time_zone", "Europe/Berlin")]));
    assert_eq!(rig.read(&file).times, utc);
    let line_by_line = (0..file.len()).map(|length| (length, Ending::Open));
    assert_eq!(rig.read_growing(&rig.parser(), file.as_bytes(), line_by_line).unwrap().times, utc);
}

#[test]
fn an_abbreviation_that_zones_share_is_settled_by_time_zone() {
    let read = |zone| field(&[("time_zone", zone)]).read("2026-03-01 12:00:00 CST");
    assert_eq!(read("Asia/Shanghai").times, ["2026-03-01T04:00:00Z"]);
    assert_eq!(read("America/Chicago").times, ["2026-03-01T18:00:00Z"]);
    assert_mentions(read("+01:00").reasons()[0], "set time_zone");
}

#[test]
fn each_record_of_a_block_has_its_own_time_in_any_order() {
    let times = [
        "2026-03-01T10:59:59Z",
        "2026-03-01T11:00:01Z",
        "2025-03-01T10:59:59Z",
        "2026-03-11T10:59:59Z",
    ];
    assert_eq!(rig(&[]).read(times.join("\n")).times, times);
}

#[test]
fn the_time_field_is_the_stated_one_else_a_usual_name_else_a_timestamp_column() {
    let line = r#"{"time":0.25,"made":"2026-01-01T00:00:00Z","ts":"2026-02-02T00:00:00Z","a":{"b":"2026-03-03T00:00:00Z"}}"#;
    let keys = [("parser", "json"), ("columns", "made timestamp, time double")];
    assert_eq!(rig(&keys).read(line).times, ["2026-02-02T00:00:00Z"]);
    assert_eq!(
        rig(&[&keys[..], &[("time_field", "a.b")]].concat()).read(line).times,
        ["2026-03-03T00:00:00Z"]
    );
    assert_eq!(
        rig(&keys).read(r#"{"made":"2026-01-01T00:00:00Z"}"#).times,
        ["2026-01-01T00:00:00Z"]
    );
}
