//! Where blocks end: only ever between records.

use std::io::{Cursor, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use logferry::model::{BLOCK_BYTES, Ending, Error, Framer, RECORD_BYTES_MAX, Result, SECOND};
use logferry::tail::{Tailer, read_stream};

use super::rig::{Kind, Lines, Rig, gzip, lines};

#[test]
fn half_a_line_waits_for_its_rest_even_inside_a_character() {
    let mut rig = Rig::new(&["a.log"]);
    let text = "first\nprice in €\n".as_bytes();
    rig.append("a.log", &text[..text.len() - 2]);
    assert_eq!(rig.read() + &rig.read_after(600), "first\n");
    assert!(rig.tailer.holds_records());
    rig.restart();
    rig.append("a.log", &text[text.len() - 2..]);
    assert_eq!(rig.read(), "price in €\n");
    assert!(!rig.tailer.holds_records());
}

#[test]
fn a_last_line_with_no_newline_ships_once_its_file_is_finished() {
    type Finish = fn(&mut Rig);
    let endings: [(Finish, i64); 3] = [
        (|_| {}, 3601),
        (|rig| rig.rename("a.log", "a.log.1"), 6),
        (|rig| rig.tailer.set_catch_up(), 3),
    ];
    for (finish, seconds) in endings {
        let mut rig = Rig::new(&["a.log"]);
        rig.append("a.log", "one\ntwo");
        assert_eq!(rig.read(), "one\n");
        finish(&mut rig);
        assert_eq!(rig.read() + &rig.read_after(seconds), "two");
    }
}

#[test]
fn a_line_shipped_unterminated_is_not_repeated_when_its_rest_comes() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "one\ntw");
    assert_eq!(rig.read_after(3601), "one\ntw");
    rig.append("a.log", "o\nthree\n");
    rig.restart();
    assert_eq!(rig.read(), "o\nthree\n");
}

#[test]
fn a_stack_trace_is_one_record_across_a_kill() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "E one\nE two\n at a\n");
    rig.writer("a.log")
        .set_modified(std::time::SystemTime::now() + Duration::from_secs(60))
        .unwrap();
    assert_eq!(rig.read(), "E one\n");
    rig.restart();
    rig.append("a.log", " at b\n");
    assert_eq!(rig.read() + &rig.read_after(6), "E two\n at a\n at b\n");
    assert_eq!(rig.blocks().count(), 2);
}

#[test]
fn identical_lines_are_all_kept() {
    let mut rig = Rig::new(&["a.log"]);
    for generation in 1..=4 {
        rig.append("a.log", "same\n".repeat(500));
        rig.read();
        rig.append("a.log", "same\n".repeat(500));
        rig.restart();
        rig.read();
        rig.rename("a.log", &format!("a.log.{generation}"));
    }
    rig.settle();
    assert_eq!(rig.shipped().len(), 4000 * 5);
}

#[test]
fn a_line_up_to_the_limit_is_shipped_whole() {
    for length in [10 << 20, RECORD_BYTES_MAX] {
        let mut rig = Rig::new(&["a.log"]);
        let text = format!("before\n{}\nafter\n", "x".repeat(length));
        rig.append("a.log", &text);
        assert!(rig.read() == text);
        assert!(rig.blocks().all(|block| !block.oversized && block.bytes.ends_with(b"\n")));
    }
}

#[test]
fn a_longer_line_comes_in_bounded_pieces_also_across_a_restart() {
    let mut rig = Rig::new(&["a.log"]);
    let text = format!("before\n{}\nafter\n", "x".repeat(20 << 20));
    rig.append("a.log", &text);
    rig.scan();
    rig.step(7);
    rig.restart();
    rig.read();
    assert!(rig.shipped() == text.as_bytes());
    assert!(rig.blocks().all(|block| block.bytes.len() <= BLOCK_BYTES));
    let whole: Vec<_> =
        rig.blocks().filter(|block| !block.oversized).map(|it| &it.bytes[..]).collect();
    assert_eq!(whole, [&b"before\n"[..], b"after\n"]);
}

#[test]
fn utf16_is_neither_binary_nor_a_hole() {
    let mut rig = Rig::new(&["a.log"]);
    let text: Vec<u8> =
        format!("\u{feff}{}", lines(0..50)).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for half in text.chunks(text.len() / 2 + 2) {
        rig.append("a.log", half);
        rig.read();
        rig.restart();
    }
    assert_eq!(rig.shipped(), text);
}

#[test]
fn a_few_nuls_inside_a_line_are_kept() {
    let mut rig = Rig::new(&["a.log"]);
    let text = lines(0..100) + "padded\0\0\0\0\0\0\0\0field\n";
    rig.append("a.log", format!("{text}\0\0\0\0\0\0after a crash\n"));
    assert_eq!(rig.read(), text + "after a crash\n");
}

