//! Finds a table's header and delimiter, under whatever titles come first.

use super::Plan;
use super::csv::{Close, Syntax};
use crate::model::{Column, Ending, Error, Result};
use crate::parse::lines::{Lines, is_blank};
use crate::parse::plan::{NOT_TIME, Target};
use crate::parse::scan::{excerpt, find};
use crate::parse::time::{StampReader, TimeFormat};

/// The header is among this many lines, blank ones aside.
const SEARCH_LINES_MAX: usize = 50;

#[derive(Debug)]
pub struct Header {
    pub(super) syntax: Syntax,
    pub(super) cells: Vec<(String, Target)>,
    /// The header as written, to know it again in files that were joined.
    line: Vec<u8>,
    /// No record starts before this offset in the file.
    data_offset: u64,
}

/// The state of the quotes at the end of a line.
#[derive(PartialEq)]
pub enum Quoting {
    Closed,
    Open,
    Broken,
}

/// One line, split at one delimiter.
struct Split {
    syntax: Syntax,
    cells: Vec<String>,
}

impl Header {
    /// `None` if the lines so far do not settle it or, when `ending` is final, are all blank.
    pub fn find(
        head: &Lines,
        delimiters: &[u8],
        plan: &Plan,
        ending: Ending,
    ) -> Result<Option<Self>> {
        let filled = head.lines.iter().filter(|line| !is_blank(head.text_of(line)));
        let lines: Vec<_> = filled.take(SEARCH_LINES_MAX).collect();
        let is_final = ending == Ending::Finished || lines.len() == SEARCH_LINES_MAX;
        let texts: Vec<_> =
            lines.iter().map(|line| String::from_utf8_lossy(head.text_of(line))).collect();
        let split = |index: usize, delimiter| Split::new(texts.get(index)?, delimiter);

        // The best has the most names that we know, then the most cells; of equals, the first.
        let mut best: Option<((usize, usize), usize, Split)> = None;
        let mut is_confirmed = false;
        for index in 0..lines.len() {
            if let Some(((1.., width), _, header)) = &best
                && split(index, header.syntax.delimiter).is_some_and(|row| {
                    row.cells.len() >= *width && *width > 1 && !row.could_be_names()
                })
            {
                is_confirmed = true;
                break;
            }
            for candidate in delimiters.iter().filter_map(|&delimiter| split(index, delimiter)) {
                let score = (candidate.known_names(plan), candidate.width());
                let next = split(index + 1, candidate.syntax.delimiter);
                let fits_next =
                    next.is_none_or(|next| (next.width()..=next.cells.len()).contains(&score.1));
                let is_plausible = score.0 > 0
                    || fits_next
                        && (score.1 > 1
                            || index == 0
                                && !texts.iter().any(|text| {
                                    text.bytes().any(|byte| delimiters.contains(&byte))
                                }));
                if candidate.could_be_names()
                    && is_plausible
                    && best.as_ref().is_none_or(|(best, ..)| score > *best)
                {
                    best = Some((score, index, candidate));
                }
            }
        }
        let is_named = |(score, ..): &((usize, usize), _, _)| score.0 > 0 || plan.stated.is_empty();
        if lines.is_empty()
            || !is_confirmed && !is_final && (ending == Ending::Open || lines.len() < 2)
        {
            return Ok(None);
        }
        let header = if let Some((_, index, names)) = best.filter(is_named) {
            let (line, data_offset) =
                (head.text_of(lines[index]).to_vec(), lines[index].source.end.into());
            Self {
                line,
                data_offset,
                ..Self::new(names.syntax, &names.cells[..names.width()], plan)
            }
        } else {
            let mut rows = delimiters.iter().filter_map(|&delimiter| split(0, delimiter));
            let is_data = |row: &Split| {
                row.cells.len() == plan.stated.len() && (!row.could_be_names() || !plan.needs_time)
            };
            match rows.find(is_data) {
                Some(row) => Self::new(row.syntax, &plan.stated, plan),
                None if is_final => return Err(no_header(&texts[0], plan)),
                None => return Ok(None),
            }
        };
        header.check_time(plan).map(Some)
    }

