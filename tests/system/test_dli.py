"""DLI tables, against the stand-in of harness_dli.py. Huawei's cloud is never contacted."""

import shutil

import pytest
from harness import wait_for
from harness_catalog import (
    EVENT_COLUMNS,
    Metastore,
    assert_each_once,
    new_table_name,
    queued_partitions,
    start_service,
    table_pipeline,
    write_awkward_records,
    write_records,
)
from harness_dli import QUEUE, Dli
from harness_logs import LogWriter

DAILY = {"bucket": "pt=%Y%m%d", "bucket_zone": "Asia/Shanghai"}


@pytest.fixture(scope="module")
def spark():
    with Metastore.running() as metastore, metastore.spark() as engine:
        yield engine


@pytest.fixture
def dli(spark):
    with Dli.running(spark) as stand_in:
        yield stand_in


@pytest.fixture
def table():
    return new_table_name()


@pytest.fixture
def writer(logferry, dli, spark, table, tmp_path):
    """Writes 100 records a day to a pipeline whose daily table was made in DLI."""
    columns = f"{EVENT_COLUMNS}, app string, pt string"
    spark(f"CREATE TABLE {table} ({columns}) USING parquet PARTITIONED BY (pt) LOCATION '{tmp_path}/table'")
    logferry.configure(pipelines=table_pipeline(tmp_path / "events.jsonl", dli.address, table, **DAILY))
    logferry.env.update(dli.env)
    return LogWriter(tmp_path / "events.jsonl", "json", records_per_hour=4)


def test_partition_values_stay_text_in_the_sql_of_a_job(logferry, dli, spark, table, tmp_path):
    log = write_awkward_records(tmp_path / "events.jsonl")
    logferry.configure(pipelines=table_pipeline(log, dli.address, table, to=tmp_path / "t", columns=EVENT_COLUMNS))
    logferry.env.update(dli.env)
    logferry.command("table", "create", "events")
    logferry.command("run", "--once")
    assert_each_once(spark, table, log.read_bytes())
    assert dli.seen.keys() == {"job"}


def test_an_object_stores_keys_sign_for_dli_too(logferry, dli, minio, spark, table, tmp_path):
    url, writer = minio.new_url(), LogWriter(tmp_path / "events.jsonl", "json", records_per_hour=4)
    dli.key_id, dli.secret = minio.store["access_key_id"], minio.store["secret_access_key"]
    dli.mount = (url.replace("s3://", "s3a://"), f"file:{tmp_path}/mount")
    pipelines = table_pipeline(writer.path, dli.address, table, to=url, columns=f"{EVENT_COLUMNS}, app string", **DAILY)
    logferry.configure(stores={minio.bucket: minio.store}, pipelines=pipelines)
    writer.write(300)
    logferry.command("table", "create", "events")
    logferry.command("run", "--once")
    shutil.copytree(minio.copy_down(url, tmp_path), tmp_path / "mount", dirs_exist_ok=True)
    assert_each_once(spark, table, writer.data)


def test_registration_survives_throttling_failed_jobs_and_a_lost_reply(logferry, dli, spark, table, writer):
    dli.faults.extend(["throttle"] * 6 + ["fail", "cancel", "lose reply"])
    writer.write(300)
    service = start_service(logferry)
    logferry.command("flush", code=None)
    service.wait_for(lambda: queued_partitions(logferry) == 0, "the partitions")
    assert not dli.faults
    assert_each_once(spark, table, writer.data)


@pytest.mark.parametrize("fault", ["throttle", "fail", "hang"])
def test_registration_survives_a_kill_while_dli_is_ailing(logferry, dli, spark, table, writer, tmp_path, fault):
    dli.always = fault
    writer.write(300)
    service = start_service(logferry)
    logferry.start("flush", "--config", logferry.config)
    service.wait_for(lambda: dli.seen[fault], "a first attempt")
    service.wait_for(lambda: len(list(tmp_path.glob("table/pt=*/*.parquet"))) >= 4, "a part for each day")
    assert spark(f"SHOW PARTITIONS {table}") == []
    service.kill()

    dli.always = ""
    logferry.command("run", "--once")
    assert_each_once(spark, table, writer.data)


def test_a_partition_whose_job_always_fails_holds_up_no_other(logferry, dli, spark, table, tmp_path):
    spark(f"CREATE TABLE {table} (rid string, app int) USING parquet PARTITIONED BY (app) LOCATION '{tmp_path}/t'")
    log = write_records(tmp_path / "events.jsonl", [{"rid": "r", "app": app} for app in ("1", "1x", "2")])
    logferry.configure(pipelines=table_pipeline(log, dli.address, table, bucket="app={app}"))
    logferry.env.update(dli.env)
    service = start_service(logferry)
    logferry.start("flush", "--config", logferry.config)
    # Retries take the partitions in random order, so allow for many.
    wait_for(lambda: len(spark(f"SHOW PARTITIONS {table}")) == 2, "the other partitions", timeout=600, interval=1)
    service.wait_for(lambda: queued_partitions(logferry) == 1, "the queue to hold only the refused one")


def test_temporary_keys_work_and_no_secret_is_shown_when_they_do_not(logferry, dli, spark, table, writer):
    dli.token = "a-security-token"
    writer.write(10)
    logferry.env |= dli.env | {"HUAWEICLOUD_SDK_SK": "a-wrong-secret"}
    refused = logferry.command("run", "--once", code=78).stderr
    assert "check the access key" in refused
    assert dli.token not in refused and "a-wrong-secret" not in refused

    logferry.env |= dli.env
    logferry.command("run", "--once")
    assert_each_once(spark, table, writer.data)


def test_a_missing_queue_is_named(logferry, dli, table, tmp_path):
    log, address = write_awkward_records(tmp_path / "events.jsonl"), dli.address.replace(f"/{QUEUE}?", "/nightly?")
    logferry.configure(pipelines=table_pipeline(log, address, table, to=tmp_path / "t", columns=EVENT_COLUMNS))
    logferry.env.update(dli.env)
    assert "no queue named nightly" in logferry.command("table", "create", "events", code=1).stderr
