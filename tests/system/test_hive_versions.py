"""Each version of Hive: its metastore takes our tables and partitions, and its own engine reads our files."""

from decimal import Decimal

import pytest
from harness_catalog import (
    AWKWARD_VALUES,
    HIVE_VERSIONS,
    Metastore,
    new_table_name,
    queued_partitions,
    start_service,
    table_pipeline,
    write_awkward_records,
    write_records,
)

COLUMNS = "ts timestamp, day date, price decimal(10,2), huge decimal(38,6), n bigint, ok boolean, note string"
NAMES = [column.split()[0] for column in COLUMNS.split(", ")]
# Timestamps are in UTC, as Hive prints them.
ROWS = [
    ("2026-03-01 22:00:00", "2026-03-01", "12.50", "9" * 32 + ".999999", 2**63 - 1, True, "café 订单 🚢"),
    ("2026-03-01 22:00:00.1", "1969-12-31", "-0.01", "-0.000001", -1, False, "tab\there\nline\r\nend"),
    ("2026-03-01 22:59:59.123", "2000-02-29", "0", "1", 0, True, 'back\\slash \\n \\N \x01 "quoted" \''),
    ("2026-03-01 23:00:00.123456", None, None, None, None, None, None),
    ("2026-03-01 23:00:01", None, None, None, None, None, "\\N"),
    ("2026-03-01 23:00:02", None, None, None, None, None, ""),
]


@pytest.fixture(scope="module", params=HIVE_VERSIONS)
def metastore(request):
    refuses_a_tilde = "hive.metastore.partition.name.whitelist.pattern=[^~]*"
    with Metastore.running(version=request.param, properties=refuses_a_tilde) as server:
        yield server


@pytest.fixture(scope="module")
def hive(metastore):
    with metastore.hive() as engine:
        yield engine


@pytest.fixture
def table():
    return new_table_name()


@pytest.fixture(params=["create", "ddl"])
def fill(request, logferry, metastore, hive, table, tmp_path):
    """Makes the table, by Thrift or by having Hive run our DDL, and ships a log to it."""

    def make_and_ship(log, **keys):
        root = tmp_path / "it's; a table"
        logferry.configure(pipelines=table_pipeline(log, metastore.uri, table, to=root, **keys))
        printed = logferry.command("table", request.param, "events").stdout
        if request.param == "ddl":
            hive(printed)
        keys |= {"columns": None, "format": None}
        logferry.configure(pipelines=table_pipeline(log, metastore.uri, table, **keys))
        logferry.command("run", "--once")

    return make_and_ship


def select(hive, table, names):
    fields = ", ".join(f"'{name}', `{name}`" for name in names)
    return [tuple(row.values()) for row in hive(f"SELECT named_struct({fields}) FROM {table}")]


def with_decimals(row):
    return (*row[:2], *(value and Decimal(value) for value in row[2:4]), *row[4:])


@pytest.mark.parametrize("format", ["parquet", "tsv", "jsonl"])
def test_hive_reads_back_each_type(fill, hive, table, tmp_path, format):
    # Hive's JSON SerDe keeps milliseconds, and in Hive 4 reads a decimal through a double.
    rows = [(row[0][:23], *row[1:3], None, *row[4:]) for row in ROWS] if format == "jsonl" else ROWS
    records = [dict(zip(NAMES, row, strict=True)) | {"app": "shop"} for row in rows]
    fill(write_records(tmp_path / "events.jsonl", records), columns=COLUMNS, format=format)
    assert sorted(select(hive, table, NAMES)) == list(map(with_decimals, rows))


def test_hive_reads_text_lines_whole(fill, hive, table, tmp_path):
    lines = [f"2026-03-01 22:00:00 {rest}" for rest in ("back\\slash", "café 订单", "ctrl\x01a", "tab\there")]
    log = tmp_path / "app.log"
    log.write_text("\n".join(lines) + "\n")
    fill(log, parser="raw", bucket="dt=%Y-%m-%d")
    assert select(hive, table, ["dt", "line"]) == [("2026-03-01", line) for line in lines]


def test_hive_finds_awkward_partition_values(fill, hive, table, tmp_path):
    log = write_awkward_records(tmp_path / "events.jsonl")
    write_records(log, [{"ts": "2026-03-01T22:00:00Z", "rid": "empty", "app": ""}])
    fill(log, columns="ts timestamp, rid string")
    found = dict(select(hive, table, ["rid", "app"]))
    assert found == {value: value for value in AWKWARD_VALUES} | {"empty": "__HIVE_DEFAULT_PARTITION__"}
    assert select(hive, f"{table} WHERE app = 'a/b' AND `hour` = '22'", ["rid"]) == [("a/b",)]


def test_a_partition_that_is_refused_holds_up_no_other(logferry, metastore, hive, table, tmp_path):
    records = [{"ts": "2026-03-01T22:00:00Z", "app": app} for app in ("a", "b~", "c")]
    log = write_records(tmp_path / "events.jsonl", records)
    logferry.configure(pipelines=table_pipeline(log, metastore.uri, table, to=tmp_path / "t", columns="ts timestamp"))
    logferry.command("table", "create", "events")
    service = start_service(logferry)
    assert "whitelist pattern" in logferry.command("flush", code=1).stderr
    service.wait_for(lambda: queued_partitions(logferry) == 1, "the other partitions")
    assert sorted(select(hive, table, ["app"])) == [("a",), ("c",)]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("TABLE {} (a int) STORED AS ORC", "stored as ORC"),
        ("TABLE {} (a int) CLUSTERED BY (a) INTO 2 BUCKETS STORED AS PARQUET", "bucketed"),
        ("VIEW {} AS SELECT a FROM default.numbers", "is a view"),
        ("TABLE {} (a int) STORED AS SEQUENCEFILE", "SequenceFileInputFormat"),
        ("TABLE {} (a int, b string) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t'", "SET SERDEPROPERTIES"),
        ("TABLE {} (line string) TBLPROPERTIES ('skip.header.line.count'='1')", "skip.header.line.count"),
        ("TABLE {} (a array<int>) STORED AS PARQUET", "`a` has the type array<int>"),
    ],
    ids=["orc", "bucketed", "view", "sequence", "unescaped", "header", "array"],
)
def test_an_unsuitable_table_is_refused(logferry, metastore, hive, table, tmp_path, statement, cause):
    hive("CREATE TABLE IF NOT EXISTS default.numbers (a int)")
    hive("CREATE " + statement.format(table))
    log = write_awkward_records(tmp_path / "events.jsonl")
    logferry.configure(pipelines=table_pipeline(log, metastore.uri, table))
    assert cause in logferry.command("run", "--once", code=78).stderr
