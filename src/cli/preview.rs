//! `preview`: what a pipeline would make of the start of its files.

use std::sync::Arc;

use clap::Args;

use super::grid::{fitted, natural_width, print_grid, terminal_width};
use super::options::{AdHocFlags, ConfigFlag};
use super::{Exit, complain, misuse, say};
use crate::commit::part_name;
use crate::config::{PipelineKeys, shown};
use crate::model::{
    Block, CellText, Context, Ending, Error, Framer, Result, Totals, now, timestamp_of,
};
use crate::observe::words::{counted, grouped};
use crate::parse::{self, Previous};
use crate::pipeline::{Plan, Refined, TableLink, infer_columns, sample_heads};
use crate::store::Stores;
use crate::tail::{Head, Input};

const REJECTS_SHOWN_MAX: usize = 5;
const DIRECTORIES_SHOWN_MAX: usize = 5;
/// Of a record's column, where the table is turned on its side.
const RECORD_WIDTH_MIN: usize = 24;

#[derive(Args)]
pub struct Preview {
    /// A pipeline of the config, in place of files and flags
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    #[command(flatten)]
    config: ConfigFlag,
    /// How many records to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5)]
    rows: usize,
    #[command(flatten)]
    flags: AdHocFlags,
}

/// What the heads of the files came to.
#[derive(Default)]
struct Sample {
    /// The first records' cells, then their directory.
    rows: Vec<Vec<String>>,
    directories: std::collections::BTreeMap<String, usize>,
    /// Place and reason, and the record.
    rejects: Vec<(String, String)>,
    totals: Totals,
}

impl Preview {
    pub fn run(self) -> Result<Exit> {
        let config = match &self.pipeline {
            Some(_) if self.flags.keys != PipelineKeys::default() => {
                misuse("preview", "--pipeline takes its files and keys from the config")
            }
            Some(_) => self.config.file()?.config()?,
            None if self.flags.keys.files.is_empty() => {
                misuse("preview", "name the files to preview, or a --pipeline")
            }
            None => self.flags.config()?,
        };
        let pipeline = self
            .pipeline
            .as_ref()
            .map_or_else(|| Ok(&config.pipelines[0]), |name| config.pipeline(name))?;
        let mut heads = sample_heads(pipeline).map_err(super::at_run_time)?;
        if pipeline.reads_standard_input {
            heads.push(Input::standard()?.head()?);
        }
        if heads.is_empty() {
            return Err(Error::retry(format!(
                "no file with anything in it matches {}",
                pipeline.tail.files.join(", ")
            ))
            .hint("check the path"));
        }
        let link = TableLink::new(pipeline, &Stores::new(config.stores.clone()))?;
        let table = link.map(|link| link.fetch()).transpose()?;
        let inferred =
            Plan::needs_inference(pipeline).then(|| infer_columns(pipeline, &heads)).transpose()?;
        let plan = Plan::new(pipeline, table.as_ref(), inferred.clone())?;

        let (mut sample, mut exit) = (Sample::default(), Exit::Done);
        for head in heads {
            if let Err(error) = sample.add(&plan, head, self.rows) {
                complain(&error);
                exit = Exit::Failed;
            }
        }
        sample.print(&plan, &pipeline.parse.host);
        if !plan.layout.holds_lines() && table.is_none() {
            say("");
            say(format!(
                "columns = \"{}\"",
                inferred.map_or_else(|| parse::columns(&pipeline.parse), Ok)?
            ));
        }
        Ok(exit)
    }
}

impl Sample {
    fn add(&mut self, plan: &Plan, head: Head, rows_max: usize) -> Result<()> {
        let Head { origin, mut bytes, complete, modified } = head;
        let ending = if complete { Ending::Finished } else { Ending::Open };
        let Some(dialect) = plan.parser.sniff(&bytes, ending).context(|| origin.path.clone())?
        else {
            return Ok(());
        };
        bytes.truncate(plan.parser.whole_records(&dialect, &bytes, ending));
        let path = origin.path.clone();
        let (origin, dialect) = (Arc::new(origin), Arc::new(dialect));
        let block = Block {
            cursor: 0,
            origin,
            dialect,
            offset: 0,
            bytes,
            oversized: false,
            modified,
            read_at: now(),
        };
        let Ok(refined) = plan.refine(block, Previous::Time(None)) else { return Ok(()) };

        self.totals = self.totals.plus(refined.totals);
        let mut placed = Vec::new();
        for (bucket, rows) in &refined.buckets {
            *self.directories.entry(bucket.directory.clone()).or_default() += rows.len();
            placed.extend(rows.iter().map(|row| (*row, &bucket.directory)));
        }
        placed.sort_unstable();
        for (row, directory) in placed.into_iter().take(rows_max - self.rows.len()) {
            self.rows.push([cells(plan, &refined, row), vec![directory.clone()]].concat());
        }
        for reject in refined.records.rejects.iter().take(REJECTS_SHOWN_MAX - self.rejects.len()) {
            let record = String::from_utf8_lossy(&reject.record).chars().take(200).collect();
            self.rejects
                .push((format!("{path} at byte {}: {}", reject.offset, reject.reason), record));
        }
        Ok(())
    }

