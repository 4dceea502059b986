"""Twenty hosts feed one table."""

import gzip
import random
import threading
import time
from datetime import UTC, datetime

from harness import scale, wait_for

LATENESS_S = 5


class Host:
    def __init__(self, new_logferry, name, out):
        self.name, self.logferry, self.written = name, new_logferry(name), []
        self.log = self.logferry.home / "a.log"
        pipeline = {"files": [self.log], "to": out, "multiline": "off", "bucket": "minute=%Y%m%d%H%M"}
        pipeline |= {"lateness": f"{LATENESS_S}s", "roll_age": "3s", "watermark_interval": "1s", "success_file": True}
        self.logferry.configure(host=name, pipelines={"app": pipeline})
        self.service = self.logferry.start()

    def write(self):
        now = time.time()
        line = f"{datetime.fromtimestamp(now, UTC).isoformat(timespec='microseconds')} {self.name}"
        with self.log.open("a") as log:
            log.write(line + "\n")
        self.written.append((now, line))


def readable(out):
    return [line for part in out.glob("*/part-*") for line in gzip.decompress(part.read_bytes()).decode().splitlines()]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def test_whatever_wait_or_success_calls_complete_is_readable(new_logferry, tmp_path):
    out, rng = tmp_path / "out", random.Random(5)
    hosts = [Host(new_logferry, f"web-{number:02}", out) for number in range(20)]
    idle, backlogged, killed, drained = hosts[:4], hosts[4:7], hosts[7:11], hosts[11]
    writing, job = [host for host in hosts if host not in idle], new_logferry("job")
    wait_for(lambda: len(list(out.glob("_logferry/hosts/*"))) == 20, "every host to register")
    stopping, write_lock, successes, faults = threading.Event(), threading.Lock(), set(), []

    def missing(until, since=0):
        found = set(readable(out))
        return [line for host in hosts for at, line in host.written if since <= at < until and line not in found]

    def write():
        while not stopping.wait(0.05):
            with write_lock:
                for host in writing:
                    host.write()

    def watch_for_success():
        while not stopping.wait(0.05):
            for marker in set(out.glob("*/_SUCCESS")) - successes:
                start = datetime.strptime(marker.parent.name + "Z", "minute=%Y%m%d%H%M%z").timestamp()
                faults.extend(missing(start + 60, start) or ["early"] * (time.time() < start + 60))
                successes.add(marker)

    threads = [threading.Thread(target=work) for work in (write, watch_for_success)]
    for thread in threads:
        thread.start()
    try:
        for turn in range(scale(3, 12)):
            behind, dead = rng.choice(backlogged), rng.choice(killed)
            behind.logferry.command("pause")
            dead.service.kill()
            if turn == 1:
                with write_lock:
                    writing.remove(drained)
                drained.logferry.command("drain")
                drained.service.wait()
            until = time.time() + 0.5
            waiting = job.start("wait", out, "--until", iso(until), "--min-hosts", 19)

            def laggards(until=until):
                return job.run("wait", out, "--until", iso(until), "--timeout", "0", code=1).stderr

            named = "waiting for " + ", ".join(sorted([behind.name, dead.name])) + "\n"
            wait_for(lambda named=named: named in laggards(), "only those two to be behind", interval=0.5)
            assert waiting.running
            behind.logferry.command("resume")
            dead.service = dead.logferry.start()
            waiting.wait()
            assert missing(until) == []
        wait_for(lambda: successes, "a minute to be marked", interval=0.5)
    finally:
        stopping.set()
        for thread in threads:
            thread.join()
    assert faults == []
    for host in hosts:
        if host is not drained:
            host.service.stop()
    assert sorted(readable(out)) == sorted(line for host in hosts for _, line in host.written)
