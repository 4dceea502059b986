"""Counts the NameNode calls behind the figures in docs/fleet.md."""

import json
import time
from collections import Counter

import pytest
from harness_logs import generated
from harness_servers import LOOPBACK

# The cluster's own traffic.
INTERNAL = ("Heartbeat", "BlockReport", "BlockReceived", "EditLog", "MonitorHealth", "CacheReport", "Transaction")
JMX_CACHE_S = 11


def calls_so_far(hdfs):
    time.sleep(JMX_CACHE_S)
    calls = Counter()
    for address in hdfs.env["HDFS_HTTP"].split(","):
        with LOOPBACK.open(f"http://{address}/jmx?qry=Hadoop:service=NameNode,name=RpcDetailedActivity*") as reply:
            for name, count in json.load(reply)["beans"][0].items():
                if name.endswith("NumOps") and not any(word in name for word in (*INTERNAL, "Exception", "Overall")):
                    calls[name.removesuffix("NumOps")] += count
    return calls


@pytest.mark.full
def test_a_host_makes_few_namenode_calls(new_logferry, hdfs):
    url, before = hdfs.new_url(), calls_so_far(hdfs)

    def spent(what):
        nonlocal before
        now = calls_so_far(hdfs)
        calls, before = now - before, now
        print(f"{what}: {calls.total()} calls, {dict(calls)}")
        return calls

    def host(name, log):
        logferry = new_logferry(name)
        pipeline = {"files": [log], "to": url, "watermark_interval": "200ms"}
        logferry.configure(host=name, stores={hdfs.nameservice: hdfs.store}, pipelines={"app": pipeline})
        return logferry

    new_logferry("ad-hoc").ship(generated("access", 1000, hours=50), to=url, **hdfs.flags)
    assert spent("50 parts, each in a new directory").total() <= 50 * 10

    service = host("idle", "none.log").start()
    time.sleep(10)
    service.stop()
    marks = spent("an idle host's marks, one for each Create")
    assert marks.total() <= 10 * marks["Create"]

    for number in range(9):
        host(f"web-{number}", "none.log").command("run", "--once")
    spent("9 runs with nothing to ship")
    job = new_logferry("job")
    job.run("wait", url, "--until", "2026-01-01", "--namenodes", hdfs.flags["namenodes"])
    assert spent("a wait that finds 10 hosts complete").total() <= 10 * 3 + 5