    fn new(syntax: Syntax, names: &[String], plan: &Plan) -> Self {
        let mut cells = Vec::<(String, Target)>::new();
        let mut taken = foldhash::HashSet::default();
        for (number, name) in (1..).zip(names) {
            let name = match Column::name_for(name) {
                name if name.is_empty() => format!("column_{number}"),
                name if taken.contains(&name) => format!("{name}_{number}"),
                name => name,
            };
            taken.insert(name.clone());
            let target = plan.target(&name);
            cells.push((name, target));
        }
        Self { syntax, cells, line: Vec::new(), data_offset: 0 }
    }

    fn check_time(self, plan: &Plan) -> Result<Self> {
        if !plan.needs_time || self.cells.iter().any(|(_, target)| target.time_rank != NOT_TIME) {
            return Ok(self);
        }
        let names: Vec<&str> = self.cells.iter().take(20).map(|(name, _)| name.as_str()).collect();
        Err(Error::config(format!("the header has no time column: {}", names.join(", ")))
            .hint("name one in time_field, or set time_field = \"arrival\""))
    }

    /// False for titles, the header, and the rows of bare delimiters that spreadsheets write.
    #[inline]
    pub fn is_data(&self, offset: u64, record: &[u8]) -> bool {
        let is_filler = |byte: &u8| *byte == self.syntax.delimiter || *byte == b' ';
        offset >= self.data_offset && record != self.line && !record.iter().all(is_filler)
    }

    /// `starts_quoted` says that the line continues a quoted cell.
    pub fn quoting_after(&self, line: &[u8], starts_quoted: bool) -> Quoting {
        let mut inside = starts_quoted.then_some(0);
        let mut at = 0;
        loop {
            if let Some(from) = inside.take() {
                match self.syntax.close(line, from) {
                    Close::At(_, end) => at = end,
                    Close::Never => return Quoting::Open,
                    Close::Badly => return Quoting::Broken,
                }
            }
            let Some(quote) = memchr::memchr(b'"', &line[at..]).map(|found| at + found) else {
                return Quoting::Closed;
            };
            // Only a quote that starts its cell opens one.
            let before =
                if self.syntax.is_padded { line[..quote].trim_ascii_end() } else { &line[..quote] };
            if before.last().is_none_or(|&last| last == self.syntax.delimiter) {
                inside = Some(quote + 1);
            } else {
                at = find(line, quote, self.syntax.delimiter).unwrap_or(line.len());
            }
        }
    }
}

impl Split {
    fn new(line: &str, delimiter: u8) -> Option<Self> {
        let bytes = line.as_bytes();
        let is_padded = delimiter != b'\t'
            && find(bytes, 0, delimiter).is_some_and(|at| bytes.get(at + 1) == Some(&b' '));
        let (syntax, mut cells) = (Syntax { delimiter, is_padded }, Vec::new());
        syntax
            .for_each_cell(line, &mut String::new(), |cell| cells.push(cell.trim().to_owned()))
            .ok()?;
        Some(Self { syntax, cells })
    }

    /// The count of cells, less the empty ones at the end.
    fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn known_names(&self, plan: &Plan) -> usize {
        let is_known =
            |name: &String| plan.stated.contains(name) || plan.target(name) != Target::NOWHERE;
        self.cells.iter().map(|cell| Column::name_for(cell)).filter(is_known).count()
    }

    /// Names are neither numbers nor timestamps, and most are not empty.
    fn could_be_names(&self) -> bool {
        let mut stamps = StampReader::new(&TimeFormat::Common);
        let names = || self.cells.iter().filter(|cell| !cell.is_empty());
        let is_value = |cell: &String| {
            let has_digits_only =
                cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic);
            has_digits_only || stamps.prefix(cell.as_bytes()).is_some()
        };
        names().count() * 2 > self.width() && !names().any(is_value)
    }
}

fn no_header(first_line: &str, plan: &Plan) -> Error {
    let hint = "without a header, `columns` must name every cell, in order";
    let problem = if plan.stated.is_empty() {
        "no line is a header"
    } else {
        "no header names any of `columns`"
    };
    Error::config(format!("{problem}; the file starts with {}", excerpt(first_line))).hint(hint)
}
