"""SQL through the real binary: against DuckDB, against leaks, and with buckets, previews and text."""

import gzip
import hashlib
import hmac
import json
import math
import os
import random
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote_to_bytes

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import scale

SEED = int(os.environ.get("LOGFERRY_SEED", "20260301"))
COLUMNS = "id int, ts timestamp, i int, j bigint, x double, d decimal(8,2), s string, t string, b boolean, doc string"
WORDS = ["", " ", "a", "ab", "Ab", "a,b,,c", " pad ", "12", "-7", "1.5", "50%", "a_b", "it's", "back\\slash"]
WORDS += ["é", "Zoë,É", "Привет", "中文,日志", "a中b文", "🙂a🙂", "e\u0301", "two\nlines", "x-12-y-345", "true"]

# A template is what both engines run, or a pair where DuckDB needs other words for Hive's meaning:
# docs/sql.md lists those. `{int}` is a generated expression of that kind, `{1}` the second one again.
TEMPLATES = {
    "int": [
        "{int} + {int}",
        "{int} - {int}",
        "{int} * {small}",
        "- {int}",
        ("{int} % {int}", "{0} % nullif({1}, 0)"),
        ("{int} DIV {int}", "{0} // nullif({1}, 0)"),
        "abs({int})",
        "length({text})",
        "instr({text}, {text})",
        "hour({time})",
        "day({time})",
        "CAST({bool} AS bigint)",
        "TRY_CAST({int} AS tinyint)",
        ("CAST({double} AS bigint)", "trunc({0})"),
        ("CAST({decimal} AS bigint)", "trunc({0})"),
        ("TRY_CAST({word} AS int)", "trunc(TRY_CAST({0} AS double))"),
        "floor({double})",
        "ceil({decimal})",
        ("unix_timestamp({time})", "floor(epoch({0}))"),
    ],
    "double": [
        "{double} + {double}",
        "{double} - {int}",
        "{double} * {small}",
        ("{int} / {int}", "{0} / nullif({1}, 0)"),
        ("{double} / {small}", "{0} / nullif({1}, 0)"),
        "abs({double})",
        "round({double})",
        "CAST({decimal} AS double)",
        "TRY_CAST({word} AS double)",
    ],
    "decimal": [
        "{decimal} + {decimal}",
        "{decimal} - {small}",
        "d * 1.5",
        "d % 2.5",
        "- {decimal}",
        "round({decimal}, 1)",
        "CAST({int} AS decimal(20, 2))",
    ],
    "text": [
        "lower({text})",
        "upper({text})",
        "trim({text})",
        "ltrim({text}, 'aé ')",
        "rtrim({text})",
        "{text} || {text}",
        ("concat({text}, {int})", "{0} || {1}"),
        "concat_ws('·', {text}, {text})",
        "substr({text}, {count})",
        "substr({text}, {count}, {count})",
        ("substr({text}, -{count})", "if({1} > length({0}), '', substr({0}, -{1}))"),
        "left({text}, {count})",
        "right({text}, {count})",
        "lpad({text}, {count}, '文.')",
        "replace({text}, {text}, {text})",
        ("split_part({text}, ',', {count})", "if({0} IS NULL, NULL, split_part({0}, ',', {1}))"),
        ("split_part({text}, 'b', -{count})", "if({0} IS NULL, NULL, split_part({0}, 'b', -{1}))"),
        "regexp_extract({text}, '(\\d+)-(.)', 2)",
        ("regexp_extract({text}, ',(.)')", "regexp_extract({0}, ',(.)', 1)"),
        ("regexp_replace({text}, '(\\w)(\\W)', '$2$1')", "regexp_replace({0}, '(\\w)(\\W)', '\\2\\1', 'g')"),
        ("get_json_object(doc, '$.a.b')", "json_extract_string(doc, '$.a.b')"),
        ("get_json_object(doc, '$.list[1]')", "json_extract_string(doc, '$.list[1]')"),
        "md5({text})",
        ("sha2({text}, 256)", "sha256({0})"),
        "CAST({int} AS string)",
        "CAST({bool} AS string)",
        "CAST(d AS string)",
        "CAST({time} AS string)",
        ("date_format({time}, 'yyyy/MM/dd HH:mm:ss.SSS EEE')", "strftime({0}, '%Y/%m/%d %H:%M:%S.%g %a')"),
        ("from_unixtime({int})", "strftime(make_timestamp({0} * 1000000), '%Y-%m-%d %H:%M:%S')"),
    ],
    "time": [
        "{time} + INTERVAL 90 MINUTE",
        "{time} - INTERVAL 1 MONTH",
        "date_trunc('hour', {time})",
        "CAST(CAST({time} AS date) AS timestamp)",
    ],
    "bool": [
        *["{bool} AND {bool}", "{bool} OR {bool}", "NOT {bool}"] * 3,
        "{bool} OR NOT {bool} AND {bool}",
        "{bool} IS NOT TRUE",
        "{bool} IS FALSE",
        "{int} < {double}",
        "{decimal} >= {int}",
        ("{word} > {small}", "TRY_CAST({0} AS double) > {1}"),
        "{text} LIKE {like}",
        "{text} NOT LIKE {like}",
        "{text} ILIKE {like}",
        "{text} LIKE {word}",
        ("{text} RLIKE '^[a-z]+,|文$'", "regexp_matches({0}, '^[a-z]+,|文$')"),
        "starts_with({text}, {text})",
        "contains({text}, {text})",
        "{small} IN (1, 2, 3, -4, 0, 7)",
        "{text} NOT IN ('a', 'ab', '', 'é', '12', '中文,日志')",
    ],
}
KINDS = list(TEMPLATES)
for kind in KINDS:
    TEMPLATES["bool"] += [
        template.replace("@", f"{{{kind}}}")
        for template in [
            "@ {comparison} @",
            "@ IS NULL",
            "@ IS DISTINCT FROM @",
            "@ NOT BETWEEN @ AND @",
            "@ IN (@, @)",
        ]
    ]
    TEMPLATES[kind] += [
        template.replace("@", f"{{{kind}}}")
        for template in [
            "coalesce(@, @)",
            "nullif(@, @)",
            "if({bool}, @, @)",
            "CASE WHEN {bool} THEN @ WHEN {bool} THEN @ END",
            "CASE {small} WHEN 1 THEN @ WHEN {small} THEN NULL ELSE @ END",
        ]
    ]

