use std::io::{self, Write};
use std::path::Path;

use logferry::encode::{check, count_rows, encoder, extension};
use logferry::model::Compression::{Gzip, None as Plain, Snappy, Zstd};
use logferry::model::Format::{Jsonl, Parquet, Text, Tsv};
use logferry::model::{Encoding, Error, Payload, Response, Schema};

use super::{EVERY_TYPE, encode_rows, encoding, file_of, random_rows, seeded};

fn typed_encodings() -> impl Iterator<Item = Encoding> {
    let with_each = |format| [Plain, Gzip, Zstd, Snappy].map(|codec| encoding(format, codec));
    [Jsonl, Tsv, Parquet].into_iter().flat_map(with_each).filter(|both| check(both).is_ok())
}

#[test]
fn names_end_as_hadoop_expects() {
    for (format, compression, expected) in [
        (Text, Gzip, ".log.gz"),
        (Text, Plain, ".log"),
        (Jsonl, Gzip, ".jsonl.gz"),
        (Tsv, Zstd, ".tsv.zst"),
        (Parquet, Snappy, ".snappy.parquet"),
        (Parquet, Gzip, ".gz.parquet"),
        (Parquet, Zstd, ".zstd.parquet"),
        (Parquet, Plain, ".parquet"),
    ] {
        assert_eq!(extension(&encoding(format, compression)), expected);
    }
}

#[test]
fn a_bad_compression_names_its_key_and_the_way_out() {
    for (format, compression, level, key, says) in [
        (Text, Snappy, None, "compression", "choose gzip"),
        (Text, Gzip, Some(10), "compression_level", "to 9"),
        (Parquet, Gzip, Some(-1), "compression_level", "from 1"),
        (Tsv, Zstd, Some(20), "compression_level", "to 19"),
        (Parquet, Snappy, Some(3), "compression_level", "remove the level"),
    ] {
        let error = check(&Encoding { level, ..encoding(format, compression) }).unwrap_err();
        assert_eq!((error.response, error.key), (Response::FixConfig, Some(key)));
        assert!(error.to_string().contains(says), "{error}");
    }
}

#[test]
fn every_row_is_counted_and_the_same_payloads_give_the_same_bytes() {
    let (schema, mut rng) = (EVERY_TYPE.parse().unwrap(), seeded());
    for sizes in [&[][..], &[0], &[1], &[9000, 0, 3, 9000, 2000]] {
        let batches: Vec<_> =
            sizes.iter().map(|&rows| random_rows(&schema, rows, 3000, &mut rng)).collect();
        for encoding in typed_encodings() {
            let bytes = encode_rows(&encoding, &schema, &batches);
            let counted = count_rows(&encoding, file_of(&bytes)).unwrap();
            assert_eq!(counted as usize, sizes.iter().sum::<usize>(), "{encoding:?}");
            assert!(bytes == encode_rows(&encoding, &schema, &batches), "{encoding:?}");
        }
    }
}

#[test]
fn the_size_estimate_of_a_large_part_is_near_the_truth() {
    let (schema, mut rng) = ("id bigint, message string, key binary".parse().unwrap(), seeded());
    let batches: Vec<_> = (0..20).map(|_| random_rows(&schema, 8000, u64::MAX, &mut rng)).collect();
    let scratch = tempfile::tempdir().unwrap();
    for encoding in [encoding(Tsv, Plain), encoding(Jsonl, Gzip), encoding(Parquet, Snappy)] {
        let mut bytes = Vec::new();
        let mut part = encoder(&encoding, &schema, scratch.path(), &mut bytes).unwrap();
        batches.iter().for_each(|rows| part.write(Payload::Rows(rows.clone())).unwrap());
        let estimate = part.size_estimate() as f64;
        part.finish().unwrap();
        let share = estimate / bytes.len() as f64;
        assert!((0.9..1.1).contains(&share), "{encoding:?}: {share}");
    }
}

#[test]
fn a_part_that_is_cut_short_is_suspect() {
    let schema = EVERY_TYPE.parse().unwrap();
    let rows = [random_rows(&schema, 100, 50, &mut seeded())];
    for encoding in typed_encodings() {
        let bytes = encode_rows(&encoding, &schema, &rows);
        let error = count_rows(&encoding, file_of(&bytes[..bytes.len() - 1])).unwrap_err();
        assert_eq!(error.response, Response::SuspectData, "{encoding:?}");
    }
}

#[test]
fn a_damaged_part_is_counted_or_suspect_but_never_a_panic() {
    let (schema, mut rng) = (EVERY_TYPE.parse().unwrap(), seeded());
    let rows = [random_rows(&schema, 100, 20, &mut rng)];
    for encoding in typed_encodings() {
        let intact = encode_rows(&encoding, &schema, &rows);
        for _ in 0..100 {
            let mut bytes = intact.clone();
            bytes[rng.usize(..intact.len())] = rng.u8(..);
            if let Err(error) = count_rows(&encoding, file_of(&bytes)) {
                assert_eq!(error.response, Response::SuspectData, "{encoding:?}");
            }
        }
    }
}

#[test]
fn an_error_from_the_destination_keeps_its_class() {
    struct Denied;
    impl Write for Denied {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(Error::config("quota exceeded").into())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (schema, mut rng) = (EVERY_TYPE.parse().unwrap(), seeded());
    for rows in [1, 5000].map(|rows| random_rows(&schema, rows, u64::MAX, &mut rng)) {
        for encoding in typed_encodings() {
            let mut out = Denied;
            let mut part = encoder(&encoding, &schema, Path::new(""), &mut out).unwrap();
            let written = part.write(Payload::Rows(rows.clone()));
            let error = written.and_then(|()| part.finish()).unwrap_err();
            assert_eq!((error.response, &*error.message), (Response::FixConfig, "quota exceeded"));
        }
    }
}

#[test]
fn rows_of_other_columns_are_refused() {
    let (ours, other): (Schema, Schema) = ("a int".parse().unwrap(), "a date".parse().unwrap());
    let rows = random_rows(&other, 1, 1, &mut seeded());
    for encoding in typed_encodings().chain([encoding(Text, Gzip)]) {
        let mut out = io::sink();
        let mut part = encoder(&encoding, &ours, Path::new(""), &mut out).unwrap();
        let error = part.write(Payload::Rows(rows.clone())).unwrap_err();
        assert_eq!(error.response, Response::SuspectData);
    }
}
