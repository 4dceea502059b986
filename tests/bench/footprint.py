"""The groups that measure what logferry takes from its host: memory, start-up time, and the cost of following."""

import itertools
import shutil
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import delivered
import genlogs
import inputs
import pyarrow as pa
import pyarrow.parquet as pq
from bench import Bench, checked, expected, parts
from harness import Argument, Logferry, Process, flags
from harness_logs import backdate
from harness_servers import port_block
from inputs import Input, plain
from measure import MIB, Cost, measure_logferry, wait_until_quiet
from throughput import ACCESS_JOB, COMMANDS, JOBS, TEXT_JOB


def pipeline(source: Input, to: object) -> dict[str, object]:
    return {"files": [source.path], "to": to, **source.keys}


def run_once(host: Logferry) -> Cost:
    return measure_logferry(host, "run", "--once", "--config", host.config)


def tenfold(source: Input, directory: Path) -> Input:
    with (directory / "tenfold.log").open("wb") as copies:
        for _ in range(10):
            with source.path.open("rb") as original:
                shutil.copyfileobj(original, copies, MIB)
    backdate(Path(copies.name))
    return replace(source, path=Path(copies.name))


def count_rows(part: Path) -> int:
    if part.suffix == ".parquet":
        return int(pq.read_metadata(part).num_rows)
    with pa.input_stream(part) as stream:
        return sum(block.count(b"\n") for block in iter(partial(stream.read, MIB), b""))


def counted(cost: Cost, root: Path, records: int) -> Cost:
    """The check for outputs too large to compare record by record."""
    rows = sum(map(count_rows, parts(root)))
    assert rows == records, f"wrong output: {rows} rows, not {records}"
    return replace(cost, output_bytes=sum(path.stat().st_size for path in parts(root)))


