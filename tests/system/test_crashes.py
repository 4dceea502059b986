"""Kills, full disks and large backlogs, with a local destination."""

import gzip
import json
import random
import shutil
import subprocess
import time

import pytest
from harness import run, scale, wait_for
from harness_logs import LogWriter, assert_delivered, generated


def pipeline_status(logferry):
    return json.loads(logferry.command("status", "--json").stdout)["pipelines"][0]


def staged(out):
    return [path for path in (out / "_logferry/staging").rglob("*") if path.is_file()]


def test_kills_at_random_moments_lose_and_repeat_nothing(logferry, tmp_path):
    rng, kills = random.Random(4), scale(60, 1000)
    eager = {"roll_age": "20ms", "lateness": "0s", "watermark_interval": "100ms"}
    text = {"files": [tmp_path / "a.log"], "to": tmp_path / "text", **eager}
    typed = {"files": [tmp_path / "b.log"], "to": tmp_path / "typed", "parser": "nginx", **eager}
    logferry.configure(pipelines={"text": text, "typed": typed})

    def uploads():
        """The parts in staging. Marks pass through directories with an @ in their names."""
        return {path for out in ("text", "typed") for path in staged(tmp_path / out) if "@" not in path.parent.name}

    caught_uploading = 0
    with (
        LogWriter(tmp_path / "a.log", "log4j", per_second=2000, records_per_hour=300) as traces,
        LogWriter(tmp_path / "b.log", "access", per_second=2000, records_per_hour=300) as requests,
    ):
        for kill in range(kills):
            earlier, service = uploads(), logferry.start()
            # A commit is over in milliseconds, so every other kill waits for one to begin.
            if kill % 2:
                wait_for(lambda earlier=earlier: uploads() - earlier, "an upload", interval=0.001)
            # The moment of the kill is what is random here.
            time.sleep(rng.random() ** 2 * (0.03 if kill % 2 else 0.12))
            assert service.running, service.output
            service.kill()
            caught_uploading += bool(uploads() - earlier)
    traces.write(1)
    requests.write(1)
    logferry.command("run", "--once")

    for out, writer in (tmp_path / "text", traces), (tmp_path / "typed", requests):
        print(f"{kills} kills, {caught_uploading} with an upload under way: {assert_delivered(out, writer)}")
        assert staged(out) == []
    assert caught_uploading, "no kill came during a commit"
    logferry.command("audit", "--deep")


@pytest.fixture
def small_disk(tmp_path):
    """A 24 MiB filesystem. It is mounted in a namespace of its own, which needs no root, and reached through /proc."""
    mount = tmp_path / "mount"
    mount.mkdir()
    script = 'mount -t tmpfs -o size=24m none "$0" && echo mounted && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield mount, ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        holder.stdin.close()


@pytest.mark.parametrize("filled_by", ["the spool", "another program"])
def test_a_full_disk_pauses_reading_and_recovers_unaided(logferry, tmp_path, small_disk, filled_by):
    mount, enter = small_disk
    wrapper = tmp_path / "logferry"
    wrapper.write_text(f'#!/bin/sh\nexec {" ".join(enter)} "{logferry.binary}" "$@"\n')
    wrapper.chmod(0o755)
    logferry.binary, logferry.state_dir = wrapper, mount / "state"
    log, out, source = tmp_path / "a.log", tmp_path / "out", generated("access", 400_000)
    logferry.configure(pipelines={"access": {"files": [log], "parser": "nginx", "to": out}})
    service = logferry.start()
    service.wait_for(lambda: (out / "_logferry/hosts").exists(), "the start")
    if filled_by == "the spool":
        out.rename(tmp_path / "away")
        out.write_text("an outage")
    else:
        run(*enter, "sh", "-c", 'cat /dev/zero >"$0/filler"', mount, code=1)
    shutil.copyfile(source, log)

    def is_out_of_room():
        status = pipeline_status(logferry)
        return any("No space left" in problem["message"] for problem in status["problems"]) and status

    assert service.wait_for(is_out_of_room, "the disk to fill")["totals"]["read"] < 400_000
    if filled_by == "the spool":
        out.unlink()
    else:
        run(*enter, "rm", mount / "filler")
    service.wait_for(lambda: pipeline_status(logferry)["totals"]["committed"] == 400_000, "all to be committed")
    service.stop()
    assert_delivered(out, source)


