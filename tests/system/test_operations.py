"""The service as an operator meets it: status, control, reload, metrics, and systemd's protocol."""

import gzip
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import time

import pytest
from harness import DEADLINE_S, ROOT, Process, run, scale, wait_for
from harness_logs import LogWriter, assert_delivered, generated
from harness_servers import LOOPBACK

ALERTS = ROOT / "packaging/alerts.yml"


class Feed(LogWriter):
    """A log, and the pipeline that ships it."""

    def __init__(self, directory, name, **options):
        super().__init__(directory / f"{name}.log", **options)
        self.out = directory / f"{name}-out"
        self.path.touch()

    def pipeline(self, **keys):
        return {"files": [self.path], "parser": "nginx", "to": self.out, **keys}


@pytest.fixture
def access(tmp_path):
    return Feed(tmp_path, "access")


@pytest.fixture
def other(tmp_path):
    return Feed(tmp_path, "other", seed=2)


def status(logferry):
    return json.loads(logferry.command("status", "--json").stdout)


def pipeline(logferry, name="access"):
    return next(each for each in status(logferry)["pipelines"] if each["name"] == name)


def await_control(logferry, service):
    # Not by `status`, which would compete for the state's lock while the service starts.
    def is_listening():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(logferry.state_dir / "control.sock")) == 0

    service.wait_for(is_listening, "the control socket")
    return service


def start(logferry):
    return await_control(logferry, logferry.start())


def await_text(logferry, service, text):
    """The first `status` that shows `text`."""
    return service.wait_for(lambda: text in (shown := logferry.command("status").stdout) and shown, f"{text!r}")


def await_health(logferry, service):
    service.wait_for(lambda: logferry.command("status", "--check", code=None).returncode == 0, "a healthy status")


def test_flush_returns_once_all_that_was_written_is_committed(logferry, access):
    logferry.configure(pipelines={"access": access.pipeline()})
    start(logferry)
    for _ in range(3):
        access.write(1000)
        logferry.command("flush")
        assert_delivered(access.out, access)
    assert pipeline(logferry)["totals"]["committed"] == 3000
    assert "healthy" in logferry.command("status", "--check").stdout
    assert "did you mean `access`" in logferry.command("flush", "acess", code=None).stderr


def test_a_pause_holds_one_pipeline_until_it_is_resumed(logferry, access, other):
    logferry.configure(pipelines={"access": access.pipeline(), "other": other.pipeline()})
    service = start(logferry)
    logferry.command("flush")
    logferry.command("pause", "access")
    access.write(500)
    other.write(500)
    assert "paused" in logferry.command("flush", code=1).stderr
    assert_delivered(other.out, other)
    service.wait_for(lambda: pipeline(logferry)["files"][0]["unread_bytes"] == len(access.data), "the lag to show")
    assert (pipeline(logferry)["state"], pipeline(logferry)["totals"]["read"]) == ("paused", 0)
    assert "logferry resume" in logferry.command("status", "--check", code=1).stdout
    logferry.command("resume")
    logferry.command("flush")
    assert_delivered(access.out, access)
    await_health(logferry, service)


def test_status_shows_the_spool_of_a_stopped_service(logferry, access):
    logferry.configure(pipelines={"access": access.pipeline()})
    assert "not running" in logferry.command("status", "--check", code=1).stdout
    access.out.write_text("a file where the directory should be")
    access.write(700)
    service = start(logferry)
    service.wait_for(lambda: pipeline(logferry)["spooled_records"] == 700, "the records to be spooled")
    service.kill()
    stopped = status(logferry)
    assert (stopped["version"], stopped["running"], stopped["healthy"]) == (1, False, False)
    assert stopped["pipelines"][0]["state"] == "stopped"
    assert "700 read, 0 committed, 700 spooled" in logferry.run("status", "--state-dir", logferry.state_dir).stdout
    for command in "flush", "pause", "resume":
        assert "running" in logferry.command(command, code=1).stderr


