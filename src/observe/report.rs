//! A [`Status`] as lines of text: the verdict, a row for each pipeline, the findings, the details.

use std::cmp::Reverse;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::findings::Finding;
use super::words::{counted, grouped, local_time, size, span};
use super::{PipelineStatus, Status};
use crate::model::{Micros, SECOND, Totals, printable};

/// What the other columns of the table leave of 80.
const NAME_WIDTH_MAX: usize = 15;
const FILES_LISTED_MAX: usize = 5;

pub struct Report {
    /// Longer lines are wrapped.
    width: usize,
    pub lines: Vec<String>,
}

impl Report {
    /// The verdict and the findings alone.
    pub fn brief(status: &Status, findings: &[Finding], width: usize) -> Self {
        let mut report = Self::headed(status, findings, width);
        report.findings(findings);
        report
    }

    /// Rates are since `earlier`.
    pub fn full(
        status: &Status,
        findings: &[Finding],
        earlier: Option<&Status>,
        width: usize,
    ) -> Self {
        let mut report = Self::headed(status, findings, width);
        report.table(status);
        report.findings(findings);
        for pipeline in &status.pipelines {
            report.lines.push(String::new());
            report.paragraph("", &format!("{} -> {}", pipeline.name, pipeline.destination));
            if let Some(rates) = earlier.and_then(|earlier| rates(pipeline, status.at, earlier)) {
                report.detail("rate", &rates);
            }
            report.accounts(pipeline);
            report.files(pipeline);
        }
        report
    }

    fn headed(status: &Status, findings: &[Finding], width: usize) -> Self {
        let verdict = match findings.len() {
            0 => "healthy".to_owned(),
            count => counted(count as u64, "problem"),
        };
        let mut report = Self { width, lines: Vec::new() };
        let time = local_time(status.at);
        report.paragraph("", &format!("logferry on {}: {verdict} at {time}", status.host));
        report
    }

    fn table(&mut self, status: &Status) {
        let titles = ["PIPELINE", "STATE", "UNREAD", "SPOOL", "OLDEST", "NEXT FLUSH", "COMMITTED"];
        let mut rows = vec![titles.map(str::to_owned)];
        rows.extend(status.pipelines.iter().map(|pipeline| row(pipeline, status)));
        let name_width = rows.iter().map(|row| row[0].width()).max().unwrap_or(0);
        let name_width = name_width.min(NAME_WIDTH_MAX);
        self.lines.push(String::new());
        for [mut name, state, unread, spool, oldest, flush, commit] in rows {
            if name.width() > name_width {
                self.paragraph("", &std::mem::take(&mut name));
            }
            let gap = " ".repeat(name_width - name.width());
            self.lines.push(format!(
                "{name}{gap}  {state:<10} {unread:>10} {spool:>10} {oldest:>7} {flush:>10} \
                 {commit:>10}"
            ));
        }
    }

    fn findings(&mut self, findings: &[Finding]) {
        for Finding { pipeline, cause, next_step } in findings {
            self.lines.push(String::new());
            let subject = pipeline.as_ref().map_or(String::new(), |name| format!("{name}: "));
            self.paragraph("! ", &format!("{subject}{cause}"));
            self.paragraph("  Next: ", next_step);
        }
    }

    fn accounts(&mut self, pipeline: &PipelineStatus) {
        let PipelineStatus { totals, spooled_records, .. } = pipeline;
        let always = [(totals.read, "read"), (totals.committed, "committed")];
        let if_any = [
            (*spooled_records, "spooled"),
            (totals.rejected, "rejected"),
            (totals.filtered, "filtered"),
            (totals.quarantined, "quarantined"),
            (totals.late, "late"),
        ];
        let outcomes = always.into_iter().chain(if_any.into_iter().filter(|(count, _)| *count > 0));
        let outcomes: Vec<_> = outcomes.map(|(n, what)| format!("{} {what}", grouped(n))).collect();
        self.detail("records", &outcomes.join(", "));
        if totals.lost_bytes > 0 {
            let lost = size(totals.lost_bytes);
            self.detail("lost", &format!("{lost}, deleted or truncated before it was read"));
        }
        if pipeline.spool_bytes > 0 {
            let (used, quota) = (size(pipeline.spool_bytes), size(pipeline.spool_quota));
            let buckets = counted(pipeline.open_buckets, "bucket");
            self.detail("spool", &format!("{used} of {quota}, in {buckets}"));
        }
        if totals.parts > 0 {
            let (parts, bytes) = (grouped(totals.parts), size(totals.part_bytes));
            self.detail("parts", &format!("{parts}, of {bytes} in all"));
        }
        if pipeline.queued_partitions > 0 {
            let partitions = counted(pipeline.queued_partitions, "partition");
            self.detail("table", &format!("{partitions} still to register"));
        }
        if let Some(watermark) = pipeline.watermark {
            self.detail("watermark", &local_time(watermark));
        }
    }

    fn files(&mut self, pipeline: &PipelineStatus) {
        for pattern in &pipeline.unmatched {
            self.detail("no match", pattern);
        }
        let mut files: Vec<_> = pipeline.files.iter().collect();
        files.sort_by_key(|file| (file.problem.is_none(), Reverse(file.unread_bytes), &file.path));
        for (index, file) in files.iter().take(FILES_LISTED_MAX).enumerate() {
            let state = match (&file.problem, file.unread_bytes) {
                (Some(_), _) => "not being read".to_owned(),
                (None, 0) => "up to date".to_owned(),
                (None, bytes) => format!("{} unread", size(bytes)),
            };
            self.detail(if index == 0 { "files" } else { "" }, &format!("{}: {state}", file.path));
        }
        if files.len() > FILES_LISTED_MAX {
            let rest = grouped((files.len() - FILES_LISTED_MAX) as u64);
            self.detail("", &format!("and {rest} more, which --json lists"));
        }
    }