def test_a_full_quota_pauses_reading_and_recovers_unaided(logferry, tmp_path):
    out, source = tmp_path / "out", generated("access", 400_000)
    out.write_text("an outage")
    logferry.configure(pipelines={"access": {"files": [source], "to": out, "spool_size": "16MiB"}})
    service = logferry.start()
    service.wait_for(lambda: "is running" in service.output, "the start")
    service.wait_for(lambda: pipeline_status(logferry)["state"] == "spool_full", "the spool to fill")

    status = pipeline_status(logferry)
    assert status["spool_bytes"] < 1.25 * 2**24
    assert 1.5 * 2**24 < status["totals"]["read_bytes"] < source.stat().st_size, "a backlog is compressed"
    out.unlink()
    service.wait_for(lambda: pipeline_status(logferry)["totals"]["committed"] == 400_000, "all to be committed")
    service.stop()
    assert_delivered(out, source)


def test_a_large_backlog_restarts_and_drains_in_the_usual_memory(logferry, tmp_path):
    out, source, quota = tmp_path / "out", generated("access", scale(400_000, 2_000_000)), scale(2**28, 2**32)
    out.write_text("an outage")
    (tmp_path / "logs").mkdir()
    pipeline = {"files": [tmp_path / "logs/*.log"], "parser": "nginx", "to": out, "spool_size": quota}
    logferry.configure(pipelines={"access": pipeline})
    service, copies = logferry.start(), 0
    service.wait_for(lambda: "is running" in service.output, "the start")

    def is_read_or_full():
        status = pipeline_status(logferry)
        return status["state"] == "spool_full" or status["totals"]["read_bytes"] == copies * source.stat().st_size

    while pipeline_status(logferry)["state"] != "spool_full":
        shutil.copyfile(source, tmp_path / "copy")
        (tmp_path / "copy").rename(tmp_path / f"logs/copy{copies}.log")
        copies += 1
        service.wait_for(is_read_or_full, "the copy to be read")
    filling_mib, backlog = service.memory_mib("VmHWM"), pipeline_status(logferry)["spool_bytes"]
    service.kill()

    out.unlink()
    service, records = logferry.start(), copies * scale(400_000, 2_000_000)
    service.wait_for(lambda: "is running" in service.output, "the start")
    wait_for(lambda: pipeline_status(logferry)["totals"]["committed"] == records, "the backlog", interval=0.5)
    draining_mib = service.memory_mib("VmHWM")
    service.stop()
    print(f"{backlog / 2**30:.2f} GiB, {records} records: {filling_mib:.0f} MiB filling, {draining_mib:.0f} draining")
    assert backlog >= quota and max(filling_mib, draining_mib) < 96
    logferry.command("audit")
    shutil.rmtree(tmp_path / "logs")
    shutil.rmtree(logferry.state_dir)


def test_a_kill_in_the_middle_of_a_stack_trace_leaves_one_record(logferry, tmp_path):
    log, out = tmp_path / "a.log", tmp_path / "out"
    log.write_text("2026-03-01 22:59:58 one\n2026-03-01 22:59:59 two\njava.lang.Error\n\tat A.a")
    logferry.configure(pipelines={"app": {"files": [log], "to": out}})
    service = logferry.start()
    service.wait_for(lambda: list(out.glob("dt=*/*/part-*")), "the first record")
    service.kill()
    with log.open("a") as rest:
        rest.write("(A.java:1)\n\tat B.b(B.java:2)\n")
    assert "Shipped 1 record " in logferry.command("run", "--once").stdout
    parts = sorted(gzip.decompress(part.read_bytes()) for part in out.glob("dt=*/hour=22/part-*"))
    assert b"".join(parts) == log.read_bytes()
