//! One JSON object a line, with a key for every column.

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Schema};

use super::Definition;
use super::lines::{self, Renderer};
use crate::model::CellText;

pub const DEFINITION: Definition = Definition {
    extension: ".jsonl",
    compresses_inside: false,
    open: |encoding, schema, _, out| {
        lines::open(encoding, Some(Renderer { schema: schema.arrow(), render }), out)
    },
    count_rows: lines::count,
};

/// How a column's text becomes a JSON value.
enum Spelling<'a> {
    Bare,
    Float,
    Instant,
    Quoted,
    Escaped(&'a StringArray),
}

impl<'a> Spelling<'a> {
    fn of(array: &'a dyn Array) -> Self {
        let special = |byte| byte < b' ' || byte == b'"' || byte == b'\\';
        match array.data_type() {
            DataType::Utf8 if lines::holds(array.as_string(), special) => {
                Self::Escaped(array.as_string())
            }
            DataType::Utf8 | DataType::Binary | DataType::Date32 => Self::Quoted,
            DataType::Timestamp(..) => Self::Instant,
            DataType::Float32 | DataType::Float64 => Self::Float,
            _ => Self::Bare,
        }
    }

    fn write(&self, cells: &CellText, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        match self {
            Self::Bare => cells.write(row, out),
            Self::Float => {
                cells.write(row, out);
                // JSON has no number for NaN or Infinity.
                if out.last().is_some_and(u8::is_ascii_alphabetic) {
                    out.insert(start, b'"');
                    out.push(b'"');
                }
            }
            Self::Instant => {
                out.push(b'"');
                cells.write(row, out);
                if let Some(space) = out[start..].iter_mut().find(|byte| **byte == b' ') {
                    *space = b'T';
                }
                out.extend_from_slice(b"Z\"");
            }
            Self::Quoted => {
                out.push(b'"');
                cells.write(row, out);
                out.push(b'"');
            }
            Self::Escaped(text) => write_string(text.value(row), out),
        }
    }
}

fn write_string(text: &str, out: &mut Vec<u8>) {
    // Neither a string nor a vector can make this fail.
    let _ = serde_json::to_writer(out, text);
}

fn render(schema: &Schema, rows: &RecordBatch, out: &mut Vec<u8>) {
    let columns: Vec<_> = (schema.fields().iter().zip(rows.columns()).enumerate())
        .map(|(index, (field, array))| {
            let mut key = if index == 0 { Vec::new() } else { vec![b','] };
            write_string(field.name(), &mut key);
            key.push(b':');
            (key, array.nulls(), Spelling::of(array), CellText::new(array))
        })
        .collect();
    for row in 0..rows.num_rows() {
        out.push(b'{');
        for (key, nulls, spelling, cells) in &columns {
            out.extend_from_slice(key);
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                out.extend_from_slice(b"null");
            } else {
                spelling.write(cells, row, out);
            }
        }
        out.extend_from_slice(b"}\n");
    }
}
