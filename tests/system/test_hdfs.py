"""Shipping to a healthy HA HDFS, read back with Hadoop's own client."""

import json
import shutil
import urllib.request

import pytest
from harness import scale
from harness_logs import assert_delivered, generated
from harness_servers import LOOPBACK

KINDS = {"access": {"parser": "nginx"}, "json": {"parser": "json"}, "log4j": {}}


def site(*elements):
    return f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{"".join(elements)}</configuration>'


def prop(name, value):
    return f"<property>\n  <name>{name}</name>\n  <value>\n    {value}\n  </value>\n</property>"


def webhdfs(hdfs, method, path, query):
    address = hdfs.env["HDFS_HTTP"].split(",")[int(hdfs("active")[-1]) - 1]
    url = f"http://{address}/webhdfs/v1{path}?{query}&user.name={hdfs.state.owner()}"
    with LOOPBACK.open(urllib.request.Request(url, method=method), timeout=60) as reply:
        return json.loads(reply.read() or "{}")


@pytest.mark.parametrize("kind", KINDS)
def test_each_record_arrives_once_in_one_part_a_bucket(logferry, hdfs, tmp_path, kind):
    source, url = generated(kind, scale(20_000, 2_000_000)), hdfs.new_url()
    print(logferry.ship(source, to=url, **KINDS[kind], **hdfs.flags).stdout)
    files = hdfs.files(url)
    verdict = assert_delivered(hdfs.copy_down(url, tmp_path), source)
    print(verdict)
    assert verdict.parts == verdict.buckets
    logferry.ship(source, to=url, **KINDS[kind], **hdfs.flags)
    assert hdfs.files(url) == files


def test_one_process_feeds_hadoop_3_and_hadoop_2_7(logferry, hdfs, hdfs27, tmp_path):
    source, urls = generated("access", 20_000), {cluster: cluster.new_url() for cluster in (hdfs, hdfs27)}
    logferry.configure(
        stores={hdfs.nameservice: hdfs.store, hdfs27.nameservice: {"hadoop_conf": hdfs27.conf_dir}},
        pipelines={c.nameservice: {"files": [source], "parser": "nginx", "to": url} for c, url in urls.items()},
    )
    logferry.command("run", "--once")
    for cluster, url in urls.items():
        assert_delivered(cluster.copy_down(url, tmp_path), source)


@pytest.mark.parametrize("way", ["HADOOP_CONF_DIR", "etc/hadoop", "conf", "address", "default"])
def test_the_cluster_is_found_with_no_store_defined(logferry, hdfs, tmp_path, way):
    to = url = hdfs.new_url()
    if way == "address":
        to = url.replace(hdfs.nameservice, hdfs.namenodes[int(hdfs("active")[-1]) - 1], 1)
    elif way in ("HADOOP_CONF_DIR", "default"):
        logferry.env["HADOOP_CONF_DIR"] = str(hdfs.conf_dir)
        to = url.replace(hdfs.nameservice, "", 1) if way == "default" else url
    else:
        # This host's own cluster is another one, so the search has to go on.
        (tmp_path / "core-site.xml").write_text(site(prop("fs.defaultFS", "hdfs://other")))
        shutil.copytree(hdfs.conf_dir, tmp_path / "hadoop" / way)
        logferry.env.update(HADOOP_CONF_DIR=str(tmp_path), HADOOP_HOME=str(tmp_path / "hadoop"))
    logferry.ship(generated("access", 1000), parser="nginx", to=to)
    assert len(hdfs.files(url)) == 4


def test_a_distributions_conf_sets_replication_block_size_and_umask(logferry, hdfs, tmp_path):
    first, second = (address.rpartition(":")[2] for address in hdfs.namenodes)
    (tmp_path / "core-site.xml").write_text(site(prop("nn", "127.0.0.1"), prop("fs.permissions.umask-mode", "027")))
    (tmp_path / "hdfs-site.xml").write_text(
        site(
            prop("dfs.nameservices", "other, Offline_1"),
            prop("dfs.replication", "${env.COPIES:-3}"),
            prop("dfs.blocksize", "1m"),
            '<xi:include href="remote.xml"/>',
        )
    )
    (tmp_path / "remote.xml").write_text(
        site(
            prop("dfs.ha.namenodes.Offline_1", "a, b"),
            prop("dfs.namenode.rpc-address.Offline_1.a", "${nn}:" + first),
            prop("dfs.namenode.rpc-address.Offline_1.b", "${nn}:" + second),
        )
    )
    source, url = generated("access", 20_000), hdfs.new_url()
    logferry.env["COPIES"] = "2"
    to = url.replace(hdfs.nameservice, "Offline_1", 1)
    logferry.ship(source, to=to, compression="none", hadoop_conf=tmp_path, user="etl")
    facts = hdfs("dfs", "-stat", "%F %r %o %a %u", f"{url}/dt=*/*", f"{url}/dt=*/*/*")
    assert set(facts.splitlines()) == {"directory 0 0 750 etl", f"regular file 2 {1 << 20} 640 etl"}
    assert_delivered(hdfs.copy_down(url, tmp_path), source)


def test_an_erasure_coded_directory_takes_parts(logferry, hdfs, tmp_path):
    source, url, policy = generated("access", 50_000, hours=2), hdfs.new_url(), "XOR-2-1-1024k"
    path = url.removeprefix(f"hdfs://{hdfs.nameservice}")
    webhdfs(hdfs, "PUT", "/", f"op=ENABLEECPOLICY&ecpolicy={policy}")
    webhdfs(hdfs, "PUT", path, "op=MKDIRS")
    webhdfs(hdfs, "PUT", path, f"op=SETECPOLICY&ecpolicy={policy}")
    logferry.ship(source, to=url, compression="none", **hdfs.flags)
    part = webhdfs(hdfs, "GET", f"{path}/{max(hdfs.files(url))}", "op=GETFILESTATUS")["FileStatus"]
    assert part["ecPolicy"] == policy
    assert_delivered(hdfs.copy_down(url, tmp_path), source)


def test_an_unknown_nameservice_says_how_to_define_it(logferry, hdfs, tmp_path):
    source, url = generated("access", 1000), hdfs.new_url()
    message = logferry.ship(source, to=url, code=None)
    assert message.returncode in (2, 78)
    for phrase in (f"unknown nameservice `{hdfs.nameservice}`", "HADOOP_CONF_DIR", "--namenodes"):
        assert phrase in message.stderr
    logferry.ship(source, to=url, **hdfs.flags)
    assert_delivered(hdfs.copy_down(url, tmp_path), source)


def test_a_denied_write_names_the_user_and_loses_nothing(logferry, hdfs, tmp_path):
    source, url = generated("access", 1000), hdfs.new_url()
    hdfs("dfs", "-mkdir", url)
    message = logferry.ship(source, to=url, user="nobody", timeout="2s", code=1, **hdfs.flags).stderr
    for phrase in (url, "Permission denied: user=nobody", "--user"):
        assert phrase in message
    assert "org.apache" not in message
    logferry.ship(source, to=url, user=hdfs.state.owner(), **hdfs.flags)
    assert_delivered(hdfs.copy_down(url, tmp_path), source)


def test_check_connect_shows_each_namenode(logferry, hdfs):
    pipeline = {"files": [generated("access", 1000)], "to": hdfs.new_url()}
    logferry.configure(stores={hdfs.nameservice: hdfs.store}, pipelines={"access": pipeline})
    report = logferry.command("check", "--connect").stdout
    for phrase in (*hdfs.namenodes, "active", "standby"):
        assert phrase in report
