//! Mutates the samples and holds every parser to its promises: no panic, each record a row or a
//! reject, and the same result wherever the blocks are cut.
//!
//! `LOGFERRY_FUZZ_CASES` sets the cases for each parser, and `LOGFERRY_FUZZ_SEED` the first seed.

use std::panic::catch_unwind;

use fastrand::Rng;
use logferry::model::{Ending, Framer};
use logferry::parse::{Parser, infer_columns};

use super::rig::{Output, Rig, rig, sample, utf16};

const TOKENS: [&str; 36] = [
    "\n",
    "\r\n",
    "\n\n",
    " ",
    "\t",
    "\"",
    "\"\"",
    "\\",
    "\\\"",
    "\\x",
    "\\ud800",
    ",",
    ";",
    ":",
    "=",
    "-",
    "[",
    "]",
    "{",
    "}",
    "<",
    "\0",
    "\u{feff}",
    "é",
    "订",
    "99999999999999999999",
    "1e999",
    "null",
    " P ",
    "stderr",
    " PM",
    "+14:00",
    "2026-10-25 02:30:00",
    "$",
    "\x1b[1m",
    "\u{a0}",
];

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a number"))
}

/// Runs `case` with one seed after another, and names the seed that fails.
fn for_each_seed(case: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    let usual = if setting("LOGFERRY_FULL") == Some(1) { 3000 } else { 150 };
    let first = setting("LOGFERRY_FUZZ_SEED").unwrap_or(0);
    for seed in first..first + setting("LOGFERRY_FUZZ_CASES").unwrap_or(usual) {
        assert!(
            catch_unwind(|| case(&mut Rng::with_seed(seed))).is_ok(),
            "LOGFERRY_FUZZ_SEED={seed}"
        );
    }
}

fn mutate(random: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..random.usize(1..10) {
        let start = random.usize(..=bytes.len());
        let end = bytes.len().min(start + random.usize(..40));
        let (range, with) = match random.u8(..8) {
            0 => (start..end, Vec::new()),
            1 => (start..end.min(start + 1), vec![random.u8(..)]),
            2 => (start..end.min(start + 1), vec![random.digit(10) as u8]),
            3 => (
                start..start,
                bytes[random.usize(..=start)..].iter().copied().take(random.usize(..200)).collect(),
            ),
            4 => (start..end.min(start + 1), random.choice(TOKENS).unwrap().into()),
            _ => (start..start, random.choice(TOKENS).unwrap().into()),
        };
        bytes.splice(range, with);
    }
}

fn fuzz(name: &str, keys: &[(&str, &str)]) {
    let mut clean = sample(name);
    clean.truncate(1500);
    let typed = rig(&[keys, &[("time_zone", "Europe/Berlin")]].concat());
    assert!(!typed.read(&clean).rows.is_empty(), "the sample itself must parse");
    let rigs = [typed.clone(), typed.text_output()];
    let parsers = rigs.each_ref().map(Rig::parser);
    let parsers = std::panic::AssertUnwindSafe(&parsers);
    for_each_seed(|random| {
        let which = usize::from(random.u8(..4) == 0);
        let (rig, parser) = (&rigs[which], &parsers[which]);
        let mut file = clean.clone();
        mutate(random, &mut file);
        let is_wide = random.u8(..8) == 0;
        if is_wide {
            file = utf16(&format!("\u{feff}{}", String::from_utf8_lossy(&file)), u16::to_le_bytes);
            if random.bool() {
                mutate(random, &mut file);
            }
        }
        if random.u8(..8) == 0 && rig.options.columns.is_some() {
            let _ = infer_columns(&rig.options, &[&file[..random.usize(..=file.len())]]);
        }
        let _ = parser.sniff(&file[..random.usize(..=file.len())], Ending::Quiet);
        let Ok(whole) = rig.read_growing(parser, &file, []) else { return };
        let mut lengths: Vec<usize> =
            (0..random.usize(1..12)).map(|_| random.usize(..=file.len())).collect();
        lengths.sort_unstable();
        let read = |ending| {
            rig.read_growing(parser, &file, lengths.iter().map(|&length| (length, ending))).unwrap()
        };
        assert_eq!(read(Ending::Open), whole, "{}", file.escape_ascii());
        if !is_wide && rig.options.envelope.is_none() && rig.options.encoding.is_none() {
            // A pause may close a record early, but must not lose any of it.
            [whole, read(Ending::Quiet)]
                .iter()
                .for_each(|output| assert_accounted(rig, &file, output));
        }
    });
}

