"""The other tests are only as good as their oracle and their servers."""

import gzip
import re
from collections import defaultdict

import delivered
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import cargo_test_ignored, run
from harness_logs import LogWriter, assert_delivered, delivery, generated

FAULTS = ["lost", "repeated", "unknown", "misplaced", "altered", "stray_files"]


def by_bucket(source):
    buckets = defaultdict(list)
    for row in delivered.expect([source.read_bytes()]).to_pylist():
        buckets[row["bucket"]].append(row["record"])
    return buckets


def write_parts(root, buckets, name="part-0.log.gz"):
    for bucket, records in buckets.items():
        path = root / bucket / name
        path.parent.mkdir(parents=True)
        if name.endswith(".parquet"):
            pq.write_table(pa.table({"other": ["x"] * len(records), "line": [r.decode() for r in records]}), path)
        else:
            path.write_bytes(gzip.compress(b"\n".join(records) + b"\n"))


@pytest.mark.parametrize("kind", ["access", "json", "log4j"])
@pytest.mark.parametrize("name", ["part-0.log.gz", "part-0.snappy.parquet"])
def test_the_oracle_accepts_a_faithful_copy(tmp_path, kind, name):
    source = generated(kind, 1000)
    write_parts(tmp_path, by_bucket(source), name)
    verdict = assert_delivered(tmp_path, source)
    assert (verdict.expected, verdict.parts, verdict.buckets) == (1000, 4, 4)
    assert min(by_bucket(source)) == "dt=2026-03-01/hour=22"


@pytest.mark.parametrize("name", ["part-0.log.gz", "part-0.snappy.parquet"])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_oracle_names_each_fault(tmp_path, fault, name):
    source = generated("log4j", 1000)
    buckets = by_bucket(source)
    first, second, *_ = buckets.values()
    match fault:
        case "lost":
            first.pop()
        case "repeated":
            first.append(first[0])
        case "unknown":
            first.append(re.sub(rb"rid=\w+", b"rid=" + b"f" * 16, first[0]))
        case "misplaced":
            second.append(first.pop())
        case "altered":
            name = "part-0.log.gz"  # only text keeps the source's bytes
            first[0] += b"\n\tat one.frame.too.many"
        case "stray_files":
            (tmp_path / "upload.tmp").write_text("x")
    write_parts(tmp_path, buckets, name)
    verdict = delivery(tmp_path, source)
    assert not verdict.holds
    assert {each: getattr(verdict, each) for each in FAULTS} == {each: int(each == fault) for each in FAULTS}


def test_the_oracle_refuses_an_empty_destination_and_a_truncated_part(tmp_path):
    source = generated("access", 1000)
    assert delivery(tmp_path, source).lost == 1000
    write_parts(tmp_path, by_bucket(source))
    part = next(tmp_path.rglob("part-*"))
    part.write_bytes(part.read_bytes()[:-4])
    with pytest.raises(OSError, match="Truncated"):
        delivery(tmp_path, source)


def test_the_log_writer_remembers_what_was_rotated_away(tmp_path):
    log, rotated = tmp_path / "a.log", tmp_path / "a.log.1"
    with LogWriter(log) as writer:
        log.rename(rotated)
        writer.wait_for_more(200)
    assert rotated.read_bytes() + log.read_bytes() == writer.data
    assert len(delivered.expect([writer.data])) == writer.count


def test_asking_for_rust_tests_that_do_not_exist_fails():
    with pytest.raises(AssertionError, match="no ignored Rust test"):
        cargo_test_ignored("there_is_no_such_test", {})


@pytest.mark.parametrize("fixture", ["hdfs", "hdfs27", "kerberised_hdfs"])
def test_a_cluster_keeps_a_tree_through_a_failover(request, fixture, tmp_path):
    cluster, source = request.getfixturevalue(fixture), generated("access", 1000)
    write_parts(tmp_path / "tree", by_bucket(source))
    url, active = cluster.new_url(), cluster("active")
    assert cluster.files(url) == {}
    cluster("dfs", "-put", tmp_path / "tree", url)
    cluster("failover")
    assert cluster("active") != active
    assert len(cluster.files(url)) == 4
    assert_delivered(cluster.copy_down(url, tmp_path), source)


def test_a_cluster_is_restored_after_faults(hdfs):
    hdfs("dfsadmin", "-safemode", "enter")
    hdfs("signal", "STOP", hdfs("active"))
    hdfs("signal", "KILL", "dn1")
    hdfs.restore()
    assert "down" not in hdfs("status")
    hdfs("dfs", "-put", generated("access", 1000), hdfs.new_url())


def test_minio_lists_and_returns_awkward_keys(minio, tmp_path):
    url, source = minio.new_url(), generated("access", 1000)
    minio("request", url.removeprefix("s3://") + "/app%3Da%252Fb%20c/part-0", "--upload-file", source)
    assert minio.files(url) == {"app=a%2Fb c/part-0": source.stat().st_size}
    assert (minio.copy_down(url, tmp_path) / "app=a%2Fb c/part-0").read_bytes() == source.read_bytes()


def test_the_kdc_gives_tickets_the_lifetime_asked_for(kdc, tmp_path):
    principal = kdc.add("brief", tmp_path / "keytab", "1h")
    env = {**kdc.env, "KRB5CCNAME": f"FILE:{tmp_path}/ccache", "PATH": "/usr/bin"}
    run("kinit", "-k", "-t", tmp_path / "keytab", principal, env=env)
    start, end = re.findall(r" (\d\d):\d\d:\d\d", run("klist", env=env).stdout)[:2]
    assert (int(end) - int(start)) % 24 == 1
