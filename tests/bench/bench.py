"""What every group uses: scratch space, servers, one checked run of logferry, and the peers."""

import contextlib
import functools
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import delivered
import pyarrow as pa
from harness import Logferry, cpu_seconds, flags, run, wait_for
from harness_servers import Hdfs, Minio
from inputs import Input, plain
from measure import TIMEOUT_S, Cost, Report, measure, measure_logferry, wait_until_quiet

HERE = Path(__file__).parent
Remote = Hdfs | Minio

# rsyslog at its fastest: no queue, no parsing, no variables, large unflushed buffers. Naming the directory by the
# stamp as it stands spares it from turning a month's name into a number.
RSYSLOG_BUCKET = "%d/%b/%Y:%H"
RSYSLOG_CONF = """
global(workDirectory="{home}" abortOnUncleanConfig="on")
main_queue(queue.type="Direct")
module(load="imfile")
template(name="line" type="string" string="%rawmsg%\\n")
template(name="path" type="string" string="{out}/%rawmsg:F,91,1:2,14%/part-0.log.gz")
input(type="imfile" file="{source}" tag="access" ruleset="ship")
ruleset(name="ship") {{
    action(type="omfile" dynaFile="path" template="line" zipLevel="1" ioBufferSize="256k" flushOnTXEnd="off")
}}
"""


@functools.lru_cache(maxsize=4)
def expected_of(origin: Path, bucket: str) -> pa.Table:
    return delivered.expect([origin.read_bytes()], bucket)


def expected(source: Input) -> pa.Table:
    by_time = str(source.keys.get("bucket", delivered.HOURLY)).partition("/app=")[0]
    table = expected_of(source.origin, by_time)
    return table if source.verbatim else table.set_column(1, "record", pa.nulls(len(table), delivered.BYTES))


def parts(root: Path) -> list[Path]:
    return [path for path in root.rglob("part-*") if not path.is_relative_to(root / "_logferry")]


def checked(cost: Cost, root: Path, records: pa.Table) -> Cost:
    """Fails unless each of the records is under `root` once, and notes the output's size."""
    verdict = delivered.check(root, records)
    assert verdict.holds, f"wrong output: {verdict}"
    return replace(cost, output_bytes=sum(path.stat().st_size for path in parts(root)))


@dataclass
class Bench:
    binary: Path
    scratch: Path
    report: Report
    records: int
    repeat: int
    seconds: float

    @property
    def quarter(self) -> int:
        """The size of the many cases that go wide."""
        return self.records // 4

    @contextlib.contextmanager
    def host(self, name: str = "host") -> Iterator[Logferry]:
        """A new host, whose home is deleted afterwards."""
        host = Logferry(self.binary, self.scratch / name)
        try:
            yield host
        finally:
            host.close()
            shutil.rmtree(host.home)

    def best(self, *runs: Callable[[], Cost]) -> list[Cost]:
        """The cheapest result of each run. They take turns, so that a slow spell of the machine falls on all."""
        rounds = [[run() for run in runs] for _ in range(self.repeat)]
        return [min(costs, key=lambda cost: cost.cpu_s) for costs in zip(*rounds, strict=True)]

    def ship(
        self, source: Input, remote: Remote | None = None, *, once: bool = False, records: pa.Table | None = None
    ) -> Cost:
        """One checked run of `ship`, or of `run --once`. `records` is what must arrive, if not the whole source."""
        with self.host() as host:
            to = remote.new_url() if remote else str(host.home / "out")
            host.env |= remote.env if remote else {}
            if once:
                stores = {to.split("/")[2]: remote.store} if remote else {}
                host.configure(stores=stores, pipelines={"bench": {"files": [source.path], "to": to, **source.keys}})
                cost = measure_logferry(host, "run", "--once", "--config", host.config)
            else:
                options = flags(to=to, state_dir=host.state_dir, **source.keys, **(remote.flags if remote else {}))
                cost = measure_logferry(host, "ship", source.path, *options)
            root = remote.copy_down(to, host.home) if remote else Path(to)
            return checked(cost, root, expected(source) if records is None else records)

    def duckdb(self, kind: str) -> Cost:
        source = plain(kind, self.records)
        with self.host() as host:
            cost, output = measure([sys.executable, HERE / "duckdb_job.py", kind, source.path, host.home / "out"])
            cost.cpu_s, cost.wall_s = map(float, output.split())
            return checked(cost, host.home / "out", expected(source))

    def flink(self, kind: str, cluster: Hdfs) -> Cost:
        """The cost of the job in a warm JVM, less that of a job of ten records."""
        run(HERE / "flink", "install", timeout=TIMEOUT_S)
        sources = [plain(kind, count) for count in (self.records // 10, 10, self.records)]
        urls = [cluster.new_url() for _ in sources]
        jobs = [str(word) for source, url in zip(sources, urls, strict=True) for word in (source.path, url)]
        with self.host() as host:
            cost, output = measure([HERE / "flink", kind, host.home, *jobs], {**os.environ, **cluster.env})
            _, start_up, job = ([float(word) for word in line.split()] for line in output.splitlines())
            cost.cpu_s, cost.wall_s = job[0] - start_up[0], job[1] - start_up[1]
            return checked(cost, cluster.copy_down(urls[-1], host.home), expected(sources[-1]))

    def rsyslog(self) -> Cost:
        source = plain("access", self.records, bucket=RSYSLOG_BUCKET)
        with self.host() as host:
            conf, pid_file, out = host.home / "rsyslog.conf", host.home / "pid", host.home / "out"
            conf.write_text(RSYSLOG_CONF.format(home=host.home, out=out, source=source.path))
            quiet_s = 0.1

            def stop_when_done() -> None:
                pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text(), "rsyslogd", interval=0.01))
                try:
                    wait_for(lambda: has_read(pid, source.path), "rsyslogd to read", TIMEOUT_S, interval=0.05)
                    wait_until_quiet(lambda: cpu_seconds(pid), quiet_s)
                finally:
                    os.kill(pid, signal.SIGTERM)

            cost, _ = measure(["/usr/sbin/rsyslogd", "-n", "-f", conf, "-i", pid_file], meanwhile=stop_when_done)
            cost.wall_s -= quiet_s
            return checked(cost, out, expected(source))


def has_read(pid: int, path: Path) -> bool:
    """Whether a process has a file open at its end."""
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            position = Path(f"/proc/{pid}/fdinfo/{descriptor.name}").read_text().split()[1]
            if descriptor.samefile(path) and int(position) == path.stat().st_size:
                return True
    return False
