"""Faults of a real cluster under load. `Shipping` checks that each drains unaided, with every record once."""

import contextlib
import random
import threading

import pytest
from harness import FULL, flags, scale, wait_for
from harness_logs import assert_delivered, generated
from harness_shipping import Lister, Shipping, statuses


def long_round(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def other(namenode):
    return {"nn1": "nn2", "nn2": "nn1"}[namenode]


def report_resumption(seconds, what):
    print(f"caught up {seconds:.1f} s after {what}")
    # The short round shares its machine, so only the long one is held to a time.
    assert not FULL or seconds < 30


def test_failovers_and_kills_lose_repeat_and_expose_nothing(logferry, faulty_hdfs):
    hdfs, moments, kills = faulty_hdfs, random.Random(2), 0
    shipping = Shipping(logferry, hdfs)
    with Lister(hdfs, shipping.url), shipping:
        for _ in range(scale(2, 10)):
            shipping.wait_for_commits()
            before = hdfs("active")
            failover = threading.Thread(target=hdfs, args=["failover"])
            failover.start()
            for _ in range(scale(3, 10)):
                shipping.writer.wait_for_more(moments.randrange(scale(600, 10_000)))
                shipping.kill_and_restart()
                kills += 1
            failover.join()
            assert hdfs("active") == other(before)
    print(f"{kills} kills")


@pytest.mark.full
def test_a_running_service_follows_a_failover_and_back(logferry, faulty_hdfs):
    with Shipping(logferry, faulty_hdfs) as shipping:
        shipping.wait_for_commits()
        for _ in range(2):
            faulty_hdfs("failover")
            report_resumption(shipping.wait_for_commits(), "a failover")


@pytest.mark.parametrize(("signal", "cause"), [("KILL", "refused"), ("STOP", "no answer")])
def test_commits_move_from_a_dead_or_frozen_namenode(logferry, faulty_hdfs, signal, cause):
    with Shipping(logferry, faulty_hdfs) as shipping:
        shipping.wait_for_commits()
        active = faulty_hdfs("active")
        faulty_hdfs("signal", signal, active)
        shipping.wait_for_problem("no NameNode is active", "standby", cause)
        faulty_hdfs("activate", other(active))
        report_resumption(shipping.wait_for_commits(), f"the standby of a NameNode given {signal} became active")
        # Hadoop's own client, which checks the result, would wait on a frozen one.
        faulty_hdfs("stop", active)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_commits_go_on_without_one_of_three_datanodes(logferry, faulty_hdfs, signal):
    with Shipping(logferry, faulty_hdfs) as shipping:
        shipping.wait_for_commits()
        faulty_hdfs("signal", signal, "dn2")
        waits = [shipping.wait_for_commits() for _ in range(scale(2, 10))]
        print(f"with a DataNode given {signal}, commits took", *(f"{seconds:.1f}" for seconds in waits), "s")
        faulty_hdfs("stop", "dn2")
        faulty_hdfs("start", "dn2")
    assert set(faulty_hdfs("dfs", "-stat", "%r", f"{shipping.url}/dt=*/*/*").split()) == {"3"}


@pytest.mark.parametrize("signal", ["KILL", long_round("STOP")])
def test_an_upload_outlives_a_datanode_that_fails_in_mid_block(logferry, faulty_hdfs, tmp_path, signal):
    hdfs, source, url = faulty_hdfs, generated("access", scale(200_000, 2_000_000), hours=1), faulty_hdfs.new_url()
    blocks = hdfs.state / "dn2/current"
    open_before = set(blocks.glob("*/current/rbw/blk_*"))

    def is_in_mid_block():
        new = set(blocks.glob("*/current/rbw/blk_*")) - open_before
        with contextlib.suppress(FileNotFoundError):
            return any(block.stat().st_size > 1 << 18 for block in new)

    options = {"to": url, "compression_level": 9, "timeout": "10m", "state_dir": logferry.state_dir, **hdfs.flags}
    ship = logferry.start("ship", source, *flags(**options))
    wait_for(lambda: is_in_mid_block() or not ship.running, "a block to be half written", interval=0.01)
    hdfs("signal", signal, "dn2")
    ship.wait()
    hdfs("stop", "dn2")
    assert_delivered(hdfs.copy_down(url, tmp_path), source)


def test_safe_mode_is_shown_and_waited_out(logferry, faulty_hdfs):
    with Shipping(logferry, faulty_hdfs) as shipping:
        shipping.wait_for_commits()
        faulty_hdfs("dfsadmin", "-safemode", "enter")
        shipping.wait_for_problem("safe mode")
        faulty_hdfs("dfsadmin", "-safemode", "leave")
        report_resumption(shipping.wait_for_commits(), "safe mode ended")


@pytest.mark.parametrize("quota", [long_round("Quota"), "SpaceQuota"])
def test_a_quota_is_shown_and_waited_out(logferry, hdfs, quota):
    with Shipping(logferry, hdfs) as shipping:
        shipping.wait_for_commits()
        hdfs("dfsadmin", f"-set{quota}", 1, shipping.url)
        shipping.wait_for_problem("quota", "exceeded", "raise the quota")
        hdfs("dfsadmin", f"-clr{quota}", shipping.url)
        report_resumption(shipping.wait_for_commits(), f"the {quota} was lifted")


def test_the_service_starts_with_both_namenodes_down(logferry, faulty_hdfs):
    faulty_hdfs("stop", "nn1", "nn2")
    with Shipping(logferry, faulty_hdfs) as shipping:
        shipping.wait_for_problem("no NameNode is active", *faulty_hdfs.namenodes)
        faulty_hdfs("start")
        report_resumption(shipping.wait_for_commits(), "the cluster came up")


@pytest.mark.parametrize("fault", ["quota", long_round("NameNodes down"), long_round("DataNodes down")])
def test_descriptors_and_memory_are_level_after_200_failed_attempts(logferry, faulty_hdfs, fault):
    hdfs, source, url = faulty_hdfs, generated("access", 1000), faulty_hdfs.new_url()
    if fault == "quota":
        hdfs("dfs", "-mkdir", url)
        hdfs("dfsadmin", "-setSpaceQuota", 1, url)
    else:
        hdfs("stop", *(["nn1", "nn2"] if fault == "NameNodes down" else ["dn1", "dn2", "dn3"]))
    # Each pipeline backs off, so it takes many to fail this often soon.
    pipelines = {f"p{n}": {"files": [source], "to": f"{url}/{n}", "roll_age": "1s"} for n in range(20)}
    # Abandoned blocks count against the cluster's space for a while, and later tests need some.
    store = {**hdfs.store, "properties": {"dfs.blocksize": "1m"}}
    logferry.configure(stores={hdfs.nameservice: store}, pipelines=pipelines)
    service = logferry.start()

    def failures():
        return sum(sum(pipeline["error_counts"].values()) for pipeline in statuses(logferry))

    def usage_after(goal):
        service.wait_for(lambda: failures() >= goal, f"{goal} failed attempts")
        # The least of many samples, since an attempt that is under way holds a few sockets.
        return min(service.descriptors() for _ in range(2000)), service.memory_mib()

    descriptors, memory = usage_after(60)
    descriptors_later, memory_later = usage_after(failures() + 200)
    print(f"{fault}: {descriptors} to {descriptors_later} descriptors, {memory:.1f} to {memory_later:.1f} MiB")
    assert descriptors_later <= descriptors + 25 and memory_later <= memory + 8