#[test]
fn a_stream_is_cut_between_records_plain_or_gzipped() {
    let text = lines(0..50_000) + &"x".repeat(17 << 20) + "\nunterminated";
    for input in [text.clone().into_bytes(), gzip(&text)] {
        let blocks = read_stream(Cursor::new(input), Arc::new(Lines));
        let (mut shipped, mut oversized) = (Vec::new(), 0);
        while let Ok(block) = blocks.recv_blocking() {
            let block = block.unwrap();
            assert_eq!(block.offset, shipped.len() as u64);
            assert!(
                block.oversized || block.bytes.ends_with(b"\n") || block.bytes == b"unterminated"
            );
            oversized += if block.oversized { block.bytes.len() } else { 0 };
            shipped.extend_from_slice(&block.bytes);
        }
        assert!(shipped == text.as_bytes());
        assert_eq!(oversized, (17 << 20) + 1);
    }
}

#[test]
fn a_slow_stream_gives_its_lines_without_waiting_for_more() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    let blocks = read_stream(reader, Arc::new(Lines));
    writer.write_all(b"one\ntw").unwrap();
    assert_eq!(blocks.recv_blocking().unwrap().unwrap().bytes, b"one\n");
    drop(writer);
    assert_eq!(blocks.recv_blocking().unwrap().unwrap().bytes, b"tw");
    assert!(blocks.recv_blocking().is_err());
}

#[test]
fn a_stream_that_is_cut_short_is_an_error() {
    let archive = gzip(lines(0..1000));
    let blocks = read_stream(Cursor::new(archive[..archive.len() / 2].to_vec()), Arc::new(Lines));
    assert!(blocks.recv_blocking().unwrap().unwrap().bytes.ends_with(b"\n"));
    assert!(blocks.recv_blocking().unwrap().unwrap_err().message.contains("standard input"));
}

#[test]
fn half_a_line_waits_in_a_live_file_whose_name_looks_rotated() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("app.log", "one\n");
    rig.append("app.2.log", "ha");
    assert_eq!(rig.settle(), "one\n");
    rig.restart();
    assert_eq!(rig.settle(), "");
    rig.append("app.2.log", "lf\n");
    assert_eq!(rig.read(), "half\n");
}

/// Refuses a quiet input until it holds a `line`, and says when it has.
struct NeedsLine(mpsc::Sender<()>);

impl Framer for NeedsLine {
    type Dialect = Kind;

    fn sniff(&self, head: &[u8], ending: Ending) -> Result<Option<Kind>> {
        let found = memchr::memmem::find(head, b"line").map(|_| Kind::Plain);
        if found.is_none() && ending != Ending::Open {
            let _ = self.0.send(());
            return Err(Error::config("no timestamp"));
        }
        Ok(found)
    }

    fn whole_records(&self, kind: &Kind, bytes: &[u8], ending: Ending) -> usize {
        Lines.whole_records(kind, bytes, ending)
    }

    fn first_line_end(&self, kind: &Kind, bytes: &[u8]) -> Option<usize> {
        Lines.first_line_end(kind, bytes)
    }
}

#[test]
fn a_stream_that_pauses_after_its_banner_goes_on() {
    let ((reader, mut writer), (refused, refusals)) = (std::io::pipe().unwrap(), mpsc::channel());
    let blocks = read_stream(reader, Arc::new(NeedsLine(refused)));
    writer.write_all(b"banner\n").unwrap();
    refusals.recv_timeout(Duration::from_secs(120)).unwrap();
    writer.write_all(b"line\n").unwrap();
    assert_eq!(blocks.recv_blocking().unwrap().unwrap().bytes, b"banner\nline\n");
}

#[test]
fn a_file_refused_after_its_banner_is_tried_again_when_it_grows() {
    let (rig, (refused, refusals)) = (Rig::new(&["a.log"]), mpsc::channel());
    let framer = Arc::new(NeedsLine(refused));
    let mut tailer = Tailer::new(rig.options.clone(), framer, Vec::new()).unwrap();
    let now = rig.now() + 600 * SECOND;
    for (text, expected) in [("banner\n", ""), ("line\n", "banner\nline\n")] {
        rig.append("a.log", text);
        tailer.scan_all(now);
        let steps = std::iter::from_fn(|| tailer.next(now, &mut Vec::new()));
        let bytes: Vec<u8> = steps.flat_map(|step| step.block).flat_map(|it| it.bytes).collect();
        assert_eq!(bytes, expected.as_bytes());
    }
    assert_eq!((refusals.try_iter().count(), &tailer.files()[0].problem), (1, &None));
}