    fn detail(&mut self, label: &str, text: &str) {
        self.paragraph(&format!("  {label:<11}"), text);
    }

    /// Adds `text` after `lead`, wrapped so that it stays clear of the lead's columns.
    fn paragraph(&mut self, lead: &str, text: &str) {
        let text = printable(text);
        let (mut lead, mut rest) = (lead.to_owned(), text.as_str());
        while !rest.is_empty() {
            let (line, after) = split_line(rest, self.width.saturating_sub(lead.len()));
            self.lines.push(format!("{lead}{}", line.trim_end()));
            (lead, rest) = (" ".repeat(lead.len()), after.trim_start());
        }
    }
}

/// Breaks at the last space that fits, else after the last slash, else in mid-word.
fn split_line(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    let overflow = text.char_indices().find(|&(at, c)| {
        used += c.width().unwrap_or(0);
        used > width && at > 0
    });
    let Some((end, next)) = overflow else { return (text, "") };
    let after_last = |c| text[..end].rfind(c).filter(|&at| at > 0).map(|at| at + 1);
    let at_word = if next == ' ' { Some(end) } else { after_last(' ') };
    text.split_at(at_word.or_else(|| after_last('/')).unwrap_or(end))
}

fn row(pipeline: &PipelineStatus, status: &Status) -> [String; 7] {
    let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
    let files_are_known = status.running || !pipeline.files.is_empty();
    let next_flush = pipeline.next_flush_at.filter(|_| status.running);
    [
        printable(&pipeline.name),
        pipeline.state.name().replace('_', " "),
        or_dash(files_are_known.then(|| size(pipeline.unread_bytes()))),
        size(pipeline.spool_bytes),
        or_dash(pipeline.oldest_spooled_at.map(|at| span(status.at - at))),
        or_dash(next_flush.map(|at| match at - status.at {
            ..SECOND => "due".to_owned(),
            wait => format!("in {}", span(wait)),
        })),
        pipeline
            .last_commit_at
            .map_or("never".into(), |at| format!("{} ago", span(status.at - at))),
    ]
}

fn rates(pipeline: &PipelineStatus, now: Micros, earlier: &Status) -> Option<String> {
    let before = earlier.pipelines.iter().find(|other| other.name == pipeline.name)?;
    let seconds = (now > earlier.at).then(|| (now - earlier.at) as f64 / SECOND as f64)?;
    let per_second = |count: u64| (count as f64 / seconds).round() as u64;
    let Totals { read, read_bytes, committed, .. } = pipeline.totals.since(before.totals);
    Some(format!(
        "{}/s read ({}/s), {}/s committed",
        counted(per_second(read), "record"),
        size(per_second(read_bytes)),
        grouped(per_second(committed))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HOUR;
    use crate::observe::findings::findings;
    use crate::observe::{Problem, State};
    use crate::tail::FileStatus;

    fn lines(pipeline: PipelineStatus, earlier: Option<&Status>, width: usize) -> Vec<String> {
        let pipelines = vec![pipeline];
        let status = Status { running: true, at: 999 * HOUR, pipelines, ..Status::default() };
        Report::full(&status, &findings(&status), earlier, width).lines
    }

    fn file(path: &str, unread_bytes: u64, problem: Option<&str>) -> FileStatus {
        FileStatus { path: path.to_owned(), unread_bytes, problem: problem.map(str::to_owned) }
    }

    #[test]
    fn the_widest_values_fit_80_columns_and_cannot_drive_the_terminal() {
        for name in ["n".repeat(NAME_WIDTH_MAX), "日志".repeat(60)] {
            let pipeline = PipelineStatus {
                name,
                state: State::Restarting,
                destination: format!("hdfs://ns1{}", "/warehouse".repeat(20)),
                files: vec![file("/var/log/\x1b[2J\n.log", (1 << 30) - 999_999, Some("denied\r"))],
                spool_bytes: (1 << 30) - 999_999,
                oldest_spooled_at: Some(0),
                next_flush_at: Some(1999 * HOUR),
                last_commit_at: Some(0),
                problems: vec![Problem { message: "long words ".repeat(50), ..Problem::default() }],
                ..PipelineStatus::default()
            };
            for line in lines(pipeline.clone(), None, 80) {
                assert!(line.width() <= 80 && !line.contains(char::is_control), "{line:?}");
            }
            assert!(lines(pipeline, None, 1).len() > 500);
        }
    }

    #[test]
    fn the_worst_files_come_first() {
        let mut files: Vec<_> = (0..7).map(|n| file(&format!("/{n}"), n, None)).collect();
        files.push(file("/secret", 0, Some("denied")));
        let lines = lines(PipelineStatus { files, ..PipelineStatus::default() }, None, 80);
        let listed: Vec<_> = lines[lines.len() - 6..].iter().map(|line| &line[13..]).collect();
        assert_eq!(listed[..3], ["/secret: not being read", "/6: 6 B unread", "/5: 5 B unread"]);
        assert_eq!(listed[5], "and 3 more, which --json lists");
    }

    #[test]
    fn rates_are_the_growth_since_the_earlier_snapshot() {
        let with = |read, committed| PipelineStatus {
            totals: Totals { read, committed, read_bytes: read * 1024, ..Totals::default() },
            ..PipelineStatus::default()
        };
        let at = 999 * HOUR - 10 * SECOND;
        let earlier = Status { at, pipelines: vec![with(500, 100)], ..Status::default() };
        let expected = "  rate       2,048 records/s read (2.0 MiB/s), 30/s committed";
        assert!(lines(with(20_980, 400), Some(&earlier), 80).iter().any(|line| line == expected));
    }
}
