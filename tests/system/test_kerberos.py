"""A cluster with Kerberos, RPC privacy and encrypted data transfer."""

import shutil
import time

import pytest
from harness import run, wait_for
from harness_logs import assert_delivered, generated
from harness_servers import scratch_name
from harness_shipping import Shipping

TICKET_S = 10
# The test KDC's clock skew, for which an expired ticket is still honoured.
GRACE_S = 15


@pytest.fixture
def cluster(kerberised_hdfs, logferry):
    logferry.env.update(kerberised_hdfs.kdc.env)
    return kerberised_hdfs


def refusal(logferry, cluster, **options):
    options = {**cluster.flags, "to": cluster.new_url(), "timeout": "2s", **options}
    done = logferry.ship(generated("access", 1000), code=None, **options)
    print(done.stderr)
    assert done.returncode in (1, 2, 78)
    return done.stderr


def test_a_keytab_and_the_namenodes_are_all_that_it_takes(logferry, cluster, tmp_path):
    source, url = generated("access", 20_000), cluster.new_url()
    logferry.ship(source, to=url, namenodes=",".join(cluster.namenodes), keytab=cluster.store["keytab"], user="logs")
    assert_delivered(cluster.copy_down(url, tmp_path), source)
    assert cluster("dfs", "-stat", "%u", url) == "logs"


@pytest.mark.parametrize("named", [False, True])
def test_a_ticket_cache_serves_in_place_of_a_keytab(logferry, cluster, tmp_path, named):
    url, principal = cluster.new_url(), cluster.store["principal"]
    cache = f"FILE:{tmp_path}/cache" if named else logferry.env["KRB5CCNAME"]
    login = {"ticket_cache": cache, "principal": principal} if named else {"principal": None}
    assert "run kinit" in refusal(logferry, cluster, keytab=None, **login)
    run("kinit", "-c", cache, "-k", "-t", cluster.store["keytab"], principal, env=logferry.env)
    logferry.ship(generated("access", 1000), to=url, hadoop_conf=cluster.conf_dir, **login)
    assert len(cluster.files(url)) == 4


def test_each_store_has_its_own_identity(logferry, cluster, hdfs, tmp_path):
    source, stores, urls = generated("access", 1000), {hdfs.nameservice: hdfs.store}, [hdfs.new_url()]
    for name in ("alice", "bob"):
        cluster.kdc.add(name, tmp_path / name)
        stores[name] = {"namenodes": cluster.namenodes, "keytab": tmp_path / name}
        urls.append(f"hdfs://{name}/{scratch_name()}")
    logferry.configure(stores=stores, pipelines={f"p{n}": {"files": [source], "to": to} for n, to in enumerate(urls)})
    logferry.command("run", "--once")
    assert cluster("dfs", "-stat", "%u", *("/" + url.split("/")[3] for url in urls[1:])).split() == ["alice", "bob"]
    assert sum(name.startswith("dt=") for name in hdfs.files(urls[0])) == 4


def test_shipping_outlasts_tickets_and_an_outage_of_the_kdc(logferry, cluster, tmp_path):
    kdc, keytab = cluster.kdc, tmp_path / "brief.keytab"
    principal = kdc.add("brief", keytab, f"{TICKET_S}s")

    def outlast_the_ticket():
        expiry = time.monotonic() + TICKET_S + GRACE_S + 1
        wait_for(lambda: time.monotonic() > expiry, "the ticket to expire")
        shipping.wait_for_commits()

    with Shipping(logferry, cluster, {**cluster.store, "keytab": keytab, "principal": principal}) as shipping:
        shipping.wait_for_commits()
        outlast_the_ticket()
        # Only a new connection needs a ticket, and a failover forces one.
        cluster("failover")
        shipping.wait_for_commits()
        try:
            kdc("stop")
            outlast_the_ticket()
            cluster("stop", cluster("active"))
            shipping.wait_for_problem("Cannot contact any KDC")
        finally:
            kdc("start")
            cluster("start")
        print(f"caught up {shipping.wait_for_commits():.1f} s after the KDC and a NameNode came back")


def test_a_stale_keytab_is_named(logferry, cluster, tmp_path):
    principal = cluster.kdc.add("rekeyed", tmp_path / "old.keytab")
    cluster.kdc.add("rekeyed", tmp_path / "new.keytab")
    message = refusal(logferry, cluster, keytab=tmp_path / "old.keytab", principal=principal)
    assert str(tmp_path / "old.keytab") in message and "export it again" in message


def test_a_missing_keytab_is_named(logferry, cluster, tmp_path):
    assert f"cannot read the keytab {tmp_path}/none" in refusal(logferry, cluster, keytab=tmp_path / "none")


def test_a_principal_that_the_keytab_lacks_is_named(logferry, cluster):
    message = refusal(logferry, cluster, principal="lgos")
    assert "no key for the principal lgos" in message and cluster.store["principal"] in message


def test_a_principal_that_the_kdc_lacks_is_named(logferry, cluster, tmp_path):
    principal = cluster.kdc.add("gone", tmp_path / "keytab")
    cluster.kdc("kadmin", "delete_principal", "-force", principal)
    message = refusal(logferry, cluster, keytab=tmp_path / "keytab", principal=principal)
    assert f"'{principal}' not found in Kerberos database" in message and "check `principal`" in message


def test_a_wrong_principal_for_the_namenode_is_named(logferry, cluster, tmp_path):
    site = shutil.copytree(cluster.conf_dir, tmp_path / "conf") / "hdfs-site.xml"
    site.write_text(site.read_text().replace("hdfs/localhost", "nn/localhost"))
    message = refusal(logferry, cluster, hadoop_conf=site.parent)
    assert "nn/localhost" in message and "dfs.namenode.kerberos.principal" in message


@pytest.mark.parametrize("offset", ["+1h", "-1h"])
def test_a_wrong_clock_is_named(logferry, cluster, tmp_path, offset):
    # By default libkrb5 adopts the KDC's time, and a wrong clock does no harm.
    conf = tmp_path / "krb5.conf"
    conf.write_text(f"[libdefaults]\nkdc_timesync = 0\ninclude {logferry.env['KRB5_CONFIG']}\n")
    library = run("faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD").stdout.strip()
    logferry.env.update(LD_PRELOAD=library, FAKETIME=offset, DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1")
    logferry.env["KRB5_CONFIG"] = str(conf)
    assert "this host's clock" in refusal(logferry, cluster)


def test_a_cluster_that_requires_kerberos_says_so(logferry, cluster):
    simple = {"hadoop_conf": None, "keytab": None, "principal": None, "namenodes": ",".join(cluster.namenodes)}
    message = refusal(logferry, cluster, **simple)
    assert "requires Kerberos" in message and "set `keytab`" in message