/// The rows and rejects, in the order of their offsets, hold the lines of the file and no others.
fn assert_accounted(rig: &Rig, file: &[u8], output: &Output) {
    let rejects = output.rejects.iter().map(|reject| (reject.offset, &reject.record));
    let mut records: Vec<_> =
        output.offsets.iter().copied().zip(&output.texts).chain(rejects).collect();
    records.sort();
    let is_table = matches!(rig.options.parser.as_deref(), Some("csv" | "tsv"));
    let is_content = |byte: &u8| byte.is_ascii_alphanumeric();
    let lines = |bytes: &[u8]| -> Vec<Vec<u8>> {
        let lines = bytes.split(|byte| b"\r\n".contains(byte));
        lines
            .map(|line| line.iter().copied().filter(is_content).collect::<Vec<_>>())
            .filter(|line| !line.is_empty())
            .collect()
    };
    let found: Vec<_> = records.iter().flat_map(|(_, text)| lines(text)).collect();
    let start = if is_table {
        records.first().map_or(file.len(), |(offset, _)| *offset as usize)
    } else {
        0
    };
    let mut expected = lines(&file[start..]);
    if is_table {
        // A header is no record, wherever it recurs.
        let above = lines(&file[..start]);
        let is_data = |line: &Vec<u8>| !above.contains(line);
        expected.retain(is_data);
        return assert!(found.into_iter().filter(is_data).eq(expected), "{}", file.escape_ascii());
    }
    assert!(found == expected, "{}", file.escape_ascii());
}

macro_rules! fuzz_tests {
    ($($test:ident: $sample:literal $(, $key:ident = $value:expr)*;)*) => {$(
        #[test]
        fn $test() {
            fuzz($sample, &[$((stringify!($key), $value)),*]);
        }
    )*};
}

fuzz_tests! {
    raw_keeps_its_promises: "raw.log";
    raw_keeps_its_promises_on_many_spellings: "syslog.log", multiline = "off";
    raw_keeps_its_promises_by_strftime: "log4j.log", time_format = "%Y-%m-%d %H:%M:%S";
    raw_keeps_its_promises_in_gbk: "log4j.log", encoding = "gbk", multiline = r"^\d";
    nginx_keeps_its_promises: "access.log", parser = "nginx";
    apache_keeps_its_promises: "apache.log", parser = "apache";
    pattern_keeps_its_promises: "log4j.log", pattern = "$time $level [$upstream_a] $upstream_b - $message";
    syslog_keeps_its_promises: "syslog.log", parser = "syslog";
    log4j_keeps_its_promises: "log4j.log", parser = "log4j";
    json_keeps_its_promises: "events.jsonl", parser = "json",
        columns = "ts timestamp, user_id int, latency_ms decimal(6,1), cached boolean, message varchar(20)";
    json_keeps_its_promises_with_extra: "events.jsonl", parser = "json", columns = "http_status int, level date, _extra string";
    logfmt_keeps_its_promises: "logfmt.log", parser = "logfmt", columns = "latency_ms float, msg string, _extra string";
    csv_keeps_its_promises: "orders.csv", parser = "csv", columns = "ts timestamp, price double, ships_on date, note string";
    tsv_keeps_its_promises: "sensors.tsv", parser = "tsv", columns = "ts timestamp, celsius double, note string";
    cri_keeps_its_promises: "cri.log", envelope = "cri", parser = "log4j";
    docker_keeps_its_promises: "docker.log", envelope = "docker", parser = "json", columns = "msg string";
}

#[test]
fn json_is_accepted_exactly_when_serde_json_accepts_it() {
    let clean = sample("events.jsonl");
    let rig = rig(&[
        ("parser", "json"),
        ("columns", "http_status int, _extra string"),
        ("time_field", "arrival"),
    ]);
    for_each_seed(|random| {
        let mut file = clean.clone();
        mutate(random, &mut file);
        let output = rig.read(&file);
        let is_object = |text: &[u8]| {
            text.trim_ascii().starts_with(b"{")
                && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
        };
        for (text, row) in output.texts.iter().zip(&output.rows) {
            let extra = row.split_once('|').unwrap().1;
            assert!(is_object(text) && (extra == "~" || is_object(extra.as_bytes())), "{row}");
        }
        for reject in &output.rejects {
            let value = serde_json::from_slice::<serde_json::Value>(&reject.record);
            assert!(!value.is_ok_and(|value| value.is_object()), "{reject:?}");
        }
    });
}

#[test]
fn no_pattern_or_time_format_panics() {
    for_each_seed(|random| {
        let mut mutated = |text: &str| {
            let mut bytes = text.as_bytes().to_vec();
            mutate(random, &mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        };
        let pattern =
            mutated("log_format a '$remote_addr - ${user} [$time_local] ' '\"$request\" $status';");
        let format = mutated("%d/%b/%Y:%H:%M:%S %z");
        for rig in [rig(&[("pattern", &pattern)]), rig(&[("time_format", &format)])] {
            if let Ok(parser) = Parser::new(&rig.options, &rig.wanted) {
                let _ = rig.read_growing(&parser, &sample("apache.log"), []);
            }
        }
    });
}
