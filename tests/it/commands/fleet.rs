use super::PIPELINE;
use crate::support::{Scratch, numbered, sorted, wait_for};

const WAIT: &str = "wait out --until 2026-03-01T23:00:00Z --timeout 0";

fn add_host(scratch: &Scratch, host: &str, keys: &str) {
    let pipeline = PIPELINE.replace("a.log", &format!("{host}.log"));
    scratch.append(
        &format!("{host}.toml"),
        &format!("state_dir = '{host}'\nhost = '{host}'\n{pipeline}{keys}"),
    );
}

#[test]
fn no_host_is_incomplete_and_ship_is_no_host() {
    let scratch = Scratch::new();
    scratch.append("a.log", &numbered(0..3));
    scratch.run("ship a.log --to out --multiline off", 0);
    scratch.expect(WAIT, 1, &["0 hosts past that time"]);
}

#[test]
fn an_idle_host_does_not_block_but_a_dead_one_does_until_it_is_retired() {
    let scratch = Scratch::new();
    add_host(&scratch, "idle", "");
    scratch.run("run --once -c idle.toml", 0);
    scratch.expect(WAIT, 0, &["on 1 host"]);
    scratch.expect(&format!("{WAIT} --min-hosts 2"), 1, &["of at least 2"]);

    let later = format!("wait out --timeout 0 --until {}", jiff::Timestamp::now());
    add_host(&scratch, "live", "lateness = '0s'\n");
    scratch.run("run --once -c live.toml", 0);
    scratch.expect(&later, 1, &["waiting for idle\n"]);
    scratch.expect("hosts out", 0, &["idle", "live"]);
    scratch.expect("hosts out --retire idle", 0, &["Retired idle"]);
    scratch.run(&later, 0);
}

#[test]
fn a_host_that_cannot_read_a_file_blocks_and_says_why() {
    let scratch = Scratch::new();
    add_host(&scratch, "stuck", "");
    scratch.append("stuck.log", &"no time here\n".repeat(100_000));
    scratch.run("run --once -c stuck.toml", 1);
    scratch.expect(WAIT, 1, &["waiting for stuck", "stuck.log", "time_format"]);
    scratch.expect("drain -c stuck.toml", 1, &["stuck.log is unread"]);
}

#[test]
fn an_unreadable_mark_is_incomplete() {
    let scratch = Scratch::new();
    add_host(&scratch, "good", "");
    scratch.run("run --once -c good.toml", 0);
    scratch.append("out/_logferry/hosts/bad@app@0.json", "{\"version\"");
    scratch.expect(WAIT, 1, &["waiting for bad", "damaged"]);
}

#[test]
fn success_appears_only_once_the_last_host_has_finished() {
    let scratch = Scratch::new();
    let success = scratch.path("out/dt=2026-03-01/hour=22/_SUCCESS");
    add_host(&scratch, "slow", "");
    scratch.append("slow.log", &"no time here\n".repeat(100_000));
    scratch.run("run --once -c slow.toml", 1);
    add_host(&scratch, "quick", "success_file = true\n");
    scratch.append("quick.log", &numbered(0..3));
    scratch.run("run --once -c quick.toml", 0);
    assert!(!success.exists());

    std::fs::write(scratch.path("slow.log"), numbered(3..6)).unwrap();
    scratch.run("run --once -c slow.toml", 0);
    scratch.run("run --once -c quick.toml", 0);
    assert!(success.exists());
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..6)));
}

#[test]
fn a_late_record_goes_to_its_own_bucket_and_is_counted() {
    let scratch = Scratch::new();
    scratch.configure(PIPELINE);
    scratch.append("a.log", &numbered(0..3));
    scratch.run("run --once -c c.toml", 0);
    scratch.append("a.log", &numbered(3..5));
    scratch.expect("run --once -c c.toml", 0, &["2 records late"]);
    assert_eq!(scratch.buckets("out")["dt=2026-03-01/hour=22"].len(), 5);
}

#[test]
fn drain_commits_all_ends_the_service_and_stops_the_fleet_waiting_for_it() {
    let scratch = Scratch::new();
    scratch.configure(&format!("host = 'leaving'\n{PIPELINE}bucket = 'all'\n"));
    let service = scratch.service();
    wait_for("the host to register", || scratch.run("hosts out", 0).contains("leaving"));
    scratch.append("a.log", numbered(0..3).trim_end());
    scratch.expect("drain -c c.toml", 0, &["nothing remains"]);
    service.wait(0);
    assert_eq!(scratch.lines("out"), sorted(&numbered(0..3)));

    let later = format!("wait out --timeout 0 --until {}", jiff::Timestamp::now());
    add_host(&scratch, "staying", "lateness = '0s'\n");
    scratch.run("run --once -c staying.toml", 0);
    scratch.expect(&later, 0, &["on 1 host"]);
}

#[test]
fn drain_fails_for_a_pipeline_that_is_not_running_or_a_spool_that_does_not_open() {
    let scratch = Scratch::new();
    scratch.configure(&format!("{PIPELINE}{}", PIPELINE.replace("app", "other")));
    let partial = scratch.spawn(&mut scratch.command("run app -c c.toml"));
    wait_for("the start", || partial.output().contains("is running"));
    scratch.expect("drain -c c.toml", 1, &["only some"]);
    partial.stop();
    scratch.append("state/pipelines/gone/data.mdb", &"damaged".repeat(9000));
    scratch.expect("drain -c c.toml", 1, &["cannot open the spool", "gone"]);
}