LEAVES = {
    "int": ["i", "j", "i", "j", "0", "3", "12"],
    "small": ["i", "i", "0", "2", "(-3)"],
    "count": ["1", "2", "3", "7"],
    "double": ["x", "x", "2.5e0", "0e0"],
    "decimal": ["d", "d", "1.25"],
    "text": ["s", "t", "s", "t", "''", "'a'", "','", "'文'", "'it''s'"],
    "word": ["s", "t"],
    "like": ["'a%'", "'%b'", "'%,%'", "'_'", "'%é%'", "'a_b%'", "'%_文%'", "'%'", "'two_%'", "'zoË%'"],
    "time": ["ts", "ts", "TIMESTAMP '2026-03-01 00:00:00'"],
    "bool": ["b", "b", "b", "true", "false"],
    "comparison": ["=", "<>", "<", "<=", ">", ">="],
}
# DuckDB keeps narrow integer types, and overflows them.
DUCKDB_TYPES = {"int": "bigint", "double": "double", "time": "timestamp"}


def expression(rng, kind, depth):
    """The same random expression for logferry and for DuckDB."""
    if kind not in TEMPLATES or depth == 0 or rng.random() < 0.15:
        ours = theirs = rng.choice(LEAVES[kind])
        if kind in TEMPLATES and rng.random() < 0.04:
            ours = theirs = f"if(false, {ours}, NULL)"
    else:
        template = rng.choice(TEMPLATES[kind])
        ours, theirs = (template, template) if isinstance(template, str) else template
        parts = [expression(rng, part, depth - 1) for part in re.findall(r"{(\w+)}", ours)]
        ours, theirs = (
            "(" + re.sub(r"{[a-z]+}", "{}", text).format(*(part[side] for part in parts)) + ")"
            for side, text in enumerate([ours, theirs])
        )
    return ours, f"CAST({theirs} AS {DUCKDB_TYPES[kind]})" if kind in DUCKDB_TYPES else theirs


