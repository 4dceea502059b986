//! Feeds bytes to a parser, and shows what came out as text.

use std::sync::Arc;

use logferry::model::{
    Block, CellText, Ending, Framer, Micros, Origin, Parsed, Reject, Result, timestamp_of,
};
use logferry::parse::{Dialect, ParseOptions, Parser, Previous, Wanted, infer_columns};

pub const READ_AT: &str = "2026-06-01T12:00:00Z";

pub fn at(time: &str) -> Micros {
    time.parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/samples/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

#[derive(Clone, Debug)]
pub struct Rig {
    pub options: ParseOptions,
    pub wanted: Wanted,
    pub modified: Micros,
}

/// Typed output, in UTC, with these pipeline keys.
pub fn rig(keys: &[(&str, &str)]) -> Rig {
    let get =
        |key: &str| keys.iter().find(|(name, _)| *name == key).map(|(_, value)| value.to_string());
    let options = ParseOptions {
        parser: get("parser"),
        pattern: get("pattern"),
        regex: get("regex"),
        envelope: get("envelope"),
        multiline: get("multiline"),
        encoding: get("encoding"),
        columns: get("columns").map(|columns| columns.parse().unwrap()),
        time_field: get("time_field"),
        time_format: get("time_format"),
        time_zone: get("time_zone").or(Some("UTC".into())),
        host: "web-17".into(),
        captures: get("capture").into_iter().collect(),
    };
    Rig { options, wanted: Wanted { time: true, ..Wanted::default() }, modified: at(READ_AT) }
}

#[derive(Debug, Default, PartialEq)]
pub struct Output {
    /// Each row's values between `|`, with `~` for a null.
    pub rows: Vec<String>,
    pub times: Vec<String>,
    pub texts: Vec<Vec<u8>>,
    pub offsets: Vec<u64>,
    pub rejects: Vec<Reject>,
}

impl Rig {
    pub fn text_output(mut self) -> Self {
        self.wanted.fields = Some(Vec::new());
        self
    }

    pub fn inferred_from(mut self, head: impl AsRef<[u8]>) -> Self {
        self.options.columns = Some(infer_columns(&self.options, &[head.as_ref()]).unwrap());
        self
    }

    pub fn parser(&self) -> Parser {
        Parser::new(&self.options, &self.wanted).unwrap()
    }

    /// The message for options, or a file, that cannot be used.
    pub fn refusal(&self, file: impl AsRef<[u8]>) -> String {
        let parser = Parser::new(&self.options, &self.wanted);
        parser
            .and_then(|parser| parser.sniff(file.as_ref(), Ending::Finished))
            .unwrap_err()
            .to_string()
    }

    pub fn read(&self, file: impl AsRef<[u8]>) -> Output {
        self.read_growing(&self.parser(), file.as_ref(), []).unwrap()
    }

    /// The rows of a file that has no reject.
    #[track_caller]
    pub fn rows(&self, file: impl AsRef<[u8]>) -> Vec<String> {
        let output = self.read(file);
        assert_eq!(output.reasons(), [""; 0]);
        output.rows
    }

    /// Reads a file once at each of these lengths, and then to its end.
    pub fn read_growing(
        &self,
        parser: &Parser,
        file: &[u8],
        lengths: impl IntoIterator<Item = (usize, Ending)>,
    ) -> Result<Output> {
        let dialect = Arc::new(
            parser.sniff(file, Ending::Finished)?.expect("a finished file gets an answer"),
        );
        let (mut output, mut cursor, mut previous) = (Output::default(), 0, None);
        for (length, ending) in lengths.into_iter().chain([(file.len(), Ending::Finished)]) {
            let end = cursor + parser.whole_records(&dialect, &file[cursor..length], ending);
            let parsed = parser
                .parse(self.block(&dialect, cursor, &file[cursor..end]), Previous::Unknown)
                .or_else(|block| parser.parse(block, Previous::Time(previous)))
                .expect("a block is handed back only for want of the previous time");
            previous = parsed.times.last().copied().or(previous);
            output.add(parsed, cursor as u64);
            cursor = end;
        }
        assert_eq!(cursor, file.len());
        Ok(output)
    }

    pub fn block(&self, dialect: &Arc<Dialect>, offset: usize, bytes: &[u8]) -> Block<Dialect> {
        let origin = Origin {
            path: "/logs/cart/a.log".into(),
            captures: vec![("service".into(), "cart".into())],
        };
        Block {
            cursor: 1,
            origin: Arc::new(origin),
            dialect: dialect.clone(),
            offset: offset as u64,
            bytes: bytes.to_vec(),
            oversized: false,
            modified: self.modified,
            read_at: at(READ_AT),
        }
    }
}

impl Output {
    pub fn reasons(&self) -> Vec<&str> {
        self.rejects.iter().map(|reject| reject.reason.as_str()).collect()
    }

    fn add(&mut self, parsed: Parsed, offset: u64) {
        assert_eq!([parsed.times.len(), parsed.spans.len()], [parsed.rows.num_rows(); 2]);
        let columns = parsed.rows.columns();
        columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
        let cells: Vec<_> = columns.iter().map(|column| CellText::new(column)).collect();
        for (row, span) in parsed.spans.iter().enumerate() {
            let mut shown = Vec::new();
            for (column, cell) in columns.iter().zip(&cells) {
                if column.is_null(row) {
                    shown.push(b'~')
                } else {
                    cell.write(row, &mut shown)
                }
                shown.push(b'|');
            }
            shown.pop();
            self.rows.push(String::from_utf8(shown).unwrap());
            self.times.push(timestamp_of(parsed.times[row]).to_string());
            self.texts.push(parsed.text[span.text.start as usize..span.text.end as usize].to_vec());
            self.offsets.push(offset + u64::from(span.offset));
        }
        self.rejects.extend(parsed.rejects);
    }
}

#[track_caller]
pub fn assert_mentions(message: &str, part: &str) {
    assert!(message.contains(part), "{message:?} does not mention {part:?}");
}
