//! `csv` and `tsv`: a header names the cells of the rows under it.

use super::{Dialect, Format, Header, Plan, Reader, Row};
use crate::parse::scan::{find, skip};

struct Table(&'static [u8]);

pub fn commas() -> Box<dyn Format> {
    Box::new(Table(b",;\t|"))
}

pub fn tabs() -> Box<dyn Format> {
    Box::new(Table(b"\t,;|"))
}

impl Format for Table {
    fn reader<'a>(&'a self, _: &'a Plan, dialect: &'a Dialect) -> Reader<'a> {
        let mut scratch = String::new();
        Box::new(move |input, row| {
            let header = dialect.header.as_ref().ok_or("the file has no header near its start")?;
            read(header, input.text, row, &mut scratch)
        })
    }

    fn delimiters(&self) -> &'static [u8] {
        self.0
    }
}

fn read(header: &Header, text: &str, row: &mut Row, scratch: &mut String) -> Result<(), String> {
    let (mut count, mut filled) = (0, 0);
    header.syntax.for_each_cell(text, scratch, |cell| {
        count += 1;
        let is_null = cell.is_empty() || cell == "\\N";
        match header.cells.get(count - 1) {
            // Inference reads `_extra`, and must learn of a column that is always empty.
            Some((name, target)) if is_null => row.null(*target, name),
            Some((name, target)) => row.named(*target, name, cell),
            None if is_null => {}
            None => filled = count,
        }
    })?;
    if count < header.cells.len() || filled > 0 {
        return Err(format!("it has {count} cells, but the header has {}", header.cells.len()));
    }
    Ok(())
}

/// How a file separates its cells.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub delimiter: u8,
    /// Whether spaces around a cell are only for looks, as in `a, b, c`.
    pub is_padded: bool,
}

/// How a quoted cell ends.
pub enum Close {
    /// At this quote, with the delimiter or the end of the text at the second place.
    At(usize, usize),
    Never,
    /// At a quote that other text follows.
    Badly,
}

impl Syntax {
    #[inline(always)]
    pub fn cell_start(self, bytes: &[u8], at: usize) -> usize {
        if self.is_padded { skip(bytes, at, |&byte| byte == b' ') } else { at }
    }

    /// Looks from `from`, which is inside the quotes.
    #[inline]
    pub fn close(self, bytes: &[u8], mut from: usize) -> Close {
        while let Some(quote) = find(bytes, from, b'"') {
            if bytes.get(quote + 1) != Some(&b'"') {
                let end = skip(bytes, quote + 1, |&byte| byte == b' ');
                let is_cell_end = bytes.get(end).is_none_or(|&next| next == self.delimiter);
                return if is_cell_end { Close::At(quote, end) } else { Close::Badly };
            }
            from = quote + 2;
        }
        Close::Never
    }

    #[inline]
    pub fn for_each_cell(
        self,
        text: &str,
        scratch: &mut String,
        mut take: impl FnMut(&str),
    ) -> Result<(), &'static str> {
        let bytes = text.as_bytes();
        let mut at = 0;
        while at <= bytes.len() {
            at = self.cell_start(bytes, at);
            let close = (bytes.get(at) == Some(&b'"')).then(|| self.close(bytes, at + 1));
            let (cell, end) = match close {
                Some(Close::At(quote, end)) => (undouble(&text[at + 1..quote], scratch), end),
                // Many writers of tabs never quote, so there a quote can be plain text.
                Some(_) if self.delimiter != b'\t' => {
                    return Err("a quoted cell does not close properly");
                }
                _ => {
                    let end = find(bytes, at, self.delimiter).unwrap_or(bytes.len());
                    (
                        if self.is_padded {
                            text[at..end].trim_ascii_end()
                        } else {
                            &text[at..end]
                        },
                        end,
                    )
                }
            };
            take(cell);
            at = end + 1;
        }
        Ok(())
    }
}

#[inline]
fn undouble<'a>(cell: &'a str, scratch: &'a mut String) -> &'a str {
    let (mut from, bytes) = (0, cell.as_bytes());
    scratch.clear();
    while let Some(quote) = find(bytes, from, b'"') {
        scratch.push_str(&cell[from..=quote]);
        from = quote + 2;
    }
    if from == 0 {
        return cell;
    }
    scratch.push_str(&cell[from..]);
    scratch
}
