"""The store conformance suite against real servers, and shipping to S3."""

import random

import pytest
from harness import cargo_test_ignored, scale
from harness_logs import assert_delivered, generated
from harness_shipping import Lister, Shipping


@pytest.mark.parametrize("suite", ["conformance::hdfs", "hdfs::live", "memory::hdfs"])
def test_hdfs_conforms(hdfs, suite):
    cargo_test_ignored(f"stores::{suite}", hdfs.env)


@pytest.mark.parametrize("suite", ["conformance::hdfs", "hdfs::live"])
def test_hadoop_2_7_conforms(hdfs27, suite):
    cargo_test_ignored(f"stores::{suite}", hdfs27.env)


@pytest.mark.parametrize("suite", ["conformance::minio", "object::live", "memory::minio"])
def test_minio_conforms(minio, suite):
    cargo_test_ignored(f"stores::{suite}", minio.env)


@pytest.mark.parametrize("options", [{"format": "text", "compression": "none"}, {"format": "parquet"}])
def test_a_file_arrives_in_s3_once_with_keys_from_the_environment(logferry, minio, tmp_path, options):
    # As text, its parts are large enough for multipart uploads.
    source, url = generated("access", scale(50_000, 2_000_000), hours=scale(2, 4)), minio.new_url()
    logferry.env.update(minio.env)
    logferry.ship(source, parser="nginx", to=url, **options)
    files = minio.files(url)
    print(assert_delivered(minio.copy_down(url, tmp_path), source))
    logferry.ship(source, parser="nginx", to=url, **options)
    assert minio.files(url) == files


def test_kills_lose_and_repeat_nothing_in_s3(logferry, minio):
    shipping, moments = Shipping(logferry, minio), random.Random(6)
    with Lister(minio, shipping.url), shipping:
        for _ in range(scale(4, 40)):
            shipping.wait_for_commits()
            shipping.writer.wait_for_more(moments.randrange(scale(300, 5000)))
            shipping.kill_and_restart()


def test_an_outage_of_s3_drains_unaided(logferry, minio):
    with Shipping(logferry, minio) as shipping:
        shipping.wait_for_commits()
        try:
            minio("stop")
            shipping.wait_for_problem("Connection refused")
        finally:
            minio("start")


def test_a_wrong_key_is_named_and_loses_nothing(logferry, minio, tmp_path):
    source, url = generated("access", 1000), minio.new_url()
    logferry.env.update(minio.env, AWS_SECRET_ACCESS_KEY="not-the-secret")
    message = logferry.ship(source, parser="nginx", to=url, timeout="2s", code=1).stderr
    assert url in message and "key" in message and "not-the-secret" not in message
    logferry.env.update(minio.env)
    logferry.ship(source, parser="nginx", to=url)
    assert_delivered(minio.copy_down(url, tmp_path), source)