def memory(bench: Bench) -> None:
    """ten times the input, 10,000 buckets, 20 pipelines, a full spool"""

    def ten_times(job: str) -> list[str]:
        with bench.host() as host:
            out = host.home / "out"
            host.configure(pipelines={"bench": pipeline(tenfold(JOBS[job](bench.records), host.home), out)})
            return counted(run_once(host), out, bench.records * 10).cells()

    def twenty_pipelines() -> list[str]:
        with bench.host() as host:
            jobs = itertools.islice(itertools.cycle(JOBS.values()), 20)
            sources = {f"p{n}": job(bench.records // 10) for n, job in enumerate(jobs)}
            host.configure(pipelines={name: pipeline(source, host.home / name) for name, source in sources.items()})
            cost = run_once(host)
            sizes = [checked(cost, host.home / name, expected(source)).output_bytes for name, source in sources.items()]
            return replace(cost, output_bytes=sum(sizes)).cells()

    def full_spool() -> list[str]:
        with bench.host() as host, port_block() as closed:
            source, out = tenfold(JOBS[ACCESS_JOB](bench.records), host.home), host.home / "out"
            quota_mib = max(16, source.path.stat().st_size // 5 // MIB)
            source = source.using(spool_size=f"{quota_mib}MiB")
            down = {"down": {"namenodes": [f"127.0.0.1:{closed}"]}}
            host.configure(stores=down, pipelines={"bench": pipeline(source, "hdfs://down/logs")})
            service = host.start()
            wait_until_quiet(service.cpu_seconds, 3)
            filling_cpu_s, filling_mib = service.cpu_seconds(), service.memory_mib("VmHWM")
            service.kill()
            held = sum(path.stat().st_blocks * 512 for path in host.state_dir.rglob("*"))
            assert held > 0.75 * quota_mib * MIB, f"the spool took only {held // MIB} of its {quota_mib} MiB"
            host.configure(stores=down, pipelines={"bench": pipeline(source, out)})
            cost = counted(run_once(host), out, bench.records * 10)
            return replace(cost, cpu_s=cost.cpu_s + filling_cpu_s, rss_mib=max(cost.rss_mib, filling_mib)).cells()

    note = (
        f"The full spool holds a fifth of {bench.records * 10:,} records while its cluster is down, and then drains; "
        "its wall time is the draining alone. Outputs of that size are checked by their row counts."
    )
    bench.report.table("Memory", note, "Case", *Cost.HEADINGS)
    for job in JOBS:
        bench.report.row(f"{job}, {bench.records * 10:,} records", partial(ten_times, job))
    shards = min(2500, bench.quarter // 40)
    bench.report.row(
        f"{shards * 4:,} open buckets, over four hours",
        lambda: bench.ship(inputs.sharded(bench.quarter, shards)).cells(),
    )
    at_once = partial(inputs.sharded, bench.quarter, shards * 4, "year=%Y")
    bench.report.row(f"{shards * 4:,} open buckets, all growing at once", lambda: bench.ship(at_once()).cells())
    bench.report.row(f"20 pipelines of {bench.records // 10:,} records", twenty_pipelines)
    bench.report.row("A full spool", full_spool)


LATENCY_HEADINGS = ("Wall ms", "CPU ms", "Peak RSS MiB")
LATENCY_RUNS = 11


def latency_cells(run: Callable[[], Cost]) -> list[str]:
    costs = [run() for _ in range(LATENCY_RUNS)]
    wall_s, cpu_s = statistics.median(c.wall_s for c in costs), statistics.median(c.cpu_s for c in costs)
    return [f"{wall_s * 1000:.1f}", f"{cpu_s * 1000:.1f}", f"{max(cost.rss_mib for cost in costs):.0f}"]


def latency(bench: Bench) -> None:
    """a 100-line file"""
    note = f"100 records over four hours, with a new state directory. The median of {LATENCY_RUNS} runs."
    bench.report.table("A small file", note, "Job", "Command", *LATENCY_HEADINGS)

    def cells(job: str, command: str) -> list[str]:
        return [command, *latency_cells(partial(bench.ship, JOBS[job](100), once=COMMANDS[command]))]

    for job, command in itertools.product(JOBS, COMMANDS):
        bench.report.row(job, partial(cells, job, command))


def commands(bench: Bench) -> None:
    """preview, check, status, audit, wait and the rest"""
    source = JOBS[ACCESS_JOB](bench.quarter)
    with bench.host() as host:
        out = host.home / "out"
        config = flags(config=host.configure(pipelines={"bench": pipeline(source, out)}))
        checked(run_once(host), out, expected(source))
        lines: dict[str, Sequence[Argument]] = {
            "--version": [],
            "preview": [source.path, "--parser=nginx"],
            "check": config,
            "check --connect": config,
            "run --once": config,
            "status": config,
            "audit": config,
            "audit --deep": config,
            "spool verify": config,
            "hosts": [out],
            "wait": [out, f"--until={genlogs.START + timedelta(hours=4):%FT%TZ}", "--timeout=10s"],
        }
        note = f"After {bench.quarter:,} records have been shipped. The median of {LATENCY_RUNS} runs."
        bench.report.table("Other commands", note, "Command", *LATENCY_HEADINGS)
        for name, args in lines.items():
            bench.report.row(f"`{name}`", partial(latency_cells, partial(measure_logferry, host, *name.split(), *args)))


TICKS_PER_SECOND = 20


def disk_bytes(service: Process) -> int:
    """What a process has sent to the disk."""
    return int(Path(f"/proc/{service.pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])


def ticks(source: Input, lines_per_second: int, seconds: float) -> Iterator[bytes]:
    """The source's lines, on time and stamped with it, until the time or the lines run out."""
    began = time.monotonic()
    with source.path.open("rb") as lines:
        for tick in range(int(seconds * TICKS_PER_SECOND)):
            if not (batch := b"".join(itertools.islice(lines, lines_per_second // TICKS_PER_SECOND))):
                return
            yield inputs.stamped_now(batch, datetime.now(UTC))
            time.sleep(max(0, began + (tick + 1) / TICKS_PER_SECOND - time.monotonic()))


class Usage:
    """What a service uses from when it has settled until `cells` is called."""

    def __init__(self, service: Process) -> None:
        wait_until_quiet(service.cpu_seconds, 2)
        self.service, self.seconds = service, 0.0
        self.cpu_s, self.written, self.began = service.cpu_seconds(), disk_bytes(service), time.monotonic()

    def core_share(self) -> str:
        return f"{(self.service.cpu_seconds() - self.cpu_s) / self.seconds:.2%}"

    def cells(self) -> list[str]:
        assert self.service.running, self.service.output
        self.seconds = time.monotonic() - self.began
        per_day = (disk_bytes(self.service) - self.written) / self.seconds * 86400
        return [self.core_share(), f"{self.service.memory_mib():.0f}", f"{per_day / 1e9:.2f}"]


def following(bench: Bench) -> None:
    """the service under a steady load, and idle"""

    def steady(make: Callable[[], Input], lines_per_second: int) -> list[str]:
        source = make()
        with bench.host() as host:
            log, out = host.home / "app.log", host.home / "out"
            log.touch()
            host.configure(pipelines={"bench": pipeline(replace(source, path=log), out)})
            service = host.start()
            with log.open("ab", buffering=0) as writer:
                usage = Usage(service)
                for batch in ticks(source, lines_per_second, bench.seconds):
                    writer.write(batch)
            cells = usage.cells()
            # Encoding is part of the cost, though by default it happens only once an hour.
            host.command("flush")
            with_commit = usage.core_share()
            service.stop()
            checked(Cost(0, 0, 0), out, delivered.expect([log.read_bytes()]))
            return [*cells, with_commit]

    def idle(files: int) -> list[str]:
        with bench.host() as host:
            (host.home / "logs").mkdir()
            source = inputs.split(plain("access", files), files, host.home / "logs")
            host.configure(pipelines={"bench": pipeline(source, host.home / "out")})
            checked(run_once(host), host.home / "out", expected(source))
            usage = Usage(host.start())
            time.sleep(bench.seconds)
            return [*usage.cells(), ""]

    note = f"Over {bench.seconds:g} s each. The last column adds encoding and committing what was read in that time."
    headings = ("Load", "Of a core", "RSS MiB", "Disk GB a day", "Of a core, with the commit")
    bench.report.table("Following", note, *headings)
    for job in (TEXT_JOB, ACCESS_JOB):
        bench.report.row(
            f"10 MB/s, {job[0].lower() + job[1:]}", partial(steady, partial(JOBS[job], bench.records), 38_200)
        )
    trickle = partial(inputs.sharded, int(bench.seconds * 100), 100)
    bench.report.row("100 lines a second over 100 buckets", partial(steady, trickle, 100))
    for files in (1, min(20_000, bench.records // 10)):
        bench.report.row(f"Idle, {files:,} file{'s' * (files > 1)}", partial(idle, files))
