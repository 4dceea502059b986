//! Tab-separated rows, as Hive's `LazySimpleSerDe` reads them with a backslash for its escape.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::Schema;

use super::Definition;
use super::lines::{self, Renderer};
use crate::model::CellText;

pub const DEFINITION: Definition = Definition {
    extension: ".tsv",
    compresses_inside: false,
    open: |encoding, schema, _, out| {
        lines::open(encoding, Some(Renderer { schema: schema.arrow(), render }), out)
    },
    count_rows: lines::count,
};

fn render(_: &Schema, rows: &RecordBatch, out: &mut Vec<u8>) {
    let columns: Vec<_> = (rows.columns().iter())
        .map(|array| {
            let to_escape = array.as_string_opt::<i32>().filter(|text| lines::holds(text, special));
            (array.nulls(), to_escape, CellText::new(array))
        })
        .collect();
    for row in 0..rows.num_rows() {
        for (index, (nulls, to_escape, cells)) in columns.iter().enumerate() {
            if index > 0 {
                out.push(b'\t');
            }
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                out.extend_from_slice(br"\N");
            } else if let Some(text) = to_escape {
                escape(text.value(row).as_bytes(), out);
            } else {
                cells.write(row, out);
            }
        }
        out.push(b'\n');
    }
}

fn special(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')
}

fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|&byte| special(byte)) {
        // Hive would read `\t` as the letter, so a tab stays a tab behind its backslash.
        let escaped = match text[at] {
            b'\n' => b'n',
            b'\r' => b'r',
            itself => itself,
        };
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(&[b'\\', escaped]);
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}
