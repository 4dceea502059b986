"""Timing a program, and printing what was found."""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harness import Argument, Logferry, wait_for

MIB = 1 << 20
TIMEOUT_S = 3600


@dataclass
class Cost:
    cpu_s: float
    wall_s: float
    rss_mib: float
    output_bytes: int = 0

    HEADINGS = ("CPU s", "Wall s", "Wall / CPU", "Peak RSS MiB", "Output MiB")

    def cells(self) -> list[str]:
        ratios = [f"{value:.2f}" for value in (self.cpu_s, self.wall_s, self.wall_s / self.cpu_s)]
        return [*ratios, f"{self.rss_mib:.0f}", f"{self.output_bytes / MIB:.1f}"]


def measure(
    command: Sequence[Argument], env: Mapping[str, str] | None = None, meanwhile: Callable[[], object] | None = None
) -> tuple[Cost, str]:
    """Runs a command, which must succeed, and gives its cost and its standard output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        # A child's peak RSS begins at its parent's, so a small program has to be the parent.
        timed = ["/usr/bin/time", "--format=\n%M", *map(str, command)]
        with subprocess.Popen(timed, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors) as process:
            if meanwhile:
                meanwhile()
            _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        message, _, rss_kib = errors.read().rstrip().rpartition("\n")
        assert status == 0, f"{' '.join(timed[2:])}\n{output.read()}{message}"
        return Cost(usage.ru_utime + usage.ru_stime, wall_s, int(rss_kib) / 1024), output.read()


def measure_logferry(host: Logferry, *args: Argument) -> Cost:
    return measure([host.binary, *args], host.env)[0]


def wait_until_quiet(cpu_seconds: Callable[[], float], period_s: float) -> None:
    """Waits for a period in which a process uses under a tenth of a core."""

    def is_quiet() -> bool:
        before = cpu_seconds()
        time.sleep(period_s)
        return cpu_seconds() - before < period_s / 10

    wait_for(is_quiet, "the process to go quiet", TIMEOUT_S, interval=0)


class Report:
    """Prints Markdown, a row at a time. A case that fails is shown as failed, and the others go on."""

    def __init__(self, only: str) -> None:
        self.only, self.failures = only.lower(), 0
        self._heading = ""

    def table(self, title: str, note: str, *headings: str) -> None:
        self._heading = f"\n### {title}\n\n{note}\n\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}\n"

    def wants(self, label: str) -> bool:
        return self.only in label.lower()

    def row(self, label: str, cells: Callable[[], Sequence[object]]) -> None:
        if not self.wants(label):
            return
        try:
            text = " | ".join(map(str, cells()))
        except Exception as error:
            reason = error if isinstance(error, AssertionError) else traceback.format_exc()
            print(f"{label}: {reason}", file=sys.stderr)
            text = "**failed**"
            self.failures += 1
        print(f"{self._heading}| {label} | {text} |", flush=True)
        self._heading = ""
