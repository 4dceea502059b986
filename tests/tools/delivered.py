#!/usr/bin/env python3
"""Check a local destination against the genlogs.py files that were shipped to it.

    delivered.py ROOT SOURCE...

Holds when every source record is under ROOT exactly once, in the dt=/hour= directory of its own
UTC time, and bucket directories hold only whole, readable part files. Text parts must match their
source byte for byte. For HDFS, copy the tree down first. Needs pyarrow: tests/setup installs it.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import UTC, datetime, tzinfo
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

HOURLY = "dt=%Y-%m-%d/hour=%H"
RID = r'rid(?:=|":")(?P<found>[0-9a-f]{16})'
BARE_RID = r"\b(?P<found>[0-9a-f]{16})\b"
HOUR = r"(?P<found>\d{4}-\d\d-\d\d[T ]\d\d|\d\d/\w{3}/\d{4}:\d\d):"
BYTES = pa.large_binary()


@dataclass
class Verdict:
    expected: int = 0
    parts: int = 0
    buckets: int = 0
    lost: int = 0
    repeated: int = 0
    unknown: int = 0
    misplaced: int = 0
    altered: int = 0
    stray_files: int = 0

    @property
    def holds(self) -> bool:
        faults = (self.lost, self.repeated, self.unknown, self.misplaced, self.altered, self.stray_files)
        return self.expected > 0 and not any(faults)

    def __str__(self) -> str:
        return ", ".join(f"{getattr(self, f.name)} {f.name.replace('_', ' ')}" for f in fields(self))


def read(path: Path) -> bytes:
    """A file's content, decompressed if its name ends in .gz or .zst."""
    with pa.input_stream(path) as stream:
        return bytes(stream.read())


def extract(values: pa.Array, pattern: str) -> pa.Array:
    return pc.struct_field(pc.extract_regex(values, pattern), "found").cast(BYTES)


def split_lines(data: bytes) -> pa.Array:
    lines = pc.split_pattern(pa.array([data.replace(b"\r\n", b"\n")], BYTES), "\n").flatten()
    return lines if lines[-1].as_py() else lines[:-1]


def split_records(data: bytes) -> tuple[pa.Array, pa.Array]:
    """The rids and the records of a text; a line with no rid continues the record before it."""
    lines = split_lines(data)
    rids = extract(lines, RID)
    if rids.null_count == 0:
        return rids, lines
    starts = pc.indices_nonzero(rids.is_valid()).to_pylist()
    if not rids[0].is_valid:
        starts.insert(0, 0)
    groups = pa.ListArray.from_arrays([*starts, len(lines)], lines)
    return rids.take(starts), pc.binary_join(groups, pa.scalar(b"\n", BYTES))


def parquet_rids(path: Path) -> pa.Array:
    """Each row's rid, from whichever text column has it."""
    table = pq.ParquetFile(path).read()
    columns = [column for column in table.columns if column.type in (pa.string(), pa.large_string())]
    columns.sort(key=lambda column: extract(column[:1], BARE_RID).null_count)
    rids = pa.nulls(len(table), BYTES)
    for column in columns:
        if rids.null_count:
            rids = pc.coalesce(rids, extract(column, BARE_RID).combine_chunks())
    return rids


def part_records(path: Path) -> tuple[pa.Array, pa.Array]:
    """The rids and the records of a part; records are null where the format does not keep the source bytes."""
    if ".log" in path.suffixes:
        return split_records(read(path))
    rids = parquet_rids(path) if path.suffix == ".parquet" else extract(split_lines(read(path)), BARE_RID)
    return rids, pa.nulls(len(rids), BYTES)


def parse_hour(stamp: str) -> datetime:
    spelling = "%d/%b/%Y:%H" if "/" in stamp else f"%Y-%m-%d{stamp[10]}%H"
    return datetime.strptime(stamp, spelling).replace(tzinfo=UTC)


def expect(sources: Iterable[bytes], bucket: str = HOURLY, zone: tzinfo = UTC) -> pa.Table:
    """What must arrive: each record, its rid, and how its directory begins (`bucket` is a strftime pattern)."""
    rids, records = (pa.chunked_array(chunks, BYTES) for chunks in zip(*map(split_records, sources), strict=True))
    hours = extract(records, HOUR)
    if rids.null_count or hours.null_count:
        raise ValueError("a source holds records that genlogs.py did not write")
    if pc.count_distinct(rids).as_py() != len(rids):
        raise ValueError("the sources repeat a rid: give each file its own seed")
    stamps = hours.unique()
    buckets = [parse_hour(stamp.decode()).astimezone(zone).strftime(bucket) for stamp in stamps.to_pylist()]
    directories = pa.array(buckets, pa.string()).take(pc.index_in(hours, stamps))
    return pa.table({"rid": rids, "record": records, "bucket": directories})


def misplaced(buckets: pa.Array, directory: Path) -> int:
    counts = buckets.value_counts().to_pylist()
    return sum(count["counts"] for count in counts if not directory.is_relative_to(count["values"]))


def check(root: Path, expected: pa.Table) -> Verdict:
    files = [
        path
        for path in sorted(root.rglob("*"))
        if not (path.is_dir() or path.is_relative_to(root / "_logferry") or path.name == "_SUCCESS")
    ]
    parts = [path for path in files if path.name.startswith("part-") and path.stat().st_size > 0]
    verdict = Verdict(len(expected), len(parts), len({path.parent for path in parts}))
    verdict.stray_files = len(files) - len(parts)

    contents = [part_records(path) for path in parts]
    # For each delivered record, its row in `expected`.
    rows = pc.index_in(pa.chunked_array([rids for rids, _ in contents], BYTES), expected["rid"].combine_chunks())
    distinct = pc.count_distinct(rows).as_py()
    verdict.unknown = rows.null_count
    verdict.lost = len(expected) - distinct
    verdict.repeated = len(rows) - rows.null_count - distinct

    expected, offset = expected.combine_chunks(), 0
    for path, (_, records) in zip(parts, contents, strict=True):
        own_rows = rows[offset : offset + len(records)]
        offset += len(records)
        verdict.misplaced += misplaced(expected["bucket"].take(own_rows.drop_null()), path.parent.relative_to(root))
        if records.null_count == 0:
            verdict.altered += pc.sum(pc.not_equal(records, expected["record"].take(own_rows))).as_py() or 0
    return verdict


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    result = check(Path(sys.argv[1]), expect(read(Path(name)) for name in sys.argv[2:]))
    print(result)
    sys.exit(not result.holds)
