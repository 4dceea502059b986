"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import tomllib

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = [(page.name, block) for page in PAGES for block in pattern.findall(page.read_text())]
    return [pytest.param(block, id=f"{name}-{index}") for index, (name, block) in enumerate(found)]


def test_the_first_command_of_the_readme_ships_the_sample(logferry):
    command = re.search(r"^cargo run --release -- (.*)$", PAGES[0].read_text(), re.MULTILINE)[1]
    words = [ROOT / word if word.startswith("tests/") else word for word in command.split()]
    assert "Shipped 100 records" in logferry.run(*words[:-1], logferry.home / "demo").stdout


@pytest.mark.parametrize("example", blocks("toml"))
def test_each_config_example_is_valid(logferry, example):
    """An example may show only the keys that it is about; the rest, and the files that it names, are filled in."""
    config = tomllib.loads(example)
    top = {key: config.pop(key) for key in ("state_dir", "host", "metrics", "stop_timeout") if key in config}
    stores, pipelines = config.pop("stores", {}), config.pop("pipelines", None) or {"example": config}
    for pipeline in pipelines.values():
        pipeline.setdefault("files", ["a.log"])
        key, value = ("metastore", "thrift://127.0.0.1:1") if "table" in pipeline else ("to", "out")
        pipeline.setdefault(key, value)
    for name in re.findall(r"hdfs://(\w+)/", example):
        stores.setdefault(name, {"namenodes": ["127.0.0.1:1"]})
    for store in stores.values():
        if store.pop("hadoop_conf", None):
            store["namenodes"] = ["127.0.0.1:1"]
        store.pop("keytab", None)
    logferry.env |= dict.fromkeys(re.findall(r"\$\{(\w+)", example), "value")
    logferry.configure(**top, stores=stores, pipelines=pipelines)
    logferry.command("check")


@pytest.mark.parametrize("example", blocks("sh"))
def test_each_command_example_has_real_flags(logferry, example):
    """--help comes last, so all before it is parsed, and nothing is run or contacted."""
    for command in re.findall(
        r"(?:^|&& |\| |sudo )logferry ((?:'[^']*'|\"[^\"]*\"|[^\n&|#>])*)", example.replace("\\\n", ""), re.MULTILINE
    ):
        assert "Usage:" in logferry.run(*shlex.split(command), "--help").stdout


def test_every_pipeline_key_is_in_the_reference(logferry):
    logferry.configure(pipelines={"a": {"zzzz": 1}})
    keys = logferry.command("check", code=78).stderr.split("expected one of: ")[1].strip().split(", ")
    assert [key for key in keys if f"`{key}`" not in (ROOT / "docs/config.md").read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_page_and_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
