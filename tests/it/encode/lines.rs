use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, RecordBatch,
    StringArray, TimestampMicrosecondArray,
};
use logferry::model::{Compression, Encoding, Format, Payload, Schema};

use super::{encode_in, encode_rows, encoding, random_rows, seeded};

fn random_lines(bytes_min: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < bytes_min {
        writeln!(text, "GET /orders/{} took {} ms", rng.u64(..), rng.u8(..)).unwrap();
    }
    text
}

fn encode_lines(encoding: &Encoding, text: &[u8], payload_bytes: usize) -> Vec<u8> {
    let payloads = text.chunks(payload_bytes).map(Payload::Lines);
    encode_in(Path::new(""), encoding, &Schema::default(), payloads)
}

fn first_member(mut gzip: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    flate2::bufread::GzDecoder::new(&mut gzip).read_to_end(&mut text).unwrap();
    assert!(gzip.is_empty(), "nothing follows the first member");
    text
}

fn awkward_rows(format: Format) -> String {
    let schema: Schema =
        "s string, x double, d decimal(5,2), ok boolean, b binary, day date, ts timestamp"
            .parse()
            .unwrap();
    let times = vec![Some(1_772_402_400_123_000), Some(-1), None, Some(0)];
    let decimals = Decimal128Array::from(vec![Some(1250), Some(-5), None, Some(0)]);
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from(vec![Some("a\tb\r\n\"é\"\0"), Some(r"\N"), None, Some("")])),
        Arc::new(Float64Array::from(vec![Some(1.5), Some(f64::NAN), None, Some(-f64::INFINITY)])),
        Arc::new(decimals.with_precision_and_scale(5, 2).unwrap()),
        Arc::new(BooleanArray::from(vec![Some(true), Some(false), None, Some(true)])),
        Arc::new(BinaryArray::from(vec![Some(&b"\xff\n"[..]), Some(b"a"), None, Some(b"")])),
        Arc::new(Date32Array::from(vec![Some(20_513), Some(-1), None, Some(0)])),
        Arc::new(TimestampMicrosecondArray::from(times).with_timezone("+00:00")),
    ];
    let rows = RecordBatch::try_new(schema.arrow(), columns).unwrap();
    String::from_utf8(encode_rows(&encoding(format, Compression::None), &schema, &[rows])).unwrap()
}

#[test]
fn gzip_is_one_member_whatever_the_sizes() {
    let text = random_lines(5 << 20, &mut seeded());
    let gzip = encoding(Format::Text, Compression::Gzip);
    for (length, payload_bytes) in
        [(0, 1), (90, 7), (512 << 10, 1 << 20), (1 << 20, 1000), (text.len(), 3 << 20)]
    {
        let text = &text[..length];
        assert!(first_member(&encode_lines(&gzip, text, payload_bytes)) == text, "{length}");
    }
}

#[test]
fn gzip_takes_noise_at_every_level() {
    let mut noise = vec![0; 600_000];
    seeded().fill(&mut noise);
    for level in 1..=9 {
        let gzip = Encoding { level: Some(level), ..encoding(Format::Text, Compression::Gzip) };
        assert!(first_member(&encode_lines(&gzip, &noise, 1 << 20)) == noise, "level {level}");
    }
}

#[test]
fn gzip_does_not_depend_on_what_its_thread_deflated_before() {
    let (gzip, mut rng) = (encoding(Format::Text, Compression::Gzip), seeded());
    let texts: Vec<_> = (0..100).map(|_| random_lines(rng.usize(..70_000), &mut rng)).collect();
    let deflate = |text: &Vec<u8>| encode_lines(&gzip, text, 1 << 20);
    let backwards: Vec<_> = texts.iter().rev().map(deflate).collect();
    assert!(texts.iter().map(deflate).eq(backwards.into_iter().rev()));
}

#[test]
fn zstd_is_one_frame() {
    let mut rng = seeded();
    for (length, level) in [(0, 1), (100, 19), (4 << 20, 1), (600_000, 7)] {
        let text = random_lines(length, &mut rng);
        let zstd = Encoding { level: Some(level), ..encoding(Format::Text, Compression::Zstd) };
        let file = encode_lines(&zstd, &text, 300_000);
        assert_eq!(zstd::zstd_safe::find_frame_compressed_size(&file), Ok(file.len()));
        assert!(zstd::decode_all(&file[..]).unwrap() == text);
    }
}

#[test]
fn finished_lines_pass_through_jsonl_unchanged() {
    let rejects = b"{\"reason\":\"no time\"}\n{\"reason\":\"not JSON\"}\n";
    assert_eq!(encode_lines(&encoding(Format::Jsonl, Compression::None), rejects, 21), rejects);
}

#[test]
fn tsv_escapes_as_hive_does() {
    let expected = "a\\\tb\\r\\n\"é\"\0\t1.5\t12.50\ttrue\t/wo=\t2026-03-01\t2026-03-01 22:00:00.123\n\
        \\\\N\tNaN\t-0.05\tfalse\tYQ==\t1969-12-31\t1969-12-31 23:59:59.999999\n\
        \\N\t\\N\t\\N\t\\N\t\\N\t\\N\t\\N\n\
        \t-Infinity\t0.00\ttrue\t\t1970-01-01\t1970-01-01 00:00:00\n";
    assert_eq!(awkward_rows(Format::Tsv), expected);
}

#[test]
fn jsonl_is_strict_json_with_every_key() {
    let expected = r#"{"s":"a\tb\r\n\"é\"\u0000","x":1.5,"d":12.50,"ok":true,"b":"/wo=","day":"2026-03-01","ts":"2026-03-01T22:00:00.123Z"}
{"s":"\\N","x":"NaN","d":-0.05,"ok":false,"b":"YQ==","day":"1969-12-31","ts":"1969-12-31T23:59:59.999999Z"}
{"s":null,"x":null,"d":null,"ok":null,"b":null,"day":null,"ts":null}
{"s":"","x":"-Infinity","d":0.00,"ok":true,"b":"","day":"1970-01-01","ts":"1970-01-01T00:00:00Z"}
"#;
    assert_eq!(awkward_rows(Format::Jsonl), expected);
}

#[test]
fn rows_keep_their_order_across_pieces() {
    let schema = "s string".parse().unwrap();
    let rows = random_rows(&schema, 200_000, u64::MAX, &mut seeded());
    let batches = [rows.slice(0, 5), rows.slice(5, 150_000), rows.slice(150_005, 49_995)];
    let file = encode_rows(&encoding(Format::Jsonl, Compression::Gzip), &schema, &batches);
    let text = String::from_utf8(first_member(&file)).unwrap();
    let value = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["s"].take();
    let read: StringArray =
        text.lines().map(|line| value(line).as_str().map(String::from)).collect();
    assert!(&(Arc::new(read) as ArrayRef) == rows.column(0));
}
