//! A [`Status`] in Prometheus's text format. No label comes from a log or a file name.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeMetric, MetricEncoder, prometheus_text,
};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Info};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;

use super::findings::findings;
use super::{PipelineStatus, Stage, State, Status};
use crate::model::{Micros, SECOND};

/// How a metric is read from a pipeline.
enum Source {
    Count(fn(&PipelineStatus) -> u64),
    /// Absent until there is such a time.
    Time(fn(&PipelineStatus) -> Option<Micros>),
    /// Zero when there is no such time.
    Age(fn(&PipelineStatus) -> Option<Micros>),
    /// A series for each value of this label.
    By(&'static str, fn(&PipelineStatus) -> Vec<(&'static str, u64)>),
}
use Source::{Age, By, Count, Time};

/// Names lack the prefix, and counters their `_total`.
#[rustfmt::skip]
const METRICS: &[(&str, MetricType, Source, &str)] = &[
    ("pipeline_state", Gauge, By("state", states), "1 for the state that the pipeline is in"),
    ("failing", Gauge, By("stage", failing), "1 while the stage's latest attempt has failed"),
    ("errors", Counter, By("stage", errors), "Failed attempts, which are retried"),
    ("files", Gauge, Count(|p| p.files.len() as u64), "Files being followed"),
    ("unreadable_files", Gauge, Count(unreadable_files), "Files that cannot be read"),
    ("unmatched_patterns", Gauge, Count(|p| p.unmatched.len() as u64), "Globs that match no file"),
    ("unread_bytes", Gauge, Count(PipelineStatus::unread_bytes), "Written to the files and not yet read"),
    ("read_bytes", Counter, Count(|p| p.totals.read_bytes), "Read from the files"),
    ("lost_bytes", Counter, Count(|p| p.totals.lost_bytes), "Deleted or truncated before they were read"),
    ("hole_bytes", Counter, Count(|p| p.totals.hole_bytes), "NULs skipped in sparse files"),
    ("read_records", Counter, Count(|p| p.totals.read), "Records read from the files"),
    ("records", Counter, By("outcome", outcomes), "Records by what became of them"),
    ("late_records", Counter, Count(|p| p.totals.late), "Records older than the watermark when read"),
    ("spool_bytes", Gauge, Count(|p| p.spool_bytes), "Size of what waits in the spool"),
    ("spool_quota_bytes", Gauge, Count(|p| p.spool_quota), "Size at which reading pauses"),
    ("spool_age_seconds", Gauge, Age(|p| p.oldest_spooled_at), "How long the oldest spooled record has waited"),
    ("spooled_records", Gauge, Count(|p| p.spooled_records), "Records that wait in the spool"),
    ("open_buckets", Gauge, Count(|p| p.open_buckets), "Buckets with spooled records"),
    ("parts", Counter, Count(|p| p.totals.parts), "Parts committed"),
    ("part_bytes", Counter, Count(|p| p.totals.part_bytes), "Size of the parts committed"),
    ("reuploads", Counter, Count(|p| p.totals.reuploads), "Sealed parts that had to be uploaded again"),
    ("queued_partitions", Gauge, Count(|p| p.queued_partitions), "Partitions still to register"),
    ("next_flush_timestamp_seconds", Gauge, Time(|p| p.next_flush_at), "When the next part is due"),
    ("last_commit_timestamp_seconds", Gauge, Time(|p| p.last_commit_at), "When a part was last committed"),
    ("watermark_timestamp_seconds", Gauge, Time(|p| p.watermark), "The event time up to which all is committed"),
];

fn states(pipeline: &PipelineStatus) -> Vec<(&'static str, u64)> {
    State::ALL.map(|state| (state.name(), u64::from(state == pipeline.state))).into()
}

fn failing(pipeline: &PipelineStatus) -> Vec<(&'static str, u64)> {
    let fails = |stage| pipeline.problems.iter().any(|problem| problem.stage == stage);
    Stage::ALL.map(|stage| (stage.name(), u64::from(fails(stage)))).into()
}

