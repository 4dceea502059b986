use std::fs;
use std::io::read_to_string;

use super::PIPELINE;
use crate::support::{Scratch, numbered, sorted};

/// Leaves all that `config` reads in the spool, since a file is in the way of `out`.
fn spool_only(scratch: &Scratch, config: &str) {
    scratch.configure(config);
    scratch.append("out", "in the way");
    scratch.run("run --once -c c.toml", 1);
    fs::remove_file(scratch.path("out")).unwrap();
}

#[test]
fn a_damaged_chunk_is_set_aside_and_reported_and_the_rest_ships() {
    let scratch = Scratch::new();
    for numbers in [0..10, 10..20, 20..30] {
        scratch.append("a.log", &numbered(numbers));
        spool_only(&scratch, PIPELINE);
    }
    scratch.expect("spool verify -c c.toml", 0, &["30 records in 3 chunks", "0 damaged"]);
    let path = scratch.path("state/pipelines/app/data.mdb");
    let mut bytes = fs::read(&path).unwrap();
    for at in memchr::memmem::find_iter(&bytes.clone(), b"line 15") {
        bytes[at] ^= 1;
    }
    fs::write(&path, bytes).unwrap();

    scratch.expect("spool verify -c c.toml", 1, &["1 damaged", "hold 10 records"]);
    scratch.expect("run --once -c c.toml", 1, &["Shipped 20 records", "quarantine/1.chunk"]);
    assert_eq!(scratch.lines("out"), sorted(&(numbered(0..10) + &numbered(20..30))));
    assert!(
        memchr::memmem::find(
            &fs::read(path.with_file_name("quarantine/1.chunk")).unwrap(),
            b"line 19"
        )
        .is_some()
    );
    scratch.expect("audit -c c.toml", 1, &["30 read = 20 committed", "10 in damaged chunks"]);
}

#[test]
fn changed_columns_bucket_and_destination_lose_and_repeat_nothing() {
    let scratch = Scratch::new();
    let typed = format!("{PIPELINE}parser = 'json'\nformat = 'jsonl'\n");
    scratch.append("a.log", "{\"ts\":1772402400,\"a\":1,\"b\":\"one\"}\n");
    spool_only(&scratch, &format!("{typed}columns = 'a int'\nbucket = 'all'\n"));
    scratch.append("a.log", "{\"ts\":1772402400,\"a\":2,\"b\":\"two\"}\n");
    spool_only(&scratch, &format!("{typed}columns = 'b string, a double'\nbucket = 'all'\n"));
    scratch.append("a.log", "{\"ts\":1772402400,\"a\":3,\"b\":\"three\"}\n");
    scratch.configure(&format!(
        "{}columns = 'b string'\nbucket = 'h=%H'\n",
        typed.replace("'out'", "'new'")
    ));
    scratch.expect("run --once -c c.toml", 0, &["in 3 parts"]);
    let buckets = scratch.buckets("new");
    assert_eq!(buckets["all"], ["{\"a\":1}", "{\"b\":\"two\",\"a\":2.0}"]);
    assert_eq!(buckets["h=22"], ["{\"b\":\"three\"}"]);
}

#[test]
fn a_sealed_part_is_settled_at_its_old_url_and_holds_up_no_other_bucket() {
    let scratch = Scratch::new();
    let config = format!("{PIPELINE}bucket = '%M'\n");
    scratch.configure(&config);
    scratch.append("a.log", &numbered(0..3));
    scratch.append("out/00", "in the way of the rename");
    scratch.expect("run --once -c c.toml", 1, &["Shipped 2 records", "1 record kept"]);

    fs::remove_file(scratch.path("out/00")).unwrap();
    scratch.append("a.log", &numbered(60..61));
    scratch.configure(&config.replace("'out'", "'new'"));
    scratch.run("run --once -c c.toml", 0);
    assert_eq!(
        (scratch.lines("out"), scratch.lines("new")),
        (sorted(&numbered(0..3)), sorted(&numbered(60..61)))
    );
    assert_eq!(scratch.parts("out/_logferry/staging"), [""; 0]);
}

#[test]
fn a_failure_in_the_midst_of_a_batch_leaves_only_its_own_part_in_doubt() {
    let scratch = Scratch::new();
    scratch.configure(&format!("{PIPELINE}bucket = '%M'\n"));
    scratch.append("a.log", &numbered(0..40));
    scratch.append("out/05", "in the way of the rename");
    scratch.expect("run --once -c c.toml", 1, &["Shipped 39 records", "1 record kept"]);
    fs::remove_file(scratch.path("out/05")).unwrap();
    scratch.run("run --once -c c.toml", 0);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..40)));
    assert_eq!(scratch.parts("out/_logferry/staging"), [""; 0]);
    let spool = logferry::spool::Spool::open(&scratch.path("state/pipelines/app"), 0).unwrap();
    let ledger = spool.ledger(None).unwrap();
    assert!(ledger.iter().all(|part| (part.reuploads > 0) == part.path.starts_with("05/")));
}

