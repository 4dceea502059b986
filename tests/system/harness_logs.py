"""Logs to ship, and the check that they arrived."""

import fcntl
import itertools
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Self

import delivered
import genlogs
from harness import CACHE, run, wait_for


def backdate(path: Path) -> None:
    """Spares a file that was just written the wait to see whether its last record is finished."""
    os.utime(path, (time.time() - 10,) * 2)


def cached(name: str, create: Callable[[Path], object]) -> Path:
    """A read-only file in the cache, made by `create` the first time that anyone asks for it."""
    directory = CACHE / f"logs-{zlib.crc32(Path(genlogs.__file__).read_bytes()):08x}"
    directory.mkdir(parents=True, exist_ok=True)
    path, unfinished = directory / name, directory / f".{name}"
    with (directory / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            unfinished.unlink(missing_ok=True)
            create(unfinished)
            unfinished.chmod(0o444)
            backdate(unfinished)
            unfinished.rename(path)
    return path


def generated(kind: str, count: int, seed: int = 1, hours: float = 4) -> Path:
    """A genlogs.py file of kind access, json or log4j. It is shared: copy it before changing or rotating it."""
    command = [sys.executable, genlogs.__file__, kind, str(count), f"--seed={seed}", f"--hours={hours}"]
    return cached(
        f"{kind}-{count}-seed{seed}-{hours}h.{'jsonl' if kind == 'json' else 'log'}",
        lambda path: run("sh", "-c", 'nice "$@" >"$0"', path, *command, timeout=3600),
    )


class LogWriter:
    """Appends genlogs.py records to a file, from a thread, for as long as its `with` block lasts.

    It opens the file anew for each write of whole records, so it follows a rotation as a reopening logger does.
    Event times rise by an hour every `records_per_hour`. Writers that share a destination need different seeds.
    """

    def __init__(
        self,
        path: Path,
        kind: str = "access",
        per_second: int = 1000,
        seed: int = 1,
        records_per_hour: int = 10_000,
        start: datetime = genlogs.START,
    ) -> None:
        self.path, self.count = path, 0
        self._per_second = per_second
        self._records: Iterator[str] = genlogs.records(kind, 10**9, seed, start, 10**9 / records_per_hour)
        self._written: list[bytes] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._write_until_stopped, daemon=True)

    @property
    def data(self) -> bytes:
        """All that has been written, whatever has since become of the file."""
        return b"".join(self._written)

    def write(self, count: int) -> None:
        """Appends `count` records now. For use outside the `with` block."""
        batch = "".join(f"{record}\n" for record in itertools.islice(self._records, count)).encode()
        with self.path.open("ab", buffering=0) as log:
            log.write(batch)
        self._written.append(batch)
        self.count += count

    def wait_for_more(self, count: int) -> None:
        goal = self.count + count
        wait_for(lambda: self.count >= goal, f"{count} more records in {self.path}", interval=0.02)

    def _write_until_stopped(self) -> None:
        batch, due = max(1, self._per_second // 20), time.monotonic()
        while not self._stopping.wait(due - time.monotonic()):
            self.write(batch)
            due += batch / self._per_second

    def __enter__(self) -> Self:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.write(1)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()


Source = Path | bytes | LogWriter


def delivery(root: Path, *sources: Source, bucket: str = delivered.HOURLY, zone: tzinfo = UTC) -> delivered.Verdict:
    """Counts what is lost, repeated, misplaced or altered under a local `root`.

    `bucket` is the strftime part that the bucket template begins with; "" accepts any directory.
    """
    data = (delivered.read(s) if isinstance(s, Path) else s if isinstance(s, bytes) else s.data for s in sources)
    return delivered.check(root, delivered.expect(data, bucket, zone))


def assert_delivered(
    root: Path, *sources: Source, bucket: str = delivered.HOURLY, zone: tzinfo = UTC
) -> delivered.Verdict:
    """Fails unless every record of the sources is under `root` exactly once, in its own bucket."""
    verdict = delivery(root, *sources, bucket=bucket, zone=zone)
    assert verdict.holds, f"{root}: {verdict}"
    return verdict