def random_rows(rng, count):
    start = datetime(2026, 2, 28, 23, 0, tzinfo=UTC)
    for number in range(count):
        values = {
            "i": rng.randint(-5, 9),
            "j": rng.choice([rng.randint(-9, 9), rng.randint(-100_000, 100_000)]),
            "x": rng.choice([0.0, -0.0, rng.randint(-40, 40) / 8, rng.uniform(-1000, 1000)]),
            "d": rng.randint(-2000, 2000) / rng.choice([1, 4, 100]),
            "s": rng.choice(WORDS),
            "t": rng.choice(WORDS),
            "b": rng.random() < 0.5,
            "doc": json.dumps(
                {"a": {"b": rng.choice([*WORDS, 7, None])}, "list": rng.sample(WORDS, rng.randint(0, 3))}
            ),
        }
        time = start + timedelta(milliseconds=rng.randrange(7_200_000))
        present = {name: None if rng.random() < 0.15 else value for name, value in values.items()}
        yield {"id": number, "ts": time.isoformat(), **present}


def write_lines(path, lines):
    path.write_text("".join(f"{it if isinstance(it, str) else json.dumps(it, ensure_ascii=False)}\n" for it in lines))
    return path


def parts(root):
    return sorted(path for path in root.rglob("part-*") if "_logferry" not in path.parts)


def parquet_rows(root):
    return [row for part in parts(root) for row in pq.ParquetFile(part).read().to_pylist()]


def same(ours, theirs):
    if isinstance(ours, datetime):
        return ours.replace(tzinfo=None) == theirs
    if isinstance(ours, float) and theirs is not None:
        return math.isclose(ours, theirs, rel_tol=1e-12)
    return ours == theirs


def test_generated_queries_agree_with_duckdb(logferry, tmp_path):
    print("seed", SEED)
    rng = random.Random(SEED)
    rows = list(random_rows(rng, 300))
    source = write_lines(tmp_path / "rows.jsonl", rows)
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    database.register("written", pa.Table.from_pylist(rows))
    database.execute(f"CREATE TABLE logs ({COLUMNS}); INSERT INTO logs BY NAME FROM written")
    compared = 0
    for number in range(scale(25, 400)):
        values = [expression(rng, rng.choice(KINDS), rng.randint(1, 3)) for _ in range(40)]
        condition = expression(rng, "bool", 3)
        ours, theirs = (
            "SELECT id, "
            + ", ".join(f"{value[side]} AS c{index}" for index, value in enumerate(values))
            + f" FROM logs WHERE {condition[side]} OR id < 30"
            for side in (0, 1)
        )
        out = tmp_path / f"out-{number}"
        logferry.ship(source, parser="json", columns=COLUMNS, sql=ours, bucket="all", to=out)
        found = sorted(parquet_rows(out), key=lambda row: row["id"])
        expected = database.execute(f"{theirs} ORDER BY id").fetchall()
        assert [row["id"] for row in found] == [row[0] for row in expected], condition
        for row, (key, *cells) in zip(found, expected, strict=True):
            for index, cell in enumerate(cells):
                assert same(row[f"c{index}"], cell), f"{values[index]} on {rows[key]}"
            compared += len(cells)
    print(compared, "values compared")


SECRET = "secret-4711"
KEY = "key-0815-of-the-hash"
SHOP = "ts timestamp, level string, card bigint, email string, n string, record string, _extra string"


