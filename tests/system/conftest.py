"""The fixtures of the system tests. docs/testing.md describes them."""

from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from harness import FULL, Logferry, find_binary
from harness_servers import Hdfs, Kdc, Minio, port_block


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if FULL:
        for item in items:
            item.add_marker(pytest.mark.timeout(0), append=False)
    else:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def binary() -> Path:
    return find_binary()


@pytest.fixture
def new_logferry(binary: Path, tmp_path: Path) -> Iterator[Callable[[str], Logferry]]:
    """Makes named hosts. What they started is killed after the test, and its last output shown on a failure."""
    hosts: list[Logferry] = []

    def new(name: str) -> Logferry:
        hosts.append(Logferry(binary, tmp_path / name))
        return hosts[-1]

    yield new
    for host in hosts:
        host.close()
        for process in host.processes[-3:]:
            print(f"--- {process.log}\n{process.output[-4000:]}")


@pytest.fixture
def logferry(new_logferry: Callable[[str], Logferry]) -> Logferry:
    return new_logferry("host")


@pytest.fixture
def ports() -> Iterator[int]:
    """The first of 100 free loopback ports."""
    with port_block() as base:
        yield base


@pytest.fixture(scope="session")
def hdfs() -> Iterator[Hdfs]:
    with Hdfs.running("LOGFERRY_TEST_HDFS") as cluster:
        yield cluster


@pytest.fixture
def faulty_hdfs(hdfs: Hdfs) -> Iterator[Hdfs]:
    """The same cluster, for a test that harms it: it is made healthy again afterwards."""
    yield hdfs
    hdfs.restore()


@pytest.fixture(scope="session")
def hdfs27() -> Iterator[Hdfs]:
    with Hdfs.running("LOGFERRY_TEST_HDFS27", version="2.7.4", nameservice="old") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kerberised_hdfs() -> Iterator[Hdfs]:
    with Hdfs.running("LOGFERRY_TEST_KERBERISED_HDFS", kerberos=1, nameservice="secure") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kdc() -> Iterator[Kdc]:
    """A KDC with no cluster. The Kerberised cluster has its own: `kerberised_hdfs.kdc`."""
    with Kdc.running("LOGFERRY_TEST_KDC") as server:
        yield server


@pytest.fixture(scope="session")
def minio() -> Iterator[Minio]:
    with Minio.running("LOGFERRY_TEST_MINIO") as server:
        yield server
