"""DuckDB, pyarrow, Spark and Hive 2.3's SerDes read back what `logferry ship` wrote."""

import base64
import functools
import json
import math
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
from harness import Logferry
from harness_logs import generated
from pyspark.sql import SparkSession

# Each column's type for logferry and Hive, then as Spark, DuckDB and pyarrow should see it in Parquet.
TYPES = {
    "id": ("int", "int", "INTEGER", pa.int32()),
    "ok": ("boolean", "boolean", "BOOLEAN", pa.bool_()),
    "i8": ("tinyint", "tinyint", "TINYINT", pa.int8()),
    "i16": ("smallint", "smallint", "SMALLINT", pa.int16()),
    "i64": ("bigint", "bigint", "BIGINT", pa.int64()),
    "f32": ("float", "float", "FLOAT", pa.float32()),
    "f64": ("double", "double", "DOUBLE", pa.float64()),
    "price": ("decimal(5,2)", "decimal(5,2)", "DECIMAL(5,2)", pa.decimal128(5, 2)),
    "total": ("decimal(18,4)", "decimal(18,4)", "DECIMAL(18,4)", pa.decimal128(18, 4)),
    "huge": ("decimal(38,10)", "decimal(38,10)", "DECIMAL(38,10)", pa.decimal128(38, 10)),
    "s": ("string", "string", "VARCHAR", pa.string()),
    "v": ("varchar(8)", "string", "VARCHAR", pa.string()),
    "c": ("char(2)", "string", "VARCHAR", pa.string()),
    "b": ("binary", "binary", "BLOB", pa.binary()),
    "day": ("date", "date", "DATE", pa.date32()),
}
TIMES = ["ts", "due"]
COLUMNS = ", ".join([f"{name} {kinds[0]}" for name, kinds in TYPES.items()] + [f"{name} timestamp" for name in TIMES])
HUGE = "9" * 28 + "." + "9" * 10
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
VALUES = {
    "ok": [True, False],
    "i8": [-128, 127, 0],
    "i16": [-32768, 32767],
    "i64": [-(2**63), 2**63 - 1, 2**53 + 1],
    "f32": [1.5, -0.25, 2.0**100],
    "f64": [0.1, -1e300, 5e-324, math.inf, math.nan],
    "price": [Decimal("999.99"), Decimal("-0.05")],
    "total": [Decimal("-99999999999999.9999"), Decimal("12.5000")],
    "huge": [Decimal(HUGE), Decimal("-" + HUGE), Decimal("0.0000000001")],
    "s": ["plain", "", "tab\there", "two\r\nlines", 'a "quote" \\ \\n', "\\N", "订单 café 🚢", "\x01", "x" * 3000],
    "v": ["eight ch", "é"],
    "c": ["CN", "DE"],
    "b": [b"bytes\x00\n", "é".encode()],
    "day": [date(2026, 3, 1), date(1969, 12, 31), date(9999, 12, 31)],
    "due": [EPOCH - timedelta(microseconds=1), EPOCH, datetime(2200, 2, 28, 23, 59, 59, 999999, tzinfo=UTC)],
}
APPS = ["a/b", "k=v", "50%", "%2F", "two words", "a+b", "订单", "it's:#?*", "..", "_hidden", ""]
PARQUETS = [("int96", "snappy"), ("int64", "snappy"), ("int96", "gzip"), ("int64", "zstd"), ("int96", "none")]
# Far from UTC, so that a reader which took an instant for a local time would be caught.
ZONE, ZONE_HOURS = "Asia/Shanghai", 8


def make_records():
    """Two parts that are large enough for dictionaries, either side of midnight, then a row for each odd app."""
    rng, start = random.Random(1), datetime(2026, 3, 1, 23, 30, tzinfo=UTC)
    return [
        {"id": i, "app": app, "ts": start + timedelta(microseconds=i * 3_600_001)}
        | {name: rng.choice([*values, None]) for name, values in VALUES.items()}
        for i, app in enumerate(["shop"] * 1000 + APPS)
    ]


RECORDS = make_records()


def as_text(value):
    return value.decode() if isinstance(value, bytes) else str(value)


def as_json(record):
    def finite(value):
        return not isinstance(value, float) or math.isfinite(value)

    return json.dumps({key: value if finite(value) else str(value) for key, value in record.items()}, default=as_text)