@pytest.mark.parametrize("obstacle", ["spool", "destination"])
def test_a_failing_pipeline_recovers_and_disturbs_no_other(logferry, access, other, obstacle):
    logferry.configure(pipelines={"access": access.pipeline(), "other": other.pipeline()})
    blocked = logferry.state_dir / "pipelines/other" if obstacle == "spool" else other.out
    blocked.parent.mkdir(parents=True, exist_ok=True)
    blocked.write_text("a file where a directory should be")
    other.write(500)
    with access:
        service = start(logferry)
        await_text(logferry, service, str(blocked) + (":" if obstacle == "spool" else "/"))
        service.wait_for(lambda: any(p["count"] >= 3 for p in pipeline(logferry, "other")["problems"]), "retries")
    logferry.command("flush", "access")
    assert_delivered(access.out, access)
    assert not any(pipeline(logferry)["error_counts"].values())
    assert {finding["pipeline"] for finding in status(logferry)["findings"]} == {"other"}
    failing = pipeline(logferry, "other")
    assert service.output.count(str(blocked)) < sum(failing["error_counts"].values()), "repeats are summarised"
    blocked.unlink()
    await_health(logferry, service)
    logferry.command("flush")
    assert_delivered(other.out, other)
    assert "works again" in service.output


def test_reloads_under_load_lose_and_repeat_nothing(logferry, access, other):
    def configure(text="", **keys):
        logferry.configure(text, pipelines={"access": access.pipeline(**keys), "other": other.pipeline()})

    def reload(is_good):
        service.signal(signal.SIGHUP)
        service.wait_for(lambda: (status(logferry)["config_problem"] is None) == is_good, "the reload")
        access.wait_for_more(300)

    configure()
    with access, other:
        service = start(logferry)
        # A pause lives in the pipeline, so it lasts only if the unchanged one is left alone.
        logferry.command("pause", "other")
        for round_ in range(scale(4, 40)):
            configure("[pipelines.broken" if round_ % 2 else "", rol_size="1MiB")
            reload(is_good=False)
            refusal = logferry.command("status", "--check", code=1).stdout
            assert "old config" in refusal and (round_ % 2 or "roll_size" in refusal)
            configure(compression=["zstd", "gzip"][round_ % 2], roll_age="1s")
            reload(is_good=True)
            suffix = ["*.zstd.parquet", "*.gz.parquet"][round_ % 2]
            service.wait_for(lambda suffix=suffix: any(access.out.rglob(suffix)), "a part in the new format")
        assert pipeline(logferry, "other")["state"] == "paused"
        logferry.command("resume")
    logferry.command("flush")
    service.stop()
    print(assert_delivered(access.out, access), assert_delivered(other.out, other))


AS_A_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def test_an_archive_that_was_unreadable_when_it_was_passed_over_stays_passed_over(logferry, tmp_path):
    archive, out = tmp_path / "a.log.gz", tmp_path / "out"
    archive.write_bytes(gzip.compress(generated("access", 100).read_bytes()))
    logferry.configure(pipelines={"access": {"files": [archive], "start": "end", "to": out}})
    for mode in 0, 0o644:
        archive.chmod(mode)
        run(*AS_A_USER, logferry.binary, "run", "--once", "--config", logferry.config, env=logferry.env)
    assert not list(out.rglob("part-*"))


def test_status_names_an_unreadable_log(logferry, access):
    logferry.configure(pipelines={"access": access.pipeline(files=[access.path, "/nowhere/*.log"])})
    access.write(100)
    access.path.chmod(0)
    command = [*AS_A_USER, logferry.binary, "run", "--config", logferry.config]
    logferry.processes.append(Process(command, logferry.home / "service.out", env=logferry.env))
    service = await_control(logferry, logferry.processes[-1])
    shown = await_text(logferry, service, "not being read")
    assert re.search(rf"(?i)! access: .*{re.escape(str(access.path))}.*permission denied", shown), shown
    assert "no match   /nowhere/*.log" in shown
    access.path.chmod(0o644)
    await_health(logferry, service)
    logferry.command("flush")
    assert_delivered(access.out, access)


