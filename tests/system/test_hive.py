"""Tables in a real metastore on the HA cluster, read back by Spark SQL with no MSCK."""

import socket
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from harness import scale, wait_for
from harness_catalog import (
    EVENT_COLUMNS,
    Metastore,
    assert_each_once,
    new_table_name,
    queued_partitions,
    records_in,
    start_service,
    table_pipeline,
    write_awkward_records,
    write_records,
)
from harness_logs import LogWriter, generated


@pytest.fixture(scope="module")
def metastore(hdfs):
    with Metastore.running("LOGFERRY_TEST_METASTORE", hadoop_conf=hdfs.conf_dir) as server:
        yield server


@pytest.fixture(scope="module")
def spark(metastore):
    with metastore.spark() as engine:
        yield engine


@pytest.fixture
def faulty_metastore(metastore):
    yield metastore
    metastore("stop")
    metastore("start")


@pytest.fixture
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def table():
    return new_table_name()


@pytest.fixture
def configure(logferry, hdfs, metastore, table):
    """Sets up one pipeline from a log to `table`."""

    def write_config(log, uris=metastore.uri, properties=None, **keys):
        store = hdfs.store | {"properties": properties or {}}
        logferry.configure(stores={hdfs.nameservice: store}, pipelines=table_pipeline(log, uris, table, **keys))

    return write_config


@pytest.fixture
def create(logferry, hdfs, configure):
    """Runs `table create`, then leaves a config that takes all it can from the table. Gives the location."""

    def create_table(log, **keys):
        url = hdfs.new_url()
        configure(log, to=url, columns=EVENT_COLUMNS, **keys)
        logferry.command("table", "create", "events")
        configure(log)
        return url

    return create_table


@pytest.mark.parametrize("format", ["parquet", "tsv"])
def test_spark_reads_every_row_of_a_table_that_we_created(logferry, create, spark, table, format):
    source = generated("json", scale(20_000, 1_000_000), hours=2)
    create(source, format=format)
    logferry.command("run", "--once")

    assert_each_once(spark, table, source.read_bytes())
    in_own_hour = "date_format(ts, 'yyyy-MM-dd HH') = concat(dt, ' ', hour)"
    assert spark(f"SELECT DISTINCT {in_own_hour} AS fits FROM {table}") == [{"fits": True}]
    assert {"col_name": "Type", "data_type": "EXTERNAL", "comment": ""} in spark(f"DESCRIBE EXTENDED {table}")


def test_the_service_fills_a_table_across_a_namenode_failover(logferry, create, faulty_hdfs, spark, table, tmp_path):
    log = tmp_path / "events.jsonl"
    create(log)
    with LogWriter(log, "json", per_second=200) as writer:
        start_service(logferry)
        logferry.command("flush")
        faulty_hdfs("failover")
        writer.wait_for_more(200)
    logferry.command("flush")
    assert_each_once(spark, table, writer.data)


@pytest.mark.parametrize(
    "layout",
    [
        "(RID string, App string, ts timestamp, pt string) USING parquet PARTITIONED BY (pt)",
        "(RID string, App string, ts timestamp) PARTITIONED BY (pt string) STORED AS PARQUET",
    ],
    ids=["using", "stored-as"],
)
def test_a_table_that_spark_created_is_filled_by_shanghai_day(logferry, configure, hdfs, spark, table, layout):
    spark(f"CREATE TABLE {table} {layout} LOCATION '{hdfs.new_url()}'")
    source = generated("json", scale(20_000, 1_000_000), hours=48)
    configure(source, bucket="pt=%Y%m%d", bucket_zone="Asia/Shanghai")
    logferry.command("run", "--once")

    assert_each_once(spark, table, source.read_bytes())
    times = (datetime.fromisoformat(record["ts"]) for record in records_in(source.read_bytes()))
    days = Counter(f"{time.astimezone(ZoneInfo('Asia/Shanghai')):%Y%m%d}" for time in times)
    assert {row["pt"]: row["n"] for row in spark(f"SELECT pt, count(*) AS n FROM {table} GROUP BY pt")} == days


