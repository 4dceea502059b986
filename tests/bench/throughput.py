"""The groups that time shipping a file from end to end."""

import contextlib
import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

import inputs
import pyarrow.compute as pc
from bench import Bench, Remote, expected
from harness_servers import Hdfs, Minio
from inputs import JSON, Input, plain
from measure import MIB, Cost

JOBS: dict[str, Callable[[int], Input]] = {
    "Access log to gzip text": lambda count: plain("access", count),
    "Access log to Parquet": lambda count: plain("access", count, parser="nginx"),
    "JSON to Parquet by `app`": lambda count: plain("json", count, bucket="dt=%Y-%m-%d/hour=%H/app={app}", **JSON),
}
TEXT_JOB, ACCESS_JOB, JSON_JOB = JOBS
PEER_HEADINGS = ("Job", "Program", *Cost.HEADINGS, "Peer's CPU / logferry's")
COMMANDS = {"`ship`": False, "`run --once`": True}
RATE_HEADINGS = ("MB per CPU s", "Peak RSS MiB", "Output MiB")
RATE_NOTE = "Rates are of input, by `ship` / by `run --once`, one run of each."


def rate_cells(bench: Bench, make: Callable[[], Input], **keys: object) -> list[str]:
    source = make().using(**keys)
    # A source that is many files, or compressed, counts for what it holds.
    size = (source.origin if source.verbatim else source.path).stat().st_size
    infers_columns = source.keys.get("parser") == "json" and "columns" not in source.keys  # only `ship` does
    costs = [bench.ship(source, once=once) for once in COMMANDS.values() if not (once and infers_columns)]
    rates = " / ".join(f"{size / 1e6 / cost.cpu_s:.0f}" for cost in costs)
    return [rates, f"{max(cost.rss_mib for cost in costs):.0f}", f"{costs[0].output_bytes / MIB:.1f}"]


def side_by_side(bench: Bench, job: str, name: str, peer: Callable[[], Cost], remote: Remote | None = None) -> None:
    costs: list[Cost] = []

    def ours() -> list[str]:
        costs.extend(bench.best(partial(bench.ship, JOBS[job](bench.records), remote), peer))
        return ["logferry", *costs[0].cells(), f"**{costs[1].cpu_s / costs[0].cpu_s:.1f}**"]

    bench.report.row(job, ours)
    if costs:
        bench.report.row(job, lambda: [name, *costs[1].cells(), ""])


def headline(bench: Bench) -> None:
    """logferry beside rsyslog and DuckDB, to a local directory"""
    note = (
        f"{bench.records:,} records, best of {bench.repeat}. logferry has its defaults and syncs all that it writes. "
        "rsyslog has no queue and gzip level 1. DuckDB has one thread, and its start-up is not counted."
    )
    bench.report.table("To a local directory", note, *PEER_HEADINGS)
    side_by_side(bench, TEXT_JOB, "rsyslog", bench.rsyslog)
    side_by_side(bench, ACCESS_JOB, "DuckDB", partial(bench.duckdb, "access"))
    side_by_side(bench, JSON_JOB, "DuckDB", partial(bench.duckdb, "json"))


def flink(bench: Bench) -> None:
    """logferry beside Flink's FileSink, to HA HDFS"""
    note = (
        f"{bench.records:,} records, best of {bench.repeat}, the client's CPU only. Flink has one task, checkpoints "
        "every 10 s and a warmed-up JVM, and the cost of starting a job is subtracted."
    )
    bench.report.table("To HA HDFS", note, *PEER_HEADINGS)
    with Hdfs.running("LOGFERRY_TEST_HDFS") as cluster:
        for job, kind in ((ACCESS_JOB, "access"), (JSON_JOB, "json")):
            side_by_side(bench, job, "Flink", partial(bench.flink, kind, cluster), cluster)


def parsers(bench: Bench) -> None:
    """every parser to every format"""
    formats = ("text", "jsonl", "tsv", "parquet")

    def cells(make: Callable[[], Input]) -> list[str]:
        return [rate_cells(bench, make, format=name)[0] for name in formats]

    note = f"MB per CPU second, from file to committed part, on {bench.quarter:,} records. {RATE_NOTE}"
    bench.report.table("Parsers and formats", note, "Parser", *(f"To {name}" for name in formats))
    for name, make in inputs.parsers(bench.quarter).items():
        bench.report.row(name, partial(cells, make))


def formats(bench: Bench) -> None:
    """every format with every compression"""
    note = f"{bench.quarter:,} JSON records. {RATE_NOTE}"
    bench.report.table("Formats and compression", note, "Output", *RATE_HEADINGS)
    events = partial(plain, "json", bench.quarter, **JSON)
    for name in ("text", "jsonl", "tsv", "parquet"):
        for codec in ("none", "gzip", "zstd", *(["snappy"] if name == "parquet" else [])):
            bench.report.row(f"{name}, {codec}", partial(rate_cells, bench, events, format=name, compression=codec))


def encodings(bench: Bench) -> None:
    """input that is not UTF-8"""
    note = f"{bench.quarter:,} JSON records to Parquet. {RATE_NOTE}"
    bench.report.table("Encodings", note, "Encoding", *RATE_HEADINGS)
    for label in ("utf-8", "utf-16le", "gbk", "shift_jis", "windows-1252"):
        bench.report.row(label, partial(rate_cells, bench, partial(inputs.encoded, label, bench.quarter)))