def test_status_names_a_denied_write(logferry, access, hdfs, tmp_path):
    url = hdfs.new_url()
    hdfs("dfs", "-mkdir", url)
    stores = {hdfs.nameservice: {**hdfs.store, "user": "intern"}}
    logferry.configure(stores=stores, pipelines={"access": access.pipeline(to=url, roll_age="1s")})
    access.write(100)
    service = start(logferry)
    shown = await_text(logferry, service, "Cannot commit")
    assert re.search(r"(?i)Cannot commit.*permission denied.*intern", shown), shown
    hdfs("dfs", "-chown", "intern", url)
    await_health(logferry, service)
    logferry.command("flush")
    assert_delivered(hdfs.copy_down(url, tmp_path), access)


def test_status_names_the_namenodes_of_a_cluster_that_is_down(logferry, access, faulty_hdfs, tmp_path):
    hdfs, url = faulty_hdfs, faulty_hdfs.new_url()
    pipelines = {"access": access.pipeline(to=url, roll_age="1s")}
    logferry.configure(stores={hdfs.nameservice: hdfs.store}, pipelines=pipelines)
    service = start(logferry)
    logferry.command("flush")
    hdfs("stop", "nn1", "nn2")
    access.write(100)
    shown = await_text(logferry, service, "Cannot commit")
    assert "refused" in shown and all(namenode in shown for namenode in hdfs.namenodes), shown
    assert "100 spooled" in shown
    hdfs.restore()
    await_health(logferry, service)
    logferry.command("flush")
    assert_delivered(hdfs.copy_down(url, tmp_path), access)


def test_promtool_accepts_the_metrics_and_the_manual_lists_them(logferry, access, ports):
    logferry.configure(metrics=f"127.0.0.1:{ports}", pipelines={"access": access.pipeline()})
    access.write(250)
    with access.path.open("a") as log:
        log.write("not an access line\n")
    start(logferry)
    logferry.command("flush")
    with LOOPBACK.open(f"http://127.0.0.1:{ports}/metrics", timeout=DEADLINE_S) as reply:
        text = reply.read().decode()
    run("promtool", "check", "metrics", input=text)
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert samples['logferry_records_total{pipeline="access",outcome="committed"}'] == "250"
    assert samples['logferry_records_total{pipeline="access",outcome="rejected"}'] == "1"
    assert samples['logferry_read_bytes_total{pipeline="access"}'] == str(access.path.stat().st_size)
    assert samples["logferry_healthy"] == "1"
    served = set(re.findall(r"^# TYPE (\w+)", text, re.MULTILINE))
    assert set(re.findall(r"logferry_\w+", ALERTS.read_text())) <= served
    assert set(re.findall(r"`(logferry_\w+)", (ROOT / "docs/operations.md").read_text())) == served


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_host(tmp_path):
    # A series, its values minute by minute when all is well, and its values under the fault.
    series = [
        ("up{}", "1x240", "0x240"),
        ('logferry_failing{stage="commit"}', "0x240", "1x240"),
        ('logferry_pipeline_state{state="running"}', "1x240", "0x240"),
        ("logferry_spool_bytes{}", "40x240", "90x240"),
        ("logferry_spool_quota_bytes{}", "100x240", "100x240"),
        ("logferry_spool_age_seconds{}", "3900x240", "0+60x240"),
        ("logferry_unread_bytes{}", "9000000000-1000000x240", "0+10000000x240"),
        ("logferry_unreadable_files{}", "0x240", "2x240"),
        ("logferry_lost_bytes_total{}", "7x240", "0+1x240"),
        ('logferry_records_total{outcome="quarantined"}', "0x240", "0x240"),
        ('logferry_records_total{outcome="rejected"}', "0+1x240", "0+50x240"),
        ("logferry_read_records_total{}", "0+1000x240", "0+1000x240"),
        ("logferry_watermark_timestamp_seconds{}", "-3960+60x240", "0x240"),
        ("logferry_config_refused{}", "0x240", "1x240"),
    ]

    def case(column, expected):
        labelled = '{job="logferry",instance="web-1",pipeline="access",'
        inputs = [{"series": row[0].replace("{", labelled), "values": row[column]} for row in series]
        firing = 'count(ALERTS{alertstate="firing"}) or vector(0)'
        query = {"expr": firing, "eval_time": "4h", "exp_samples": [{"value": expected}]}
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}

    run("promtool", "check", "rules", ALERTS)
    cases = [case(1, 0), case(2, ALERTS.read_text().count("- alert:"))]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": cases}))
    run("promtool", "test", "rules", tmp_path / "cases.yml")


