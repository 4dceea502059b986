use rustix::process::Signal;

use super::PIPELINE;
use crate::support::{Scratch, numbered, sorted, wait_for};

#[test]
fn a_second_process_on_the_same_state_is_refused() {
    let scratch = Scratch::new();
    scratch.configure(PIPELINE);
    let service = scratch.service();
    scratch.expect("run --once -c c.toml", 1, &["another logferry is using the state"]);
    scratch.expect("flush -c c.toml", 0, &["Flushed"]);
    service.stop();
}

#[test]
fn the_service_goes_on_from_a_backfill_and_commits_when_stopped() {
    let scratch = Scratch::new();
    scratch.configure(&format!("{PIPELINE}bucket = 'all'\n"));
    scratch.append("a.log", &numbered(0..10));
    scratch.run("run --once -c c.toml", 0);
    let service = scratch.service();
    scratch.append("a.log", &numbered(10..20));
    service.stop();
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..20)));
}

#[test]
fn a_part_is_due_by_age_or_by_idleness() {
    for key in ["roll_age", "roll_idle"] {
        let scratch = Scratch::new();
        scratch.configure(&format!("{PIPELINE}bucket = 'all'\n{key} = '300ms'\n"));
        let _service = scratch.service();
        scratch.append("a.log", &numbered(0..4));
        wait_for(key, || scratch.lines("out").len() == 4);
    }
}

#[test]
fn flush_waits_for_a_record_that_may_yet_grow() {
    let scratch = Scratch::new();
    scratch.configure(&PIPELINE.replace("'off'", "'timestamp'"));
    let _service = scratch.service();
    scratch.append("a.log", &numbered(0..4));
    scratch.run("flush app -c c.toml", 0);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..4)));
}

#[test]
fn a_second_signal_stops_at_once_and_keeps_the_spool() {
    let scratch = Scratch::new();
    // Nothing listens on port 1, so the first signal leads to a long wait.
    let unreachable = PIPELINE.replace("'out'", "'hdfs://127.0.0.1:1/logs'");
    scratch.configure(&format!("stop_timeout = '1h'\n{unreachable}"));
    scratch.append("a.log", &numbered(0..4));
    let service = scratch.service();
    wait_for("a failed commit", || {
        scratch.run("status --json -c c.toml", 0).contains("\"commit\"")
    });
    service.signal(Signal::TERM);
    service.signal(Signal::INT);
    service.wait(1);
    scratch.configure(PIPELINE);
    scratch.run("run --once -c c.toml", 0);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..4)));
}

#[test]
fn two_pipelines_read_the_same_file() {
    let scratch = Scratch::new();
    scratch.configure(&format!(
        "{PIPELINE}{}",
        PIPELINE.replace("app", "copy").replace("out", "copies")
    ));
    scratch.append("a.log", &numbered(0..7));
    scratch.run("run --once -c c.toml", 0);
    assert_eq!(
        [scratch.lines("out"), scratch.lines("copies")],
        [sorted(&numbered(0..7)), sorted(&numbered(0..7))]
    );
}

#[test]
fn flush_does_not_claim_what_a_pause_has_left_unread() {
    let scratch = Scratch::new();
    scratch.configure(PIPELINE);
    let _service = scratch.service();
    scratch.run("pause -c c.toml", 0);
    scratch.append("a.log", &numbered(0..4));
    scratch.expect("flush -c c.toml", 1, &["reading is paused"]);
    scratch.run("resume -c c.toml", 0);
    scratch.run("flush -c c.toml", 0);
    assert_eq!(scratch.lines("out").len(), 4);
}
