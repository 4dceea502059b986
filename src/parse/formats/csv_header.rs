//! Finds a table's header and delimiter, under whatever titles come first.

use std::borrow::Cow;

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
        let (best, is_confirmed) = Search { texts: &texts, delimiters, plan }.best();
        let is_early = !is_confirmed && !is_final && (ending == Ending::Open || lines.len() < 2);
        if lines.is_empty() || is_early {
            return Ok(None);
        }
        let header = if let Some(best) =
            best.filter(|best| best.known > 0 || plan.stated.is_empty())
        {
            let (line, names) = (lines[best.index], &best.split.cells[..best.split.width()]);
            Self {
                line: head.text_of(line).to_vec(),
                data_offset: line.source.end.into(),
                ..Self::new(best.split.syntax, names, plan)
            }
        } else {
            let mut rows =
                delimiters.iter().filter_map(|&delimiter| Split::new(&texts[0], delimiter));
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

struct Search<'a> {
    texts: &'a [Cow<'a, str>],
    delimiters: &'a [u8],
    plan: &'a Plan,
}

/// A line that could be the header.
struct Candidate {
    index: usize,
    split: Split,
    /// How many of its cells name a column or a time field.
    known: usize,
}

impl Search<'_> {
    /// The line with the most known names, then the most cells, then the first; and whether a row
    /// of data under it puts that beyond doubt.
    fn best(&self) -> (Option<Candidate>, bool) {
        let score = |candidate: &Candidate| (candidate.known, candidate.split.width());
        let mut best: Option<Candidate> = None;
        for index in 0..self.texts.len() {
            if let Some(header) = &best
                && let (1.., width @ 2..) = score(header)
                && let Some(row) = self.split(index, header.split.syntax.delimiter)
                && row.cells.len() >= width
                && !row.could_be_names()
            {
                return (best, true);
            }
            for candidate in
                self.delimiters.iter().filter_map(|&delimiter| self.candidate(index, delimiter))
            {
                if best.as_ref().is_none_or(|best| score(&candidate) > score(best)) {
                    best = Some(candidate);
                }
            }
        }
        (best, false)
    }

    fn split(&self, index: usize, delimiter: u8) -> Option<Split> {
        Split::new(self.texts.get(index)?, delimiter)
    }

    fn candidate(&self, index: usize, delimiter: u8) -> Option<Candidate> {
        let split = self.split(index, delimiter).filter(Split::could_be_names)?;
        let (known, width) = (split.known_names(self.plan), split.width());
        // With no name to go by, it must be the first line of the table's shape.
        let opens_table = || {
            let has_delimiter =
                |text: &Cow<str>| text.bytes().any(|byte| self.delimiters.contains(&byte));
            let mut above = (0..index).filter_map(|index| self.split(index, delimiter));
            let below = self.split(index + 1, delimiter);
            (width > 1 || !self.texts.iter().any(has_delimiter))
                && above.all(|row| row.width() < width)
                && below.is_none_or(|row| (row.width()..=row.cells.len()).contains(&width))
        };
        (known > 0 || opens_table()).then_some(Candidate { index, split, known })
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