def test_systemd_hears_of_readiness_life_reload_and_stop(logferry, access, tmp_path):
    logferry.configure(pipelines={"access": access.pipeline()})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        logferry.env |= {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "1500000"}
        manager.settimeout(DEADLINE_S)

        def hear(state):
            wait_for(lambda: state in manager.recv(4096).decode().split(), state, interval=0)

        service = logferry.start()
        hear("READY=1")
        assert status(logferry)["running"]
        hear("WATCHDOG=1")
        hear("WATCHDOG=1")
        logferry.config.write_text("not toml")
        service.signal(signal.SIGHUP)
        hear("RELOADING=1")
        hear("READY=1")
        service.signal(signal.SIGTERM)
        hear("STOPPING=1")
    service.wait()
    logferry.command("run", code=78)


def test_watch_shows_rates_in_80_columns_and_outlasts_the_service(logferry, access, other, tmp_path):
    def tmux(*args):
        return run("tmux", "-S", tmp_path / "tmux", "-f", os.devnull, *args, env=logferry.env).stdout

    def await_screen(pattern):
        # -J joins what the terminal had to wrap, so a line that is too long shows as such.
        return wait_for(lambda: re.search(pattern, shown := tmux("capture-pane", "-pJ")) and shown, pattern)

    other.out.write_text("a file where the directory should be")
    other.write(10)
    logferry.configure(pipelines={"access": access.pipeline(), "other": other.pipeline(roll_age="1s")})
    service = start(logferry)
    watch = shlex.join(map(str, [logferry.binary, "status", "--watch", "--config", logferry.config]))
    tmux("new-session", "-d", "-x", 80, "-y", 20, watch)
    try:
        with access:
            screen = await_screen(r"(?s)Cannot commit.*more lines")
            print(screen)
            assert screen.startswith("logferry on ") and screen.count("PIPELINE") == 1
            assert max(len(line.rstrip()) for line in screen.splitlines()) <= 80
            other.out.unlink()
            print(await_screen(r"(?s)healthy.*rate +[1-9][\d,]* records/s read"))
        service.stop()
        await_screen("not running")
    finally:
        tmux("kill-server")


def test_a_watch_ends_quietly_when_its_pipe_closes(logferry, access):
    logferry.configure(pipelines={"access": access.pipeline()})
    command = [logferry.binary, "status", "--watch", "--json", "--config", logferry.config]
    with subprocess.Popen(command, env=logferry.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        assert json.loads(watch.stdout.readline())["running"] is False
        watch.stdout.close()
        assert (watch.wait(DEADLINE_S), watch.stderr.read()) == (0, b"")


@pytest.mark.full
def test_an_idle_service_is_small_and_still(logferry, access, hdfs, ports):
    pipelines = {"access": access.pipeline(to=hdfs.new_url())}
    logferry.configure(metrics=f"127.0.0.1:{ports}", stores={hdfs.nameservice: hdfs.store}, pipelines=pipelines)
    service = start(logferry)
    access.write(20_000)
    logferry.command("flush")
    window_s, before = 180, service.cpu_seconds()
    time.sleep(window_s)
    share, memory = (service.cpu_seconds() - before) / window_s, service.memory_mib()
    print(f"idle: {memory:.1f} MiB ({service.memory_mib('RssAnon'):.1f} anonymous), {share:.4%} of a core")
    assert memory < 15 and share < 0.001
