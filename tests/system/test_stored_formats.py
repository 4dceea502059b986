"""Whatever a release has stored opens whole in this one."""

import gzip
import json
from decimal import Decimal

import pyarrow.dataset
import pytest
from harness import ROOT, run
from harness_logs import assert_delivered

FIXTURES = ["state-v1.tar.gz"]


@pytest.mark.parametrize("name", FIXTURES)
def test_a_stored_state_opens_and_drains(binary, tmp_path, name):
    run("tar", "--extract", "--no-same-owner", "--file", ROOT / "tests/fixtures" / name, "--directory", tmp_path)

    def logferry(*words):
        script = 'mount --bind "$0" /mnt && exec "$@" --config /mnt/config.toml'
        return run("unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path, binary, *words).stdout

    assert "fixture" in logferry("hosts", "/mnt/text")
    assert "damaged" not in logferry("hosts", "/mnt/text")
    assert logferry("spool", "verify").count(" 0 damaged") == 4
    logferry("run", "--once")

    assert_delivered(tmp_path / "text", tmp_path / "all.log")
    assert_delivered(tmp_path / "typed", tmp_path / "all.jsonl")
    rows = {row["rid"]: row for row in pyarrow.dataset.dataset(tmp_path / "typed").to_table().to_pylist()}
    for record in (json.loads(line, parse_float=Decimal) for line in (tmp_path / "all.jsonl").open()):
        for column in "level", "user_id", "status", "latency_ms", "cached", "absent":
            assert rows[record["rid"]][column] == record.get(column)
    (rejects,) = (tmp_path / "typed/_logferry/rejects").rglob("part-*")
    assert json.loads(gzip.decompress(rejects.read_bytes()))["record"] == "not json"
    bulk = (tmp_path / "bulk.jsonl").read_bytes()
    assert [gzip.decompress(part.read_bytes()) for part in (tmp_path / "deflated/all").iterdir()] == [bulk]
    assert pyarrow.dataset.dataset(tmp_path / "keyed").to_table().to_pylist() == [*map(json.loads, bulk.splitlines())]
    assert logferry("audit", "--deep").count("= 400 committed + 0 spooled") == 4
    pipelines = json.loads(logferry("status", "--json"))["pipelines"]
    assert {it["name"] for it in pipelines if it["totals"]["reuploads"] == 1} == {"text", "typed"}
