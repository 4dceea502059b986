"""Registration in a metastore that demands Kerberos."""

import pytest
from harness import run
from harness_catalog import EVENT_COLUMNS, Metastore, start_service, table_pipeline, write_records
from harness_logs import LogWriter
from harness_servers import Hdfs

TABLE = "default.events"


def log_in(logferry, kdc, keytab, principal):
    logferry.env.update(kdc.env)
    run("kinit", "-k", "-t", keytab, principal, env=logferry.env)


def count_rows(metastore, logferry):
    """Through Hive's own client, with the tickets of that host."""
    with metastore.hive(KRB5CCNAME=logferry.env["KRB5CCNAME"]) as hive:
        return len(hive(f"SELECT named_struct('rid', rid) FROM {TABLE}"))


@pytest.mark.parametrize(("version", "protection"), [("2.3.9", "authentication"), ("3.1.3", "integrity")])
def test_a_ticket_cache_and_hive_site_are_enough(logferry, kdc, tmp_path, version, protection):
    log = write_records(tmp_path / "events.jsonl", [{"ts": "2026-03-01T22:00:00Z", "rid": "r", "app": "shop"}])
    keytab = tmp_path / "logs.keytab"
    with Metastore.running(version=version, kdc=kdc.state, protection=protection) as metastore:
        keys = {"to": tmp_path / "table", "columns": EVENT_COLUMNS}
        logferry.configure(pipelines=table_pipeline(log, metastore.uri, TABLE, **keys))
        assert "hive.metastore.sasl.enabled" in logferry.command("table", "create", "events", code=1).stderr

        logferry.env |= kdc.env | {"HADOOP_CONF_DIR": str(metastore.conf_dir)}
        logferry.configure(pipelines=table_pipeline(log, None, TABLE, **keys))
        assert "kinit" in logferry.command("table", "create", "events", code=1).stderr

        log_in(logferry, kdc, keytab, kdc.add("logs", keytab))
        logferry.command("table", "create", "events")
        logferry.command("run", "--once")
        assert count_rows(metastore, logferry) == 1


def test_a_keytab_serves_hdfs_and_an_encrypted_metastore_after_its_tickets_expire(logferry, tmp_path):
    trusts_hive = "hadoop.proxyuser.hive.hosts=* hadoop.proxyuser.hive.users=*"
    with (
        Hdfs.running(kerberos=1, datanodes=1, properties=trusts_hive) as hdfs,
        Metastore.running(
            version="4.0.1", kdc=hdfs.kdc.state, protection="privacy", hadoop_conf=hdfs.conf_dir
        ) as metastore,
    ):
        log, keytab = tmp_path / "events.jsonl", tmp_path / "brief.keytab"
        store = {"hadoop_conf": metastore.conf_dir, "keytab": keytab, "principal": hdfs.kdc.add("brief", keytab, "20s")}
        pipelines = table_pipeline(log, None, TABLE, to=hdfs.new_url(), columns=EVENT_COLUMNS, bucket="dt=%F/hour=%H")
        logferry.configure(stores={hdfs.nameservice: store}, pipelines=pipelines)
        logferry.env.update(hdfs.kdc.env)
        logferry.command("table", "create", "events")

        with LogWriter(log, "json", per_second=20, records_per_hour=200) as writer:
            start_service(logferry)
            logferry.command("flush")
            # 40 s of records: longer than a ticket's life and the clock skew that is allowed on top.
            writer.wait_for_more(800)
        logferry.command("flush")
        log_in(logferry, hdfs.kdc, hdfs.env["HDFS_KEYTAB"], hdfs.env["HDFS_PRINCIPAL"])
        assert count_rows(metastore, logferry) == writer.count
