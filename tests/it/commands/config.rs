use super::PIPELINE;
use crate::support::Scratch;

const EXAMPLE: &str = include_str!("../../../config.toml");

#[test]
fn the_bundled_config_is_valid_and_so_are_its_commented_pipelines() {
    let scratch = Scratch::new();
    scratch.append("plain.toml", EXAMPLE);
    scratch.expect("check -c plain.toml", 0, &["valid: 1 pipeline"]);

    let is_setting = |text: &&str| {
        text.starts_with('[') || text.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '))
    };
    let needs_a_file = |text: &&str| {
        ["hadoop_conf", "keytab", "principal"].iter().any(|key| text.starts_with(key))
    };
    for line in EXAMPLE.lines() {
        let setting = line.strip_prefix("# ").filter(is_setting).filter(|text| !needs_a_file(text));
        scratch.append("whole.toml", &format!("{}\n", setting.unwrap_or(line)));
    }
    scratch.expect("check -c whole.toml", 0, &["valid: 3 pipelines"]);
    scratch.expect(
        "table ddl events -c whole.toml",
        0,
        &["CREATE EXTERNAL TABLE", "`service` string"],
    );
}

#[test]
fn a_bad_key_or_value_is_pointed_at_with_the_next_step() {
    let scratch = Scratch::new();
    for (line, expected) in [
        (
            "rol_size = '1MiB'",
            "c.toml:6: unknown key `rol_size`\n  hint: did you mean `roll_size`?",
        ),
        ("roll_age = 60", "c.toml:6: `roll_age`: `60` is not a duration; give a unit"),
        ("format = 'parket'", "did you mean `parquet`?"),
        ("bucket_zone = 'Asia/Shangai'", "c.toml:6: pipeline `app`: unknown time zone"),
        ("time_zone = 'UTC+8'", "an offset like +08:00"),
        ("bucket = “all”", "curly quote"),
        ("bucket = 'a={nope}'", "c.toml:6: pipeline `app`"),
        ("columns = 'a strng'", "c.toml:6: pipeline `app`: column `a`: unknown column type"),
        ("parser = 'json'", "logferry preview --pipeline app"),
        ("regex = \"\\d+\"", "single quotes"),
        ("rejects = '${NOWHERE}/x'", "c.toml:6: the variable `NOWHERE` is not set"),
        ("table = 'a.b'", "needs `bucket` and `bucket_zone`"),
        ("compression = 'snappy'", "c.toml:6"),
        ("[pipeline.other]", "did you mean `pipelines`?"),
    ] {
        scratch.configure(&format!("{PIPELINE}{line}\n"));
        scratch.expect("check -c c.toml", 78, &[expected]);
        scratch.run("run -c c.toml", 78);
    }
    scratch.expect("run -c missing.toml", 78, &["missing.toml", "--config"]);
}

#[test]
fn a_config_as_people_save_it_is_read_the_same() {
    let scratch = Scratch::new();
    let text = "\u{feff}state_dir = 'state'\n\n[pipelines.app]\nfiles = 'a.log'\nto = 'out'\nformat = 'TEXT'\nroll_size = 1048576\nroll_age = '1h 30M'\nstart = 2026-03-01T22:30:00Z\nmultiline = 'OFF'\n";
    scratch.append("c.toml", &text.replace('\n', "\r\n"));
    scratch.append("a.log", &crate::support::numbered(0..60));
    scratch.expect("run --once -c c.toml", 0, &["app: Shipped 30 records"]);
}

#[test]
fn variables_are_substituted_and_secrets_never_shown() {
    let scratch = Scratch::new();
    scratch.configure(&PIPELINE.replace("'out'", "'${ROOT}/${LEAF:-leaf}/$$x'"));
    let output = scratch.spawn(scratch.command("check -c c.toml").env("ROOT", "/data")).wait(0);
    assert!(output.contains("to /data/leaf/$x"), "{output}");

    for secret in [
        "secret_access_key = 8675309",
        "secret_access_key = 'x8675309",
        "properties = 'x8675309'",
        "secret_acces_key = '8675309'",
    ] {
        scratch.configure(&format!("{PIPELINE}[stores.b]\n{secret}\n"));
        let output = scratch.run("check -c c.toml", 78);
        assert!(output.contains("c.toml:7") && !output.contains("8675309"), "{output}");
    }
}

#[test]
fn check_connect_tries_a_write_and_the_logs_and_leaves_no_file() {
    let scratch = Scratch::new();
    scratch.configure(PIPELINE);
    scratch.append("a.log", &crate::support::numbered(0..3));
    scratch.expect("check --connect -c c.toml", 0, &["ok    write to", "1 file readable"]);
    assert_eq!(scratch.parts("out/_logferry"), [""; 0]);

    std::fs::write(scratch.path("a.log"), "no time here\n".repeat(100_000)).unwrap();
    scratch.expect("check --connect -c c.toml", 1, &["FAIL", "time_format"]);
}