def shop_lines():
    """Four records that a query can take, then lines that cannot be parsed, dated or cast."""
    good = {"ts": "2026-03-01T22:00:00Z", "level": "INFO", "card": 4111111111111111, "email": SECRET, "n": "1"}
    return [
        good,
        {**good, "card": SECRET, "note": "fine"},
        {**good, "card": {"number": SECRET}, "email": [SECRET]},
        {**good, "record": f"INFO {SECRET}", "EMAIL": SECRET},
        {**good, "level": "DEBUG", "note": SECRET},
        {**good, "n": SECRET},
        {**good, "ts": SECRET},
        json.dumps(good)[:-9],
        f"panic: no account for {SECRET}",
    ]


def every_byte(root):
    """Each path and each file under `root`, as it lies and as a reader would see it."""
    for path in root.rglob("*"):
        yield unquote_to_bytes(str(path.relative_to(root)))
        if path.is_file():
            yield path.read_bytes()
        if path.suffix == ".gz":
            yield gzip.decompress(path.read_bytes())
        elif path.suffix == ".zst":
            yield pa.input_stream(path, compression="zstd").read()
        elif path.suffix == ".parquet":
            file = pq.ParquetFile(path)
            yield repr((file.read().to_pylist(), file.metadata.to_dict(), file.metadata.metadata)).encode()


def holds(root, text):
    return any(text.encode() in content for content in every_byte(root))


@pytest.mark.parametrize(("format", "compression"), [("parquet", "snappy"), ("jsonl", "gzip"), ("tsv", "zstd")])
@pytest.mark.parametrize(
    "items",
    [
        "ts, level, hmac_sha256(email, '${KEY}') AS email",
        "* EXCEPT (card) REPLACE (hmac_sha256(email, '${KEY}') AS email)",
        "* EXCEPT (card, email), hmac_sha256(email, '${KEY}'), _extra",
    ],
)
def test_no_byte_of_a_masked_value_reaches_the_destination(logferry, tmp_path, items, format, compression):
    source, out = write_lines(tmp_path / "shop.jsonl", shop_lines()), tmp_path / "out"
    sql = f"SELECT {items} FROM logs WHERE level <> 'DEBUG' AND CAST(n AS int) > 0"
    pipeline = {"files": [source], "parser": "json", "columns": SHOP, "sql": sql, "to": out}
    pipeline |= {"format": format, "compression": compression, "bucket": "dt=%Y-%m-%d/level={level}"}
    logferry.env["KEY"] = KEY
    logferry.configure(pipelines={"shop": pipeline})
    done = logferry.command("run", "--once", code=3)

    assert holds(out, hmac.new(KEY.encode(), SECRET.encode(), hashlib.sha256).hexdigest())
    assert holds(out, "fine") == items.endswith("_extra")
    for masked in (SECRET, "4111111111111111", KEY):
        assert not holds(out, masked)
    assert KEY not in done.stdout + done.stderr
    assert not holds(logferry.state_dir, KEY)
    rejects = b"".join(gzip.decompress(it.read_bytes()) for it in logferry.state_dir.rglob("*.jsonl.gz")).splitlines()
    assert sorted(json.loads(line)["record"] for line in rejects) == sorted(source.read_text().splitlines()[5:])


def test_a_bucket_cannot_bring_back_a_field_that_the_query_left_out(logferry, tmp_path):
    source, out = write_lines(tmp_path / "shop.jsonl", shop_lines()), tmp_path / "out"
    sql = "SELECT * EXCEPT (email) FROM logs"
    done = logferry.ship(source, parser="json", columns=SHOP, sql=sql, bucket="who={email}", to=out, code=None)
    assert done.returncode in (2, 78)
    assert "email" in done.stderr
    assert not holds(out, SECRET)


