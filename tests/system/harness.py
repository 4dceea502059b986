"""Runs the real logferry in scratch directories. docs/testing.md is the guide."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Argument = str | int | Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "logferry-tests"
FULL = os.environ.get("LOGFERRY_FULL") == "1"
# Generous, because it is only ever waited out by a test that fails.
DEADLINE_S = 1800.0 if FULL else 180.0


def scale(short: T, full: T) -> T:
    """The size of a round: `short` by default, `full` under `tests/run --full`."""
    return full if FULL else short


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = DEADLINE_S, interval: float = 0.1) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:.0f} s for {what}"
        time.sleep(interval)
    return result


def run(
    *command: Argument, code: int | None = 0, timeout: float = DEADLINE_S, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end, and fails with its output unless it exits with `code` (None allows any)."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", errors="replace", timeout=timeout, **options)
    assert code in (None, done.returncode), (
        f"{' '.join(words)} exited with {done.returncode}, not {code}\n{done.stdout}{done.stderr}"
    )
    return done


def cargo_test_ignored(name: str, env: Mapping[str, str]) -> None:
    """Runs the #[ignore]d Rust tests whose paths contain `name`, one at a time, and fails if there are none."""
    command = ["cargo", "test", "--locked", "--tests", "--", "--ignored", "--test-threads=1", name]
    output = run(*command, cwd=ROOT, env={**os.environ, **env}, timeout=3600).stdout
    passed = sum(map(int, re.findall(r"^test result: ok\. (\d+) passed", output, re.MULTILINE)))
    assert passed, f"no ignored Rust test matches {name!r}"


def find_binary() -> Path:
    release = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/logferry"
    binary = Path(os.environ.get("LOGFERRY_BIN") or release).resolve()
    assert binary.is_file(), f"there is no {binary}: run `cargo build --release`, or set LOGFERRY_BIN"
    return binary


def flags(**options: object) -> list[str]:
    """Keywords as a command line: time_zone="UTC" is --time-zone=UTC, and follow=True is --follow."""
    return [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
        for key, value in options.items()
        if value is not None and value is not False
    ]


def to_toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{to_toml(key)} = {to_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


def cpu_seconds(pid: int) -> float:
    # The id that clock_getcpuclockid(3) gives. /proc counts in ticks, too coarse for an idle service.
    return time.clock_gettime(~pid << 3 | 2)


class Process:
    """A program in the background, with its standard output and error in one file."""

    def __init__(self, command: Sequence[Argument], log: Path, **options: Any) -> None:
        self.log = log
        options.setdefault("stdin", subprocess.DEVNULL)
        with log.open("wb") as output:
            self.popen = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output, **options)
        self.pid = self.popen.pid

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    def signal(self, number: signal.Signals) -> None:
        assert self.running, f"it had already exited with {self.popen.returncode}\n{self.output}"
        self.popen.send_signal(number)

    def wait(self, code: int | None = 0, timeout: float = DEADLINE_S) -> int:
        actual = self.popen.wait(timeout)
        assert code in (None, actual), f"it exited with {actual}, not {code}\n{self.output}"
        return actual

    def stop(self, code: int | None = 0) -> None:
        """Sends SIGTERM and waits."""
        self.signal(signal.SIGTERM)
        self.wait(code)

    def kill(self) -> None:
        """Sends SIGKILL and waits. Fails if it had died by itself."""
        self.signal(signal.SIGKILL)
        self.wait(None)

    def wait_for(self, condition: Callable[[], T | None], what: str, timeout: float = DEADLINE_S) -> T:
        """Like `wait_for`, but fails as soon as the process exits."""

        def poll() -> T | None:
            was_running = self.running
            result = condition()
            assert result or was_running, f"it exited with {self.popen.returncode} before {what}\n{self.output}"
            return result

        return wait_for(poll, what, timeout)

    def memory_mib(self, field: str = "VmRSS") -> float:
        """Resident memory now, or its peak with "VmHWM"."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))


class Logferry:
    """One host: a state directory, a config file, and an environment that has none of the caller's settings."""

    def __init__(self, binary: Path, home: Path) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.binary, self.home = binary, home
        self.state_dir, self.config = home / "state", home / "config.toml"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "TZ": "UTC", "LANG": "C.UTF-8"}
        self.env |= {"KRB5CCNAME": f"FILE:{home}/ccache", "AWS_EC2_METADATA_DISABLED": "true"}
        self.processes: list[Process] = []

    def configure(self, text: str = "", **keys: object) -> Path:
        """Writes the config: `state_dir`, then the keywords as top-level keys (dicts are tables), then `text`."""
        lines = [f"{key} = {to_toml(value)}" for key, value in {"state_dir": self.state_dir, **keys}.items()]
        self.config.write_text("\n".join([*lines, text]))
        return self.config

    def run(self, *args: Argument, code: int | None = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        """`logferry ARGS`, exactly as given. Options are those of `subprocess.run`, such as `input`."""
        return run(self.binary, *args, code=code, env=self.env, cwd=self.home, **options)

    def ship(self, *files: Argument, code: int | None = 0, **options: object) -> subprocess.CompletedProcess[str]:
        """`logferry ship FILES` with this host's state directory. Keywords are flags."""
        return self.run("ship", *files, *flags(state_dir=self.state_dir, **options), code=code)

    def command(self, *args: Argument, code: int | None = 0) -> subprocess.CompletedProcess[str]:
        """`logferry ARGS --config CONFIG`: command("run", "--once"), command("status", "--json")."""
        return self.run(*args, "--config", self.config, code=code)

    def start(self, *args: Argument, **options: Any) -> Process:
        """Starts `logferry ARGS` in the background; with no arguments, the service."""
        command = [self.binary, *(args or ("run", "--config", self.config))]
        log = self.home / f"process-{len(self.processes)}.out"
        self.processes.append(Process(command, log, env=self.env, cwd=self.home, **options))
        return self.processes[-1]

    def close(self) -> None:
        for process in self.processes:
            with contextlib.suppress(AssertionError):
                process.kill()
