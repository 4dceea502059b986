//! `csv` and `tsv`.

use logferry::model::{Ending, Framer};

use super::rig::{Rig, assert_mentions, rig, sample};

const CLEAN: &str =
    "ts,name,n\n2026-03-01 22:00:00,Ada,1\n2026-03-01 23:00:00,\"a, \"\"b\"\"\n\nc\",2\n";
const ROWS: [&str; 2] = ["2026-03-01 22:00:00|Ada|1", "2026-03-01 23:00:00|a, \"b\"\n\nc|2"];

fn csv() -> Rig {
    rig(&[("parser", "csv"), ("columns", "ts timestamp, name string, n int")])
}

#[test]
fn a_table_as_people_save_it_gives_the_rows_of_the_clean_one() {
    let with_delimiter =
        |delimiter: &str| CLEAN.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ");
    for file in [
        CLEAN.to_owned(),
        format!("Orders, by hour\nExported,2026-03-02 01:00:00\n\n{CLEAN}"),
        format!("Orders,,\n,,\n{CLEAN},,\n"),
        format!("sep=;\n{}", with_delimiter(";")),
        with_delimiter("\t"),
        with_delimiter("|"),
        CLEAN.replacen('\n', "\r", 2).replace("2\n", "2\r"),
        with_delimiter(", "),
        CLEAN.replace("ts,name,n", "\"TS\",\"Name \",N"),
        CLEAN.replace(",n\n", ",n,\n").replace("1\n", "1,\n").replace("2\n", "2,\n"),
        CLEAN.replace("1\n", "1\n\u{feff}ts,name,n\n"),
    ] {
        assert_eq!(csv().rows(&file), ROWS, "{file}");
        let inferred = rig(&[("parser", "csv")]).inferred_from(&file);
        assert_eq!(inferred.rows(&file), ROWS.map(|row| format!("{row}|~")), "{file}");
    }
}

#[test]
fn each_rotated_file_is_read_by_its_own_header() {
    let (rig, parser) = (csv(), csv().parser());
    for file in [CLEAN, "n,extra,Name,ts\n1,x,Ada,2026-03-01 22:00:00\n"] {
        assert_eq!(rig.read_growing(&parser, file.as_bytes(), []).unwrap().rows[0], ROWS[0]);
    }
}

#[test]
fn without_a_header_columns_name_the_cells_in_order() {
    let headless = CLEAN.split_once('\n').unwrap().1;
    assert_eq!(csv().rows(headless), ROWS);
    assert_mentions(&csv().refusal("2026-03-01 22:00:00,Ada\n"), "must name every cell");
    assert_mentions(
        &csv().refusal("when,name\n2026-03-01 22:00:00,Ada\n"),
        "no time column: when, name",
    );
}

#[test]
fn a_row_of_words_among_the_data_is_not_taken_for_a_header() {
    let mut rig = rig(&[("parser", "csv"), ("columns", "_extra string")]);
    rig.wanted.time = false;
    assert_mentions(&rig.refusal("a,1\nb,2\nc,many\nd,4\n"), "no line is a header");
}

#[test]
fn a_growing_table_waits_for_its_header_and_for_a_quote_to_close() {
    let parser = csv().parser();
    assert!(parser.sniff(b"Orders, by hour\nSecond, title\n", Ending::Quiet).unwrap().is_none());
    let dialect = parser.sniff(CLEAN.as_bytes(), Ending::Open).unwrap().unwrap();
    let open = &CLEAN.as_bytes()[..CLEAN.len() - 2];
    assert_eq!(
        parser.whole_records(&dialect, open, Ending::Quiet),
        CLEAN.find("2026-03-01 23").unwrap()
    );
}

#[test]
fn a_bad_row_is_one_reject() {
    for (bad, cause) in [
        ("2026-03-01 22:00:00,\"stray,1", "does not close"),
        ("2026-03-01 22:00:00,short", "2 cells, but the header has 3"),
        ("2026-03-01 22:00:00,a,1,more", "4 cells"),
        ("2026-03-01 22:00:00,a,1.5", "does not fit int"),
    ] {
        let output = csv().read(CLEAN.replacen('\n', &format!("\n{bad}\n"), 1));
        assert_eq!(output.rows, ROWS);
        assert_eq!((output.rejects.len(), &output.rejects[0].record[..]), (1, bad.as_bytes()));
        assert_mentions(output.reasons()[0], cause);
    }
}

#[test]
fn tsv_keeps_quotes_and_backslashes_that_are_only_text() {
    let rig = rig(&[("parser", "tsv"), ("columns", "celsius double, note string")]);
    assert_eq!(
        rig.rows(sample("sensors.tsv")),
        ["20.5|ok", "-3.25|5\" of water", r"~|C:\temp", "21.75|ok, again"]
    );
    assert_eq!(rig.rows("ts\tnote\n1772402400\t\"a\" b\n"), ["~|\"a\" b"]);
}