    fn print(&self, plan: &Plan, host: &str) {
        let width = terminal_width();
        if !self.rows.is_empty() {
            self.print_rows(plan, width);
            say("");
        }
        let Totals { read, rejected, filtered, .. } = self.totals;
        let filtered = if filtered > 0 {
            format!(", {} filtered out", grouped(filtered))
        } else {
            String::new()
        };
        say(format!(
            "{} sampled, {} rejected{filtered}",
            counted(read, "record"),
            grouped(rejected)
        ));
        let name = part_name(host, "<uuid>", &plan.encoding);
        for (directory, records) in self.directories.iter().take(DIRECTORIES_SHOWN_MAX) {
            let path = format!("{directory}/{name}");
            let path = plan
                .root
                .as_ref()
                .map_or(path.trim_start_matches('/').to_owned(), |root| shown(&root.join(&path)));
            say(format!("{:>7} to {path}", grouped(*records as u64)));
        }
        if self.directories.len() > DIRECTORIES_SHOWN_MAX {
            say(format!(
                "        and {} more directories",
                self.directories.len() - DIRECTORIES_SHOWN_MAX
            ));
        }
        for (reason, record) in &self.rejects {
            say(format!("Rejected {reason}"));
            say(format!(
                "  {}",
                width
                    .map_or(record.clone(), |width| fitted(record, width.saturating_sub(2)))
                    .trim_end()
            ));
        }
        plan.notes().iter().for_each(say);
    }

    fn print_rows(&self, plan: &Plan, width: Option<usize>) {
        let own = plan
            .layout
            .schema
            .columns
            .iter()
            .map(|column| (column.name.clone(), column.kind.to_string()));
        let text = [("(time)", "timestamp"), ("line", "string")]
            .into_iter()
            .filter(|_| plan.layout.holds_lines());
        let fixed = text
            .chain([("(directory)", "")])
            .map(|(name, kind)| (name.to_owned(), kind.to_owned()));
        let (names, kinds): (Vec<_>, Vec<_>) = own.chain(fixed).unzip();
        let header = [names, kinds];
        let upright = [&header[..], &self.rows].concat();
        let Some(width) = width.filter(|width| natural_width(&upright) > *width) else {
            return print_grid(&upright, None);
        };
        // Too wide: a line for each column, and as many records side by side as fit.
        let on_side = |rows: &[Vec<String>]| -> Vec<Vec<String>> {
            (0..header[0].len())
                .map(|column| header.iter().chain(rows).map(|row| row[column].clone()).collect())
                .collect()
        };
        let room = width.saturating_sub(natural_width(&on_side(&[])));
        let abreast = if plan.layout.holds_lines() { 1 } else { (room / RECORD_WIDTH_MIN).max(1) };
        for (index, rows) in self.rows.chunks(abreast).enumerate() {
            if index > 0 {
                say("");
            }
            print_grid(&on_side(rows), Some(width));
        }
    }
}

fn cells(plan: &Plan, refined: &Refined, row: u32) -> Vec<String> {
    if plan.layout.holds_lines() {
        let time = timestamp_of(refined.records.times[row as usize]).to_string();
        return vec![time, String::from_utf8_lossy(refined.text(row)).into_owned()];
    }
    let cell = |column: &usize| {
        let (column, mut text) = (refined.records.rows.column(*column), Vec::new());
        if column.is_null(row as usize) {
            return "NULL".to_owned();
        }
        CellText::new(column).write(row as usize, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    };
    plan.written.iter().map(cell).collect()
}