def comparable(value):
    if isinstance(value, datetime):
        return (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)
    return "NaN" if value != value else value


def assert_all_records(rows):
    """`rows` are dicts of every column and partition key, with times as microseconds or in UTC."""
    rows = sorted(rows, key=lambda row: row["id"])
    assert len(rows) == len(RECORDS)
    for row, record in zip(rows, RECORDS, strict=True):
        keys = {"dt": str(record["ts"].date()), "hour": record["ts"].hour, "app": record["app"] or None}
        read = row | {"dt": str(row["dt"]), "hour": int(row["hour"])}
        assert {key: comparable(value) for key, value in read.items()} == {
            key: comparable(value) for key, value in (record | keys).items()
        }


@pytest.fixture(scope="module")
def shipped(binary, tmp_path_factory):
    """Gives the root of RECORDS in some format, shipping them the first time."""
    source = tmp_path_factory.mktemp("source") / "records.jsonl"
    source.write_text("".join(as_json(record) + "\n" for record in RECORDS))

    @functools.cache
    def ship(format, compression, parquet_timestamps=None):
        host = Logferry(binary, tmp_path_factory.mktemp(format))
        host.ship(
            source,
            parser="json",
            columns=f"{COLUMNS}, app string",
            bucket="dt=%Y-%m-%d/hour=%H/app={app}",
            format=format,
            compression=compression,
            parquet_timestamps=parquet_timestamps,
            to=host.home / "out",
        )
        return host.home / "out"

    return ship


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    home = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.extraJavaOptions": f"-XX:TieredStopAtLevel=1 -Duser.timezone={ZONE} -Dderby.system.home={home}",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        "spark.hadoop.hive.exec.scratchdir": str(home / "scratch"),
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        # Tables are then read by the SerDes and input formats of Hive 2.3, which Spark ships.
        "spark.sql.hive.convertMetastoreParquet": "false",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        session = SparkSession.builder.master("local[1]").config(map=settings).enableHiveSupport().getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(f"SET TimeZone = '{ZONE}'")
        yield connection


def spark_rows(frame, hours_behind=0):
    times = [f"unix_micros({name} + INTERVAL {hours_behind} HOURS) AS {name}" for name in TIMES]
    return [row.asDict() for row in frame.selectExpr(*TYPES, *times, "dt", "hour", "app").collect()]


def duck_rows(relation):
    times = ", ".join(f"epoch_us({name}) AS {name}" for name in TIMES)
    relation = relation.select(f"* REPLACE ({times})")
    return [dict(zip(relation.columns, row, strict=True)) for row in relation.fetchall()]


def hive_rows(spark, name, storage, root):
    keys = "PARTITIONED BY (dt string, hour string, app string)"
    spark.sql(f"CREATE EXTERNAL TABLE {name} ({COLUMNS}) {keys} {storage} LOCATION '{root}'")
    spark.sql(f"MSCK REPAIR TABLE {name}")
    # A Hive table shows an empty string key by the name of its directory.
    table = spark.table(name).replace("__HIVE_DEFAULT_PARTITION__", None, "app")
    # Hive has no instants: it shows the UTC wall time, which Spark then takes for a local one.
    return spark_rows(table, hours_behind=ZONE_HOURS)


@pytest.mark.parametrize(("timestamps", "compression"), PARQUETS)
def test_duckdb_reads_parquet(shipped, duck, timestamps, compression):
    table = duck.read_parquet(f"{shipped('parquet', compression, timestamps)}/**/*.parquet", hive_partitioning=True)
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    assert [types[name] for name in TYPES] == [kinds[2] for kinds in TYPES.values()]
    assert types["ts"] == {"int96": "TIMESTAMP", "int64": "TIMESTAMP WITH TIME ZONE"}[timestamps]
    assert_all_records(duck_rows(table))


@pytest.mark.parametrize(("timestamps", "compression"), PARQUETS)
def test_pyarrow_reads_parquet(shipped, timestamps, compression):
    dataset = pyarrow.dataset.dataset(shipped("parquet", compression, timestamps), partitioning="hive")
    assert [dataset.schema.field(name).type for name in TYPES] == [kinds[3] for kinds in TYPES.values()]
    time_type = {"int96": pa.timestamp("ns"), "int64": pa.timestamp("us", "UTC")}[timestamps]
    assert dataset.schema.field("ts").type == time_type
    assert_all_records(dataset.to_table().to_pylist())
    footer = pyarrow.parquet.read_metadata(dataset.files[0])
    assert "app" not in footer.schema.names
    assert footer.metadata == {b"writer.time.zone": b"UTC"}
    assert footer.row_group(0).column(1).compression == compression.upper().replace("NONE", "UNCOMPRESSED")


