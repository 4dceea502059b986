"""A real Hive metastore, and the real engines that query it."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness import ROOT, Argument, Logferry, Process
from harness_servers import Server, scratch_name

HIVE_VERSIONS = ["2.3.9", "3.1.3", "4.0.1"]
# Of genlogs.py's JSON records. `app` is left for a partition key.
EVENT_COLUMNS = "ts timestamp, rid string, level string, message string"
# Each is special to a path, a URL, a glob or SQL.
AWKWARD_VALUES = ["a/b", "a b", "100%", "%2F", "k=v", "café 订单", "_x", "..", "a,b", "a\\b", "a\tb", "a+b:#?*[]"]
AWKWARD_VALUES += ["x'); DROP TABLE t; --", '"`', "${env:HOME}", "{{variable}}"]


class SqlError(Exception):
    pass


class Engine:
    """One JVM that runs statement after statement."""

    def __init__(self, process: "subprocess.Popen[str]", log: Path) -> None:
        self._process, self._log, self._turn = process, log, threading.Lock()

    def __call__(self, statement: str) -> list[dict[str, Any]]:
        assert self._process.stdin and self._process.stdout
        with self._turn:
            print(statement.replace("\n", " ").strip().removesuffix(";"), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        assert line, f"the engine has died:\n{self._log.read_text(errors='replace')[-4000:]}"
        answer = json.loads(line)
        if "error" in answer:
            raise SqlError(answer["error"])
        return [json.loads(row, strict=False, parse_float=Decimal) for row in answer["rows"]]


class Metastore(Server):
    name = "metastore"

    @property
    def uri(self) -> str:
        return self.env["METASTORE_URI"]

    @property
    def conf_dir(self) -> Path:
        return Path(self.env["HIVE_CONF_DIR"])

    def hive(self, **env: str) -> contextlib.AbstractContextManager[Engine]:
        """Hive itself, in this metastore's version. A query must select one `named_struct`, which prints as JSON."""
        return self._engine("hive", [self.script, "hiveql"], self._script_env | env)

    def spark(self) -> contextlib.AbstractContextManager[Engine]:
        """Spark SQL, which cannot talk to Hive 4."""
        settings = {"HADOOP_CONF_DIR": str(self.conf_dir), "SPARK_LOCAL_IP": "127.0.0.1", "LC_ALL": "C.UTF-8"}
        return self._engine("spark", [sys.executable, ROOT / "tests/servers/hive/spark_sql.py"], os.environ | settings)

    @contextlib.contextmanager
    def _engine(self, name: str, command: Sequence[Argument], env: Mapping[str, str]) -> Iterator[Engine]:
        log, words, pipe = self.state / f"{name}.log", [str(word) for word in command], subprocess.PIPE
        # It exits at the end of its input, so it cannot outlive this process.
        with (
            log.open("ab") as errors,
            subprocess.Popen(
                words, stdin=pipe, stdout=pipe, stderr=errors, env=env, cwd=self.state, encoding="utf-8"
            ) as process,
        ):
            yield Engine(process, log)


def new_table_name() -> str:
    return "default." + scratch_name().replace("-", "_")


def table_pipeline(log: Path, metastore: str | None, table: str, **keys: object) -> dict[str, dict[str, object]]:
    """`pipelines` with the one pipeline "events", from JSON records to a table. A key set to None is left out."""
    defaults = {"parser": "json", "bucket": "dt=%Y-%m-%d/hour=%H/app={app}", "bucket_zone": "UTC"}
    pipeline = {"files": [log], "metastore": metastore, "table": table, **defaults, **keys}
    return {"events": {key: value for key, value in pipeline.items() if value is not None}}


def records_in(data: bytes) -> list[dict[str, Any]]:
    return [json.loads(line) for line in data.splitlines()]


def write_records(log: Path, records: Sequence[Mapping[str, object]]) -> Path:
    with log.open("a", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return log


def write_awkward_records(log: Path) -> Path:
    return write_records(log, [{"ts": "2026-03-01T22:00:00Z", "rid": app, "app": app} for app in AWKWARD_VALUES])


def assert_each_once(spark: Engine, table: str, data: bytes) -> None:
    """Fails unless a query through the metastore, with no MSCK, gives exactly the JSON records of `data`."""
    spark(f"REFRESH TABLE {table}")
    found = Counter((row["rid"], row["app"]) for row in spark(f"SELECT rid, app FROM {table}"))
    written = Counter((record["rid"], record["app"]) for record in records_in(data))
    lost, surplus = written - found, found - written
    assert not lost and not surplus, f"of {written.total()} rows, {lost.total()} lost and {surplus.total()} surplus"


def queued_partitions(logferry: Logferry) -> int:
    """How many partitions the running service has still to register."""
    status = json.loads(logferry.command("status", "--json").stdout)
    return sum(pipeline["queued_partitions"] for pipeline in status["pipelines"])


def start_service(logferry: Logferry) -> Process:
    """Starts the service and waits until it takes commands. `flush` then returns once partitions are registered."""
    service = logferry.start()
    service.wait_for(lambda: "is running" in service.output, "the service to start")
    return service
