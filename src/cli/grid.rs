//! Aligned columns of text.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::say;
use crate::model::printable;

const GAP: usize = 2;
const CELL_WIDTH_MIN: usize = 8;

/// `None` unless standard output is a terminal.
pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(std::io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

pub fn natural_width(rows: &[Vec<String>]) -> usize {
    total(&column_widths(rows))
}

/// Cuts the widest columns until the grid fits `width_max`.
pub fn print_grid(rows: &[Vec<String>], width_max: Option<usize>) {
    let mut widths = column_widths(rows);
    if let Some(width_max) = width_max {
        widths.iter_mut().for_each(|width| *width = width_max.min(*width));
        while total(&widths) > width_max {
            match widths.iter_mut().max() {
                Some(widest) if *widest > CELL_WIDTH_MIN => *widest -= 1,
                _ => break,
            }
        }
    }
    for row in rows {
        let cells: Vec<_> =
            row.iter().zip(&widths).map(|(cell, width)| fitted(cell, *width)).collect();
        say(cells.join(&" ".repeat(GAP)).trim_end());
    }
}

fn column_widths(rows: &[Vec<String>]) -> Vec<usize> {
    let widest =
        |column: usize| rows.iter().map(|row| printable(&row[column]).width()).max().unwrap_or(0);
    (0..rows.first().map_or(0, Vec::len)).map(widest).collect()
}

fn total(widths: &[usize]) -> usize {
    widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1)
}

/// Padded or cut to `width`.
pub fn fitted(cell: &str, width: usize) -> String {
    let mut text = printable(cell);
    if text.width() > width {
        let mut used = 0;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used < width
        };
        text = text.chars().take_while(fits).chain(['…']).collect();
    }
    let padding = width.saturating_sub(text.width());
    text + &" ".repeat(padding)
}