# Each query, and what marks a record that it drops.
QUERIES = {
    "Filter": ("SELECT * FROM logs WHERE level <> 'DEBUG'", '"level":"DEBUG"'),
    "Filter and projection": (
        "SELECT ts, lower(level) AS level, app, rid, user_id, ip, split_part(path, '/', 4) AS resource, path, "
        "status, latency_ms / 1000 AS latency_s, message FROM logs WHERE status <> 204 AND path LIKE '/api/%'",
        '"status":204',
    ),
    "Masking by hash and regex": (
        "SELECT ts, level, app, rid, user_id, sha2(ip, 256) AS ip, regexp_replace(path, '[0-9]+$', 'N') AS path, "
        "status, latency_ms, cached, message FROM logs WHERE status <> 204",
        '"status":204',
    ),
}


def sql(bench: Bench) -> None:
    """what a query adds"""

    def cells(query: str, dropped: str, command: str) -> list[str]:
        source = plain("json", bench.quarter, **JSON)
        everything = expected(source)
        kept = everything.filter(pc.invert(pc.match_substring(everything["record"], dropped)))
        ship = partial(bench.ship, once=COMMANDS[command])
        without, cost = bench.best(partial(ship, source), partial(ship, source.using(sql=query), records=kept))
        added = cost.cpu_s / without.cpu_s - 1
        share = len(kept) / len(everything)
        return [command, f"{share:.0%}", f"{without.cpu_s:.2f}", f"{cost.cpu_s:.2f}", f"{added:+.0%}"]

    note = f"{bench.quarter:,} JSON records to Parquet, best of {bench.repeat}."
    bench.report.table("SQL", note, "Query", "Command", "Rows kept", "CPU s without", "CPU s with", "Added")
    for name, command in itertools.product(QUERIES, COMMANDS):
        bench.report.row(name, partial(cells, *QUERIES[name], command))


def destinations(bench: Bench) -> None:
    """a local directory, HDFS, Kerberised HDFS and MinIO, by `ship` and by `run --once`"""
    servers: dict[str, Callable[[], contextlib.AbstractContextManager[Remote | None]]] = {
        "Local": contextlib.nullcontext,
        "HDFS": partial(Hdfs.running, "LOGFERRY_TEST_HDFS"),
        "HDFS, encrypted": partial(Hdfs.running, "LOGFERRY_TEST_KERBERISED_HDFS", kerberos=1),
        "MinIO": partial(Minio.running, "LOGFERRY_TEST_MINIO"),
    }

    def cells(job: str, remote: Remote | None) -> list[str]:
        costs = [bench.ship(JOBS[job](bench.records), remote, once=once) for once in COMMANDS.values()]
        return [job, *(f"{cost.cpu_s:.2f}" for cost in costs), f"{max(cost.rss_mib for cost in costs):.0f}"]

    note = f"{bench.records:,} records, one run of each, with the servers on the same cores."
    headings = ("Destination", "Job", *(f"CPU s by {command}" for command in COMMANDS), "Peak RSS MiB")
    bench.report.table("Destinations", note, *headings)
    for name in filter(bench.report.wants, servers):
        with servers[name]() as remote:
            for job in TEXT_JOB, JSON_JOB:
                bench.report.row(name, partial(cells, job, remote))


def odd(bench: Bench) -> None:
    """short and long lines, wide JSON, unordered hours, many files, gzipped input"""
    count, few = bench.quarter, max(bench.quarter // 40, 10)
    access = partial(plain, "access", count, parser="nginx")

    def small_files(directory: Path) -> Input:
        return inputs.split(access(), min(5000, count), directory)

    def many_files() -> list[str]:
        with bench.host("files") as host:
            return rate_cells(bench, partial(small_files, host.home))

    cases: dict[str, Callable[[], list[str]]] = {
        "60-byte lines to text": partial(rate_cells, bench, partial(inputs.short_lines, bench.records)),
        "10 KB lines to text": partial(rate_cells, bench, partial(inputs.long_lines, few), format="text"),
        "10 KB lines to Parquet": partial(rate_cells, bench, partial(inputs.long_lines, few)),
        "200 keys in varying order, all kept": partial(rate_cells, bench, partial(inputs.wide_json, few * 2)),
        "200 keys in varying order, 11 kept": partial(rate_cells, bench, partial(inputs.wide_json, few * 2), **JSON),
        "200 columns, 11 filled": partial(rate_cells, bench, partial(plain, "json", count, **inputs.WIDE_JSON)),
        "48 hours in no order": partial(rate_cells, bench, partial(inputs.unordered, count)),
        "5,000 small files": many_files,
        "Gzipped input": partial(rate_cells, bench, lambda: inputs.gzipped(access())),
    }
    note = f"About {count * 250 / MIB:.0f} MiB each, to Parquet unless stated. {RATE_NOTE}"
    bench.report.table("Odd inputs", note, "Input", *RATE_HEADINGS)
    for name, cells in cases.items():
        bench.report.row(name, cells)