fn errors(pipeline: &PipelineStatus) -> Vec<(&'static str, u64)> {
    Stage::ALL.map(|stage| (stage.name(), *pipeline.error_counts.get(&stage).unwrap_or(&0))).into()
}

fn outcomes(PipelineStatus { totals, .. }: &PipelineStatus) -> Vec<(&'static str, u64)> {
    vec![
        ("committed", totals.committed),
        ("rejected", totals.rejected),
        ("filtered", totals.filtered),
        ("quarantined", totals.quarantined),
    ]
}

fn unreadable_files(pipeline: &PipelineStatus) -> u64 {
    pipeline.files.iter().filter(|file| file.problem.is_some()).count() as u64
}

pub fn exposition(status: Status) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("logferry");
    registry.register_collector(Box::new(status));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

impl Collector for Status {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let build = [("version", env!("CARGO_PKG_VERSION"))];
        encoder
            .encode_descriptor("build", "The running version", None, Info)?
            .encode_info(&build)?;
        for (name, is_set, help) in [
            ("healthy", findings(self).is_empty(), "1 when `logferry status --check` would pass"),
            ("config_refused", self.config_problem.is_some(), "1 if the last reload was refused"),
        ] {
            encoder.encode_descriptor(name, help, None, Gauge)?.encode_gauge(&i64::from(is_set))?;
        }
        for (name, kind, source, help) in METRICS {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for pipeline in &self.pipelines {
                for (label, value) in source.read(pipeline, self.at) {
                    let mut labels = vec![("pipeline", pipeline.name.as_str())];
                    labels.extend(label);
                    encode_sample(family.encode_family(&labels)?, *kind, value)?;
                }
            }
        }
        Ok(())
    }
}

type Label = (&'static str, &'static str);

impl Source {
    fn read(&self, pipeline: &PipelineStatus, now: Micros) -> Vec<(Option<Label>, u64)> {
        let seconds = |length: Micros| (length.max(0) / SECOND) as u64;
        match self {
            Count(count) => vec![(None, count(pipeline))],
            Time(time) => time(pipeline).map(|at| (None, seconds(at))).into_iter().collect(),
            Age(time) => vec![(None, time(pipeline).map_or(0, |at| seconds(now - at)))],
            By(label, series) => {
                series(pipeline).into_iter().map(|(name, n)| (Some((*label, name)), n)).collect()
            }
        }
    }
}

fn encode_sample(mut encoder: MetricEncoder, kind: MetricType, value: u64) -> fmt::Result {
    match kind {
        Counter => ConstCounter::new(value).encode(encoder),
        _ => encoder.encode_gauge(&value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Totals;

    #[test]
    fn samples_carry_the_snapshot_and_an_odd_name_stays_a_label() {
        let pipeline = PipelineStatus {
            name: "a\"\n".to_owned(),
            oldest_spooled_at: Some(10 * SECOND),
            totals: Totals { rejected: 7, ..Totals::default() },
            error_counts: [(Stage::Commit, 3)].into(),
            ..PipelineStatus::default()
        };
        let status = Status { at: 70 * SECOND, pipelines: vec![pipeline], ..Status::default() };
        let text = exposition(status).unwrap();
        for sample in [
            r#"logferry_records_total{pipeline="a\"\n",outcome="rejected"} 7"#,
            r#"logferry_errors_total{pipeline="a\"\n",stage="commit"} 3"#,
            r#"logferry_errors_total{pipeline="a\"\n",stage="spool"} 0"#,
            r#"logferry_spool_age_seconds{pipeline="a\"\n"} 60"#,
        ] {
            assert!(text.lines().any(|line| line == sample), "no {sample} in\n{text}");
        }
        assert!(!text.contains("logferry_last_commit_timestamp_seconds{"));
    }
}