#[test]
fn text_that_was_spooled_deflated_keeps_its_order_in_a_part_of_any_compression() {
    let text = numbered(0..90_010);
    for compression in ["gzip", "zstd", "none"] {
        let scratch = Scratch::new();
        for numbers in [0..3, 3..60_000, 60_000..60_005, 60_005..90_000, 90_000..90_010] {
            scratch.append("a.log", &numbered(numbers));
            spool_only(&scratch, PIPELINE);
        }
        let spooled = scratch.path("state/pipelines/app/data.mdb").metadata().unwrap().len();
        assert!(spooled < text.len() as u64 / 3, "{spooled} bytes");

        scratch.configure(&format!("{PIPELINE}compression = '{compression}'\n"));
        scratch.expect("run --once -c c.toml", 0, &["90,010 records", "in 1 part"]);
        let file = fs::File::open(scratch.path("out").join(&scratch.parts("out")[0])).unwrap();
        let part = match compression {
            "gzip" => read_to_string(flate2::read::GzDecoder::new(file)),
            "zstd" => read_to_string(zstd::Decoder::new(file).unwrap()),
            _ => read_to_string(file),
        };
        assert!(part.unwrap() == text, "{compression}");
        scratch.expect("audit --deep -c c.toml", 0, &["0 at fault"]);
    }
}

#[test]
fn recurring_strings_that_were_spooled_for_parquet_can_go_into_lines() {
    let scratch = Scratch::new();
    let config =
        format!("{PIPELINE}parser = 'json'\ncolumns = 'n int, s string'\nbucket = 'all'\n");
    let value = |n: usize| ["\"a\\tb\"", "null", "\"\"", "\"é\""][n % 4];
    let line = |n| format!("{{\"n\":{n},\"s\":{}}}\n", value(n));
    for numbers in [0..5, 5..1000, 1000..1003] {
        scratch.append("a.log", &numbers.map(line).collect::<String>());
        spool_only(&scratch, &config);
    }
    scratch.configure(&format!("{config}format = 'jsonl'\n"));
    scratch.expect("run --once -c c.toml", 0, &["in 1 part"]);
    assert_eq!(scratch.lines("out"), sorted(&(0..1003).map(line).collect::<String>()));
}

#[test]
fn two_hosts_with_one_name_and_a_cloned_state_overwrite_nothing() {
    let scratch = Scratch::new();
    scratch.configure(&format!("host = 'web'\n{PIPELINE}"));
    scratch.append("a.log", &numbered(0..5));
    scratch.run("run --once -c c.toml", 0);
    scratch.append("clone/pipelines/app/data.mdb", "");
    fs::copy(
        scratch.path("state/pipelines/app/data.mdb"),
        scratch.path("clone/pipelines/app/data.mdb"),
    )
    .unwrap();
    scratch.append(
        "clone.toml",
        &format!("state_dir = 'clone'\nhost = 'web'\n{}", PIPELINE.replace("a.log", "b.log")),
    );
    scratch.append("a.log", &numbered(5..10));
    scratch.append("b.log", &numbered(10..15));
    scratch.run("run --once -c c.toml", 0);
    scratch.run("run --once -c clone.toml", 0);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..15)));
}

#[test]
fn export_moves_the_spool_to_another_destination() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..10));
    spool_only(&scratch, PIPELINE);
    scratch.expect("spool export --to rescued -c c.toml", 0, &["Exported 10 records in 1 part"]);
    assert_eq!(scratch.buckets("rescued")["dt=2026-03-01/hour=22"], sorted(&numbered(0..10)));
    scratch.expect("run --once -c c.toml", 0, &["Nothing new"]);
    scratch.expect("audit --deep -c c.toml", 0, &["1 part checked, 0 at fault"]);
}

#[test]
fn export_counts_every_part_of_a_batch() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..5));
    spool_only(&scratch, &format!("{PIPELINE}bucket = '%M'\n"));
    scratch.expect("spool export --to rescued -c c.toml", 0, &["Exported 5 records in 5 parts"]);
}

#[test]
fn export_leaves_a_part_in_doubt_unless_told() {
    let scratch = Scratch::new();
    scratch.configure(&format!("{PIPELINE}bucket = '%M'\n"));
    scratch.append("a.log", &numbered(0..1));
    scratch.append("out/00", "in the way of the rename");
    scratch.run("run --once -c c.toml", 1);
    scratch.expect("spool export --to rescued -c c.toml", 1, &["1 record kept", "--in-doubt"]);
    scratch.expect("spool export --to rescued --in-doubt -c c.toml", 0, &["Exported 1 record"]);
}

#[test]
fn audit_finds_a_missing_a_shortened_and_an_altered_part() {
    let scratch = Scratch::new();
    scratch.configure(&format!("{PIPELINE}bucket = '%M'\n"));
    scratch.append("a.log", &numbered(0..4));
    let service = scratch.service();
    scratch.run("flush -c c.toml", 0);
    scratch.expect(
        "audit --deep -c c.toml",
        0,
        &["4 parts checked, 0 at fault", "4 read = 4 committed + 0 spooled"],
    );
    service.stop();

    let parts: Vec<_> =
        scratch.parts("out").iter().map(|part| scratch.path("out").join(part)).collect();
    fs::remove_file(&parts[0]).unwrap();
    fs::write(&parts[1], "short").unwrap();
    fs::write(&parts[2], vec![0; parts[2].metadata().unwrap().len() as usize]).unwrap();
    scratch.expect("audit -c c.toml", 1, &["missing", "has 5 bytes", "2 at fault"]);
    scratch.expect("audit --deep -c c.toml", 1, &["checksum differs", "3 at fault"]);
}

#[test]
fn a_spool_of_a_later_format_is_refused_untouched() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..1));
    spool_only(&scratch, PIPELINE);
    logferry::spool::Spool::open(&scratch.path("state/pipelines/app"), 0)
        .unwrap()
        .set_note("version", &99)
        .unwrap();
    scratch.expect("run --once -c c.toml", 78, &["version 99", "a later one"]);
}
