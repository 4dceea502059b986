"""The benchmark's two Parquet jobs on DuckDB, with one thread.

`duckdb_job.py access|json INPUT OUTPUT` prints the CPU and wall seconds of the query, without Python's start-up.
"""

import sys
import time

import duckdb

# Splitting on spaces with read_csv is much faster than any regular expression.
ACCESS = """
    SELECT strptime(stamp || zone, '[%d/%b/%Y:%H:%M:%S%z]')::TIMESTAMP AS ts, remote_addr, remote_user,
        split_part(request, ' ', 1) AS method, split_part(request, ' ', 2) AS path,
        split_part(request, ' ', 3) AS protocol, status, bytes, referer, user_agent
    FROM read_csv($input, auto_detect = false, header = false, delim = ' ', quote = '"', nullstr = '-', columns = {
        remote_addr: text, ident: text, remote_user: text, stamp: text, zone: text, request: text, status: int,
        bytes: bigint, referer: text, user_agent: text})
"""
EVENTS = """
    FROM read_json($input, format = 'newline_delimited', columns = {
        ts: 'timestamp', level: text, app: text, rid: text, user_id: bigint, ip: text, path: text, status: int,
        latency_ms: double, cached: boolean, message: text})
"""


def main(kind: str, source: str, output: str) -> None:
    rows, keys = (ACCESS, "dt, hour") if kind == "access" else (EVENTS, "dt, hour, app")
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false; SET enable_progress_bar = false")
    cpu, wall = time.process_time(), time.perf_counter()
    connection.execute(
        f"""COPY (SELECT *, ts::DATE AS dt, strftime(ts, '%H') AS hour FROM ({rows})) TO $output
            (FORMAT parquet, COMPRESSION snappy, PARTITION_BY ({keys}), FILENAME_PATTERN 'part-{{i}}')""",
        {"input": source, "output": output},
    )
    print(time.process_time() - cpu, time.perf_counter() - wall)


if __name__ == "__main__":
    main(*sys.argv[1:])
