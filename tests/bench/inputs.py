"""The benchmark's inputs: genlogs.py files, and their JSON records written again in other shapes."""

import csv
import gzip
import io
import json
import random
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from harness_logs import backdate, cached, generated

Event = dict[str, Any]
Keys = Mapping[str, object]

COLUMNS = (
    "ts timestamp, level string, app string, rid string, user_id bigint, ip string, path string, status int, "
    "latency_ms double, cached boolean, message string"
)
FIELDS = [column.split()[0] for column in COLUMNS.split(",")]
JSON: Keys = {"parser": "json", "columns": COLUMNS}
EXTRAS = [f"attribute_{n}" for n in range(200 - len(FIELDS))]
WIDE_JSON: Keys = {
    "parser": "json",
    "columns": COLUMNS + "".join(f", {name} {'bigint' if n % 2 else 'string'}" for n, name in enumerate(EXTRAS)),
}
VERSION = f"{zlib.crc32(Path(__file__).read_bytes()):08x}"


@dataclass(frozen=True)
class Input:
    path: Path
    """A file, or a glob."""
    origin: Path
    """The genlogs.py file that has the same records."""
    keys: Keys = field(default_factory=dict)
    """The pipeline keys that read it."""
    verbatim: bool = True
    """Whether text output must equal `origin` byte for byte."""

    def using(self, **keys: object) -> "Input":
        return replace(self, keys={**self.keys, **keys})


def plain(kind: str, count: int, **keys: object) -> Input:
    path = generated(kind, count)
    return Input(path, path, keys)


def derive(name: str, source: Input, convert: Callable[[bytes], bytes], suffix: str = ".log") -> Input:
    def create(path: Path) -> None:
        path.write_bytes(convert(source.path.read_bytes()))

    return replace(source, path=cached(f"{name}-{VERSION}-{source.origin.stem}{suffix}", create))


def rewritten(name: str, count: int, lines: Callable[[Iterator[Event]], Iterable[str]], **keys: object) -> Input:
    def convert(data: bytes) -> bytes:
        return "".join(f"{line}\n" for line in lines(map(json.loads, data.splitlines()))).encode()

    return replace(derive(name, plain("json", count, **keys), convert), verbatim=False)


def each(line: Callable[[Event], str]) -> Callable[[Iterator[Event]], Iterable[str]]:
    return lambda events: map(line, events)


def to_json(event: Event) -> str:
    return json.dumps(event, ensure_ascii=False, separators=(",", ":"))


def sentence(event: Event) -> str:
    return "rid={rid} {level} {ip} {path} status={status} user={user_id} took {latency_ms} ms: {message}".format(
        **event
    )


def logfmt(event: Event) -> str:
    bare = " ".join(f"{key}={value}" for key, value in event.items() if key != "message")
    return f"{bare} message={json.dumps(event['message'], ensure_ascii=False)}"


def delimited(delimiter: str) -> Callable[[Iterator[Event]], Iterable[str]]:
    def lines(events: Iterator[Event]) -> Iterable[str]:
        text = io.StringIO()
        quote = '"' if delimiter == "," else "'"  # no value holds a ', so tsv is never quoted
        writer = csv.DictWriter(text, FIELDS, delimiter=delimiter, quotechar=quote, lineterminator="\n")
        writer.writeheader()
        writer.writerows(event | {"rid": f"rid={event['rid']}"} for event in events)
        return text.getvalue().splitlines()

    return lines


def rfc3164(event: Event) -> str:
    at = datetime.fromisoformat(event["ts"])
    return f"<14>{at:%b} {at.day:2} {at:%T} web-17 {event['app']}[812]: {sentence(event)}"


def rfc5424(event: Event) -> str:
    return f"<14>1 {event['ts']} web-17 {event['app']} 812 - - {sentence(event)}"


def cri(event: Event) -> str:
    return f"{event['ts']} stdout F {to_json(event)}"


def docker(event: Event) -> str:
    return to_json({"log": to_json(event) + "\n", "stream": "stdout", "time": event["ts"]})