@pytest.mark.parametrize(("timestamps", "compression"), PARQUETS)
def test_spark_reads_parquet(shipped, spark, timestamps, compression):
    frame = spark.read.parquet(str(shipped("parquet", compression, timestamps)))
    types = dict(frame.dtypes)
    assert [types[name] for name in [*TYPES, "ts"]] == [kinds[1] for kinds in TYPES.values()] + ["timestamp"]
    assert_all_records(spark_rows(frame))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("ts >= TIMESTAMP '2026-03-02 08:10:00'", lambda r: r["ts"] >= datetime(2026, 3, 2, 0, 10, tzinfo=UTC)),
        ("id = 700", lambda r: r["id"] == 700),
        ("i8 < 0", lambda r: (r["i8"] or 0) < 0),
        ("f64 < 0", lambda r: (r["f64"] or 0) < 0),
        ("price < 0", lambda r: (r["price"] or 0) < 0),
        ("v = 'é'", lambda r: r["v"] == "é"),
        ("s IS NULL", lambda r: r["s"] is None),
    ],
)
def test_skipping_by_statistics_and_dictionaries_loses_no_row(shipped, spark, duck, condition, holds):
    root, expected = shipped("parquet", "snappy", "int64"), [record["id"] for record in RECORDS if holds(record)]
    by_spark = spark.read.parquet(str(root)).where(condition).select("id").collect()
    by_duckdb = duck.read_parquet(f"{root}/**/*.parquet").filter(condition).select("id").fetchall()
    assert sorted(row[0] for row in by_spark) == sorted(row[0] for row in by_duckdb) == expected != []


def test_hive_reads_int96_parquet(shipped, spark):
    assert_all_records(hive_rows(spark, "as_parquet", "STORED AS PARQUET", shipped("parquet", "snappy", "int96")))


def test_hive_reads_tsv(shipped, spark):
    storage = r"""ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
        WITH SERDEPROPERTIES ('field.delim'='\t', 'escape.delim'='\\', 'serialization.escape.crlf'='true')"""
    assert_all_records(hive_rows(spark, "as_tsv", storage, shipped("tsv", "gzip")))


def test_spark_reads_jsonl(shipped, spark):
    schema = ", ".join([f"{name} {kinds[1]}" for name, kinds in TYPES.items()] + [f"{t} timestamp" for t in TIMES])
    assert_all_records(spark_rows(spark.read.json(str(shipped("jsonl", "gzip")), schema, mode="FAILFAST")))


@pytest.mark.parametrize(("compression", "suffix"), [("gzip", ".gz"), ("zstd", ".zst"), ("none", "")])
def test_duckdb_reads_jsonl(shipped, duck, compression, suffix):
    columns = {name: kinds[2] for name, kinds in TYPES.items()} | dict.fromkeys(TIMES, "TIMESTAMPTZ") | {"b": "VARCHAR"}
    pattern = f"{shipped('jsonl', compression)}/dt=*/**/*.jsonl{suffix}"
    rows = duck_rows(duck.read_json(pattern, columns=columns, hive_partitioning=True))
    assert_all_records([row | {"b": row["b"] and base64.b64decode(row["b"])} for row in rows])


@pytest.mark.parametrize(("compression", "suffix"), [("gzip", ".gz"), ("zstd", ".zst")])
def test_text_of_many_pieces_is_read_whole(logferry, duck, spark, tmp_path, compression, suffix):
    source, root = generated("access", 20_000), tmp_path / "out"
    logferry.ship(source, bucket="all", compression=compression, to=root)
    (part,) = root.glob(f"all/*.log{suffix}")
    expected = source.read_text().splitlines()
    lines = duck.read_csv(str(part), header=False, delimiter="\x01", quotechar="", columns={"line": "VARCHAR"})
    assert [line for (line,) in lines.fetchall()] == expected
    assert pa.input_stream(part).read() == source.read_bytes()
    # Spark reads zstd text only through Hadoop's native library.
    if compression == "gzip":
        assert [row.value for row in spark.read.text(str(root / "all")).collect()] == expected