def test_spark_runs_our_ddl_and_reads_awkward_partition_values(logferry, configure, hdfs, spark, table, tmp_path):
    log = write_awkward_records(tmp_path / "events.jsonl")
    configure(log, to=hdfs.new_url(), columns=EVENT_COLUMNS)
    spark(logferry.command("table", "ddl", "events").stdout)
    logferry.command("run", "--once")
    assert_each_once(spark, table, log.read_bytes())


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("(ts timestamp, dt string) USING orc PARTITIONED BY (dt)", "stored as ORC"),
        ("(ts timestamp, dt string) USING csv PARTITIONED BY (dt)", "USING csv"),
        ("(rid string, dt string) USING parquet PARTITIONED BY (dt) CLUSTERED BY (rid) INTO 2 BUCKETS", "bucketed"),
        ("(tags map<string,int>, dt string) USING parquet PARTITIONED BY (dt)", "`tags` has the type map<string,int>"),
        ("(ts timestamp_ntz, dt string) USING parquet PARTITIONED BY (dt)", "only Spark knows"),
        ("(ts timestamp, day string) USING parquet PARTITIONED BY (day)", "day"),
        ("(ts timestamp, dt string, hour string) USING parquet PARTITIONED BY (dt, hour)", "hour"),
        ("(status int, shoe_size int, dt string) USING parquet PARTITIONED BY (dt)", "shoe_size"),
        (None, "logferry table create"),
    ],
)
def test_an_unsuitable_table_is_refused_before_anything_is_read(
    logferry, configure, hdfs, spark, table, definition, cause
):
    url = hdfs.new_url()
    if definition:
        spark(f"CREATE TABLE {table} {definition} LOCATION '{url}'")
    configure(generated("access", 100), parser="nginx", bucket="dt=%Y-%m-%d")
    assert cause in logferry.command("run", "--once", code=78).stderr
    assert hdfs.files(url) == {}


def test_an_acid_table_is_refused(logferry, configure, metastore, table):
    with metastore.hive() as hive:
        acid = "CLUSTERED BY (rid) INTO 2 BUCKETS STORED AS ORC TBLPROPERTIES ('transactional' = 'true')"
        hive(f"CREATE TABLE {table} (rid string) {acid}")
    configure(generated("json", 200, hours=1))
    assert "transactional (ACID)" in logferry.command("run", "--once", code=78).stderr


def test_an_added_column_is_filled_without_a_restart(logferry, create, spark, table, tmp_path):
    log = tmp_path / "events.jsonl"
    record = {"ts": "2026-03-01T22:00:00Z", "rid": "r", "app": "shop", "Region": "eu"}
    create(write_records(log, [record]))
    service = start_service(logferry)
    logferry.command("flush")
    spark(f"ALTER TABLE {table} ADD COLUMNS (region string)")

    def a_new_row_has_it():
        write_records(log, [record])
        logferry.command("flush")
        spark(f"REFRESH TABLE {table}")
        return spark(f"SELECT 1 FROM {table} WHERE region = 'eu'")

    wait_for(a_new_row_has_it, "the new column", interval=5)
    assert service.running
    assert_each_once(spark, table, log.read_bytes())


def test_a_dead_or_silent_metastore_is_passed_over(
    logferry, create, configure, metastore, spark, table, ports, silent_port, tmp_path
):
    log = write_records(tmp_path / "events.jsonl", [{"ts": "2026-03-01T22:00:00Z", "rid": "r", "app": "shop"}])
    url = create(log)
    site = {
        "hive.metastore.uris": f"thrift://127.0.0.1:{ports},thrift://127.0.0.1:{silent_port},{metastore.uri}",
        "hive.metastore.uri.selection": "SEQUENTIAL",
        "hive.metastore.client.socket.timeout": "10s",
    }
    configure(log, uris=None, properties=site, to=url)
    logferry.command("run", "--once")
    assert_each_once(spark, table, log.read_bytes())


def test_every_partition_appears_after_outages_in_mid_run_and_at_start(
    logferry, create, hdfs, faulty_metastore, spark, table, tmp_path
):
    log = tmp_path / "events.jsonl"
    url, writer = create(log), LogWriter(log, "json", records_per_hour=500)

    def partitions():
        return {name.rpartition("/")[0] for name in hdfs.files(url) if name.startswith("dt=")}

    def ship_another_hour():
        before = partitions()
        writer.write(500)
        # In the background, since `flush` also waits for the metastore.
        logferry.start("flush", "--config", logferry.config)
        wait_for(lambda: partitions() > before, "parts in a new partition")

    service = start_service(logferry)
    ship_another_hour()
    faulty_metastore("signal", "STOP")
    ship_another_hour()
    faulty_metastore("signal", "KILL")
    ship_another_hour()
    service.kill()

    service = start_service(logferry)
    ship_another_hour()
    service.wait_for(lambda: queued_partitions(logferry) > 0, "a queue of partitions")
    faulty_metastore("start")
    service.wait_for(lambda: queued_partitions(logferry) == 0, "the partitions")
    assert_each_once(spark, table, writer.data)


def test_a_first_start_waits_for_the_metastore(new_logferry, hdfs, create, faulty_metastore, spark, table):
    source = generated("json", 200, hours=1)
    create(source)
    faulty_metastore("stop")
    newcomer = new_logferry("newcomer")
    pipelines = table_pipeline(source, faulty_metastore.uri, table)
    newcomer.configure(stores={hdfs.nameservice: hdfs.store}, pipelines=pipelines)
    service = newcomer.start()
    service.wait_for(lambda: "Connection refused" in service.output, "a report of the outage")
    faulty_metastore("start")
    service.wait_for(lambda: newcomer.command("flush", code=None).returncode == 0, "a flush")
    assert_each_once(spark, table, source.read_bytes())