def parsers(count: int) -> dict[str, Callable[[], Input]]:
    """An input for each parser. They are made when first called for."""
    pattern = '$ip - $user [$time] "$request" $status $bytes "$referer" "$agent"'
    regex = (
        r'^(?<ip>\S+) - (?<user>\S+) \[(?<time>[^]]+)\] "(?<request>[^"]*)" (?<status>\d+) (?<bytes>\d+) '
        r'"(?<referer>[^"]*)" "(?<agent>[^"]*)"'
    )
    return {
        "raw, access log": lambda: plain("access", count),
        "raw, stack traces": lambda: plain("log4j", count),
        "nginx": lambda: plain("access", count, parser="nginx"),
        "apache": lambda: plain("access", count, parser="apache"),
        "pattern": lambda: plain("access", count, pattern=pattern),
        "regex": lambda: plain("access", count, regex=regex),
        "log4j": lambda: plain("log4j", count, parser="log4j"),
        "json": lambda: plain("json", count, **JSON),
        "json, inferred columns": lambda: plain("json", count, parser="json"),
        "json in cri": lambda: rewritten("cri", count, each(cri), envelope="cri", **JSON),
        "json in docker": lambda: rewritten("docker", count, each(docker), envelope="docker", **JSON),
        "logfmt": lambda: rewritten("logfmt", count, each(logfmt), parser="logfmt", columns=COLUMNS),
        "csv": lambda: rewritten("csv", count, delimited(","), parser="csv", columns=COLUMNS),
        "tsv": lambda: rewritten("tsv", count, delimited("\t"), parser="tsv", columns=COLUMNS),
        # Its times have no year, so only the hour is checked.
        "syslog, RFC 3164": lambda: rewritten("3164", count, each(rfc3164), parser="syslog", bucket="hour=%H"),
        "syslog, RFC 5424": lambda: rewritten("5424", count, each(rfc5424), parser="syslog"),
    }


def encoded(label: str, count: int) -> Input:
    source = plain("json", count, encoding=label, **JSON)
    return replace(derive(label, source, lambda data: data.decode().encode(label, "replace")), verbatim=False)


def gzipped(source: Input) -> Input:
    return derive("gzip", source, lambda data: gzip.compress(data, 6), ".log.gz")


def short_lines(count: int) -> Input:
    return rewritten("short", count, each(lambda e: f"{e['ts']} {e['level']:5} rid={e['rid']} {e['app']:7.7}"))


def long_lines(count: int) -> Input:
    def lines(events: Iterator[Event]) -> Iterator[str]:
        rng, texts = random.Random(1), list[str]()
        for event in events:
            texts.append(f"{event['ip']} {event['path']} {event['message']}")
            yield to_json(event | {"message": "; ".join(rng.choices(texts, k=148))})

    return rewritten("long", count, lines, **JSON)


def wide_json(count: int) -> Input:
    def lines(events: Iterator[Event]) -> Iterator[str]:
        rng = random.Random(1)
        for event in events:
            values = (rng.randrange(10**5) if n % 2 else f"v{rng.randrange(50)}" for n in range(len(EXTRAS)))
            items = [*event.items(), *zip(EXTRAS, values, strict=True)]
            rng.shuffle(items)
            yield to_json(dict(items))

    return rewritten("wide", count, lines, **WIDE_JSON)


def unordered(count: int) -> Input:
    def shuffle(data: bytes) -> bytes:
        lines = data.splitlines(keepends=True)
        random.Random(1).shuffle(lines)
        return b"".join(lines)

    two_days = generated("access", count, hours=48)
    return derive("unordered", Input(two_days, two_days, {"parser": "nginx"}), shuffle)


def sharded(count: int, shards: int, by_time: str = "dt=%Y-%m-%d/hour=%H") -> Input:
    """Records that take turns among `shards` buckets in each time span."""

    def lines(events: Iterator[Event]) -> Iterator[str]:
        return (to_json(event | {"app": f"app{n % shards}"}) for n, event in enumerate(events))

    return rewritten(f"shards{shards}", count, lines, bucket=by_time + "/app={app}", max_buckets=str(shards), **JSON)


def split(source: Input, files: int, directory: Path) -> Input:
    lines = source.path.read_bytes().splitlines(keepends=True)
    for n in range(files):
        path = directory / f"app{n}.log"
        path.write_bytes(b"".join(lines[len(lines) * n // files : len(lines) * (n + 1) // files]))
        backdate(path)
    return replace(source, path=directory / "*.log")


def stamped_now(lines: bytes, now: datetime) -> bytes:
    """Access or JSON lines as if written now. Records of a past hour would make their bucket due at once."""
    if lines.startswith(b"{"):
        return re.sub(rb'"ts":"[^.]*', f'"ts":"{now:%Y-%m-%dT%T}'.encode(), lines)
    return re.sub(rb"\[[^ ]* \+", f"[{now:%d/%b/%Y:%T} +".encode(), lines)
