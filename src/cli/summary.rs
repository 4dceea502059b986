//! The progress bar and the closing summary of `ship` and `run --once`.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::ProgressStyle;

use super::say;
use crate::commit::REJECTS_DIRECTORY;
use crate::config::shown;
use crate::model::{Error, Totals};
use crate::observe::PipelineStatus;
use crate::observe::words::{counted, grouped, size};
use crate::pipeline::{Mode, Pipeline, Plan, Service};

const PROBLEMS_SHOWN_MAX: usize = 10;

/// Clears itself when dropped.
pub struct ProgressBar(indicatif::ProgressBar);

impl ProgressBar {
    pub fn on_terminal(endless: bool) -> Option<Self> {
        let template =
            if endless { "{spinner} {wide_msg}" } else { "{prefix:10} [{bar:20}] {wide_msg}" };
        let style = ProgressStyle::with_template(template).ok()?.progress_chars("=> ");
        std::io::stderr()
            .is_terminal()
            .then(|| Self(indicatif::ProgressBar::new(1).with_style(style)))
    }

    pub fn update(&self, service: &Service) {
        let each = service.pipelines().into_iter().map(|pipeline| pipeline.progress());
        let (totals, unread) = each.fold((Totals::default(), 0), |sum, (totals, unread)| {
            (sum.0.plus(totals), sum.1 + unread)
        });
        let (stage, done, total) = if unread > 0 {
            ("Reading", totals.read_bytes, totals.read_bytes + unread)
        } else {
            ("Committing", totals.committed, totals.read - totals.rejected - totals.filtered)
        };
        self.0.set_prefix(stage);
        self.0.set_length(total.max(1));
        self.0.set_position(done);
        self.0.set_message(format!(
            "{} read, {} committed",
            grouped(totals.read),
            grouped(totals.committed)
        ));
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

#[derive(Default)]
pub struct Summary {
    pub rejected: u64,
    /// Files that were asked for and not shipped.
    pub failures: Vec<Error>,
}

/// Prints what each pipeline that got as far as running has done.
pub fn summarise(pipelines: &[Pipeline], mode: Mode, elapsed: Duration) -> Summary {
    let mut summary = Summary::default();
    for pipeline in pipelines {
        let Some(plan) = pipeline.plan() else { continue };
        let (status, (totals, _)) = (pipeline.status(), pipeline.progress());
        let failures = failures(&status, mode);
        if totals != Totals::default() || status.open_buckets > 0 || failures.is_empty() {
            let name = if mode.ad_hoc { String::new() } else { format!("{}: ", status.name) };
            say(format!("{name}{}", headline(&status, totals, elapsed)));
            details(pipeline, &plan, &status, totals)
                .iter()
                .for_each(|line| say(format!("  {line}")));
        }
        summary.rejected += totals.rejected;
        summary.failures.extend(failures);
        if totals.quarantined > 0 {
            let records = counted(totals.quarantined, "record");
            summary
                .failures
                .push(Error::suspect(format!("{records} in damaged chunks were set aside")));
        }
    }
    summary
}

fn headline(status: &PipelineStatus, totals: Totals, elapsed: Duration) -> String {
    let to = &status.destination;
    if totals.read == 0 && totals.committed == 0 && status.open_buckets == 0 {
        return format!("Nothing new to ship to {to}");
    }
    format!(
        "Shipped {} to {to} in {:.2} s",
        counted(totals.committed, "record"),
        elapsed.as_secs_f64()
    )
}

fn details(
    pipeline: &Pipeline,
    plan: &Plan,
    status: &PipelineStatus,
    totals: Totals,
) -> Vec<String> {
    let config = pipeline.config();
    let mut lines = Vec::new();
    if totals.read > 0 || totals.parts > 0 {
        let (read, written) = (size(totals.read_bytes), size(totals.part_bytes));
        lines.push(format!("{read} read, {written} written in {}", counted(totals.parts, "part")));
    }
    if totals.read > 0 && Plan::needs_inference(config) {
        lines.push(format!("Inferred columns: {}", plan.layout.schema));
    }
    lines.extend(plan.notes());
    if totals.filtered > 0 {
        lines.push(format!("{} filtered out", counted(totals.filtered, "record")));
    }
    if totals.rejected > 0 {
        let place =
            config.rejects.clone().or(plan.root.as_ref().map(|root| root.join(REJECTS_DIRECTORY)));
        lines.push(format!(
            "{} rejected, to {}",
            counted(totals.rejected, "record"),
            place.as_ref().map(shown).unwrap_or_default()
        ));
        lines.extend(pipeline.first_reject().map(|reject| format!("The first: {reject}")));
    }
    if totals.lost_bytes > 0 {
        lines.push(format!(
            "{} lost: deleted or truncated before they were read",
            counted(totals.lost_bytes, "byte")
        ));
    }
    if totals.hole_bytes > 0 {
        lines.push(format!("{} of NULs skipped", size(totals.hole_bytes)));
    }
    if totals.late > 0 {
        lines.push(format!(
            "{} late: this host had already reported their time complete",
            counted(totals.late, "record")
        ));
    }
    if status.open_buckets > 0 {
        lines.push(format!(
            "{} kept in the spool; run this again to ship them",
            counted(status.spooled_records, "record")
        ));
    }
    lines
}

fn failures(status: &PipelineStatus, mode: Mode) -> Vec<Error> {
    let unread = status.files.iter().filter_map(|file| {
        Some(Error::retry(format!("{}: {}", file.path, file.problem.as_ref()?)))
    });
    let mut failures: Vec<Error> = unread.collect();
    for pattern in &status.unmatched {
        let error = Error::retry(format!("no file matches {pattern}"))
            .hint("check the path, and that this user may read it");
        // To a config, a log that has not been written yet is nothing unusual.
        if mode.ad_hoc && !mode.follows {
            failures.push(error);
        } else {
            log::warn!("{error}");
        }
    }
    if failures.len() > PROBLEMS_SHOWN_MAX {
        let more = failures.split_off(PROBLEMS_SHOWN_MAX).len();
        failures.push(Error::retry(format!("and {more} more")));
    }
    failures
}