def test_an_error_in_the_query_gives_its_place_and_not_the_key(logferry, tmp_path):
    sql = "SELECT ts,\n  hmac_sha256(email '${KEY}') FROM logs"
    pipeline = {"files": [tmp_path / "a"], "parser": "json", "columns": SHOP, "sql": sql, "to": tmp_path / "out"}
    logferry.env["KEY"] = KEY
    logferry.configure(pipelines={"shop": pipeline})
    done = logferry.command("check", code=78)
    assert "line 2, column 21 of the query" in done.stderr
    assert KEY not in done.stdout + done.stderr


ACCESS = [
    f'203.0.113.{number} - - [01/Mar/2026:22:00:0{number} +0000] "GET /a?id={number} HTTP/1.1" {status} 5 "-" "curl"'
    for number, status in enumerate([200, 404, 503, 500])
]
CLASSES = "SELECT status, concat(status DIV 100, 'xx') AS class, date_format(ts, 'HH:mm') AS clock FROM logs"


def test_a_computed_column_names_the_bucket(logferry, tmp_path):
    source, out = write_lines(tmp_path / "access.log", ACCESS), tmp_path / "out"
    sql = f"{CLASSES} WHERE status >= 400"
    logferry.ship(source, parser="nginx", sql=sql, bucket="%Y%m%d/class={class}", bucket_zone="Asia/Shanghai", to=out)
    assert {str(part.parent.relative_to(out)): parquet_rows(part.parent) for part in parts(out)} == {
        "20260302/class=4xx": [{"status": 404, "clock": "06:00"}],
        "20260302/class=5xx": [{"status": 503, "clock": "06:00"}, {"status": 500, "clock": "06:00"}],
    }


def test_preview_shows_computed_columns_and_their_buckets(logferry, tmp_path):
    source = write_lines(tmp_path / "access.log", ACCESS)
    sql = f"{CLASSES} WHERE status >= 400"
    shown = logferry.run("preview", source, "--parser", "nginx", "--sql", sql, "--bucket", "class={class}").stdout
    assert all(text in shown for text in ("clock", "22:00", "class=4xx", "class=5xx")), shown
    assert not any(text in shown for text in ("2xx", "203.0.113")), shown


def test_the_ddl_has_the_computed_columns(logferry, tmp_path):
    pipeline = {"files": [tmp_path / "a"], "parser": "nginx", "sql": CLASSES, "to": tmp_path / "out"}
    logferry.configure(pipelines={"access": {**pipeline, "bucket": "dt=%Y-%m-%d/class={class}"}})
    columns, partitions = logferry.command("table", "ddl", "access").stdout.lower().split("partitioned by")
    assert "`clock` string" in columns
    assert "`class` string" in partitions
    assert "class" not in columns
    assert "remote_addr" not in columns


@pytest.mark.parametrize(
    ("parser", "lines"),
    [("nginx", ACCESS), ("json", [f'{{"ts": "2026-03-01T22:00:00Z",  "status": {it}}}' for it in (20, 99, 503, 1000)])],
)
def test_text_is_filtered_and_otherwise_untouched(logferry, tmp_path, parser, lines):
    source, out = write_lines(tmp_path / "a.log", lines), tmp_path / "out"
    logferry.ship(source, parser=parser, format="text", sql="SELECT * FROM logs WHERE status >= 500", to=out)
    assert [gzip.decompress(part.read_bytes()).decode().splitlines() for part in parts(out)] == [lines[2:]]


@pytest.mark.parametrize("items", ["status", "* EXCEPT (status)", "* REPLACE (0 AS status)", "*, 1 AS one"])
def test_text_refuses_a_query_that_reshapes(logferry, tmp_path, items):
    source, out = write_lines(tmp_path / "a.log", ACCESS), tmp_path / "out"
    done = logferry.ship(source, parser="nginx", format="text", sql=f"SELECT {items} FROM logs", to=out, code=None)
    assert done.returncode in (2, 78)
    assert "SELECT *" in done.stderr
    assert not parts(out)
