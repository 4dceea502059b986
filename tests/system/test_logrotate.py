"""Debian's logrotate turns a log over under a running writer, while logferry is killed and restarted."""

import gzip
import os
import random
import threading
from collections import Counter
from pathlib import Path

import pytest
from harness import Logferry, run, scale, wait_for

MODES = {
    "create": "create",
    "copytruncate": "copytruncate",
    "compress": "create\ncompress",
    "delaycompress": "create\ncompress\ndelaycompress",
    "copytruncate-compress": "copytruncate\ncompress",
    "dateext": "create\ndateext\ndateformat -%Y%m%d-%s",
}


class Writer(threading.Thread):
    """Like a daemon, it keeps its descriptor through a rotation until `postrotate` tells it to reopen."""

    def __init__(self, log: Path, reopen: Path) -> None:
        super().__init__(daemon=True)
        self.log, self.reopen, self.count = log, reopen, 0
        self.stopping = threading.Event()

    @staticmethod
    def line(number: int) -> bytes:
        return f"2026-03-01T10:00:00Z record {number:09} {'x' * (number % 90)}".encode()

    def run(self) -> None:
        while not self.stopping.is_set():
            with self.log.open("ab", buffering=0) as log:
                self.reopen.unlink(missing_ok=True)
                while not self.reopen.exists() and not self.stopping.wait(0.002):
                    log.write(b"".join(self.line(self.count + n) + b"\n" for n in range(5)))
                    self.count += 5

    def wait_for_more(self, count: int) -> None:
        goal = self.count + count
        wait_for(lambda: self.count >= goal, "the writer to go on", interval=0.005)


def lines_in(paths: list[Path]) -> Counter[bytes]:
    contents = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths)
    return Counter(line for content in contents for line in content.splitlines())


@pytest.mark.parametrize("mode", MODES)
def test_logrotate_and_kills_repeat_nothing_and_lose_only_what_copytruncate_drops(
    logferry: Logferry, tmp_path: Path, mode: str
) -> None:
    rotations, seed = scale(8, 100), int(os.environ.get("LOGFERRY_SEED", "1"))
    print(f"seed {seed}")
    chance, logs, out = random.Random(seed), tmp_path / "logs", tmp_path / "out"
    log, reopen, config = logs / "app.log", tmp_path / "reopen", tmp_path / "logrotate.conf"
    logs.mkdir(mode=0o755)
    log.touch()
    postrotate = f"postrotate\ntouch {reopen}; while [ -e {reopen} ]; do sleep 0.01; done\nendscript"
    config.write_text(f"{log} {{\nrotate {rotations}\n{MODES[mode]}\n{postrotate}\n}}\n")
    config.chmod(0o644)
    logferry.configure(pipelines={"app": {"files": [log], "to": out}})
    # Generations that are there at the first start are not shipped.
    logferry.command("run", "--once")

    writer, service, kills = Writer(log, reopen), logferry.start(), 0
    writer.start()

    def rotate() -> bool:
        """With `dateext`, logrotate refuses a second rotation within the same second."""
        before = len(list(logs.iterdir()))
        run("/usr/sbin/logrotate", "--force", "--state", tmp_path / "logrotate.state", config, code=None)
        return len(list(logs.iterdir())) > before

    try:
        for rotation in range(rotations):
            writer.wait_for_more(chance.choice([5, 100, 1500]))
            killing = rotation == 2 or (service.running and chance.random() < 0.25)
            killer = threading.Timer(chance.random() * 0.05, service.kill)
            if killing and service.running:
                killer.start()
            wait_for(rotate, "a rotation")
            if killer.ident:
                killer.join()
                kills += 1
            if not service.running and chance.random() < 0.6:
                service = logferry.start()
    finally:
        writer.stopping.set()
        writer.join()
    if service.running:
        service.kill()
    logferry.command("run", "--once")

    written = {writer.line(number) for number in range(writer.count)}
    kept, shipped = lines_in(list(logs.iterdir())), lines_in(list(out.glob("dt=*/hour=*/*")))
    dropped = written - kept.keys()
    print(f"{rotations} rotations, {kills} kills, {len(written)} lines, {len(dropped)} dropped by logrotate,")
    print(f"{len(written - shipped.keys())} not shipped, {shipped.total() - len(shipped)} repeated")
    assert [line for line, count in shipped.items() if count > 1] == []
    assert written - dropped <= shipped.keys()
    if "copytruncate" not in mode:
        assert shipped.keys() == written


@pytest.mark.parametrize("mode", ["create", "copytruncate"])
def test_a_rotation_into_olddir_during_a_stop_gets_one_warning(logferry: Logferry, tmp_path: Path, mode: str) -> None:
    logs, config = tmp_path / "logs", tmp_path / "logrotate.conf"
    log = logs / "app.log"
    logs.mkdir(mode=0o755)
    (logs / "old").mkdir(mode=0o755)
    log.write_bytes(Writer.line(0) + b"\n")
    config.write_text(f"{log} {{\nrotate 1\nolddir old\n{mode}\n}}\n")
    config.chmod(0o644)
    logferry.configure(pipelines={"app": {"files": [log], "to": tmp_path / "out"}})
    warning = "app.log was moved, removed or truncated while logferry was stopped"
    assert warning not in logferry.command("run", "--once").stderr

    log.write_bytes(Writer.line(0) + b"\n" + Writer.line(1) + b"\n")
    run("/usr/sbin/logrotate", "--force", "--state", tmp_path / "logrotate.state", config)
    assert logferry.command("run", "--once").stderr.count(warning) == 1
    assert warning not in logferry.command("run", "--once").stderr
