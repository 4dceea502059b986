"""Logs written by Debian's nginx and rsyslog, in their stock formats, ship with no rejects."""

import contextlib
import socket
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pytest
from harness import Process, wait_for

# A zone with an odd offset shows any time that was read in the wrong one.
ZONE = "Asia/Kolkata"

# The `main` format of nginx.org's packages, with the upstream timings that people add to it.
MAIN_FORMAT = """log_format  main  '$remote_addr - $remote_user [$time_local] "$request" '
                      '$status $body_bytes_sent "$http_referer" '
                      '"$http_user_agent" "$http_x_forwarded_for" '
                      '$upstream_status $upstream_response_time $request_time';"""

NGINX_CONF = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    {main_format}
    access_log combined.log;
    access_log main.log main;
    upstream dead {{ server 127.0.0.1:{dead} max_fails=0; server 127.0.0.1:{dead} max_fails=0; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ return 200 "hello"; }}
        location /missing {{ root .; }}
        location /proxied {{ proxy_pass http://dead; proxy_ignore_client_abort on; }}
    }}
}}
"""

AGENT = 'say "hi" \\ café 订单'
REQUESTS = [
    b"GET /plain?a=1 HTTP/1.0\r\nReferer: https://example.com/\r\nUser-Agent: curl/8\r\n\r\n",
    f'POST /odd"name HTTP/1.0\r\nUser-Agent: {AGENT}\r\nAuthorization: Basic QWRhIEw6eA==\r\n\r\n'.encode(),
    b"GET /missing HTTP/1.0\r\nX-Forwarded-For: 2001:db8::1, 10.0.0.1\r\n\r\n",
    b"GET /proxied HTTP/1.0\r\n\r\n",
    b"GET /oldest\r\n",
    b"\x16\x03\x01\x02\x00\xfc not http\r\n\r\n",
]

RSYSLOG_TEMPLATES = ["FileFormat", "TraditionalFileFormat", "SyslogProtocol23Format"]
MESSAGES = [
    "<38>{old} web-17 sshd[977]: Accepted publickey for deploy",
    "<4>{old} web-17 kernel: [ 8012.551] eth0: link up",
    "<22>{old} web-17 postfix/smtpd[41]: connect from unknown[2001:db8::1]",
    '<165>1 {new} web-17 billing 8710 ID47 [order@32473 note="a \\"b\\" c\\]"] café\tpaid',
]


@contextlib.contextmanager
def serving(command: list[str | Path], directory: Path, port: int) -> Iterator[Process]:
    process = Process(command, directory / "output", cwd=directory, env={"TZ": ZONE})

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        process.wait_for(listens, f"{command[0]} to listen")
        yield process
    finally:
        process.popen.terminate()
        process.wait(None)


def send(port: int, data: bytes) -> None:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionResetError):
            while connection.recv(4096):
                pass


def wait_for_lines(path: Path, count: int) -> None:
    wait_for(lambda: path.exists() and path.read_bytes().count(b"\n") >= count, f"{count} lines in {path}")


@pytest.fixture
def shipped(logferry, tmp_path):
    """Ships a log, which must give no reject, and selects from its rows. Each must be dated within this test."""
    started = int(time.time())

    def ship(log: Path, columns: str, time_column: str = "ts", **flags):
        out = tmp_path / f"out-{log.stem}"
        logferry.ship(log, to=out, format="parquet", **flags)
        rows = duckdb.sql(f"SELECT epoch({time_column}), {columns} FROM '{out}/dt=*/*/*.parquet'").fetchall()
        assert len(rows) == log.read_bytes().count(b"\n")
        assert all(started <= row[0] <= time.time() for row in rows)
        return {row[1:] for row in rows}

    return ship


def test_the_logs_of_nginx_ship_with_no_rejects(shipped, tmp_path, ports):
    home = tmp_path / "nginx"
    home.mkdir()
    (home / "nginx.conf").write_text(NGINX_CONF.format(main_format=MAIN_FORMAT, port=ports, dead=ports + 1))
    with serving(["/usr/sbin/nginx", "-p", home, "-c", "nginx.conf", "-e", "error.log"], home, ports):
        for request in REQUESTS:
            send(ports, request)
        wait_for_lines(home / "main.log", len(REQUESTS))

    combined = shipped(home / "combined.log", "remote_user, method, path, status, user_agent, rest", parser="nginx")
    assert combined == {
        (None, "GET", "/plain?a=1", 200, "curl/8", None),
        ("Ada L", "POST", '/odd"name', 200, AGENT, None),
        (None, "GET", "/missing", 404, None, None),
        (None, "GET", "/proxied", 502, None, None),
        (None, "GET", "/oldest", 200, None, None),
        (None, None, r"\x16\x03\x01\x02\x00\xFC not http", 400, None, None),
    }
    columns = "status, http_x_forwarded_for, upstream_status, request_time >= 0, rest"
    assert shipped(home / "main.log", columns, "time_local", pattern=MAIN_FORMAT) >= {
        (404, "2001:db8::1, 10.0.0.1", None, True, None),
        (502, None, "502, 502", True, None),
    }
    errors = shipped(home / "error.log", "line", time_zone=ZONE)
    assert any("No such file or directory" in line for (line,) in errors)


def test_the_files_of_rsyslog_ship_with_no_rejects(shipped, tmp_path, ports):
    home = tmp_path / "rsyslog"
    home.mkdir()
    actions = [
        f'action(type="omfile" file="{home}/{name}.log" template="RSYSLOG_{name}")' for name in RSYSLOG_TEMPLATES
    ]
    listener = f'module(load="imtcp")\ninput(type="imtcp" address="127.0.0.1" port="{ports}")'
    (home / "rsyslog.conf").write_text("\n".join([f'global(workDirectory="{home}")', listener, *actions, ""]))
    with serving(["/usr/sbin/rsyslogd", "-n", "-f", home / "rsyslog.conf", "-i", home / "pid"], home, ports):
        now = datetime.now(ZoneInfo(ZONE))
        stamps = {"old": f"{now:%b} {now.day:2} {now:%T}", "new": now.isoformat()}
        send(ports, "".join(f"{message.format(**stamps)}\n" for message in MESSAGES).encode())
        for name in RSYSLOG_TEMPLATES:
            wait_for(lambda log=home / f"{name}.log": log.exists() and b"paid" in log.read_bytes(), "rsyslog to write")

    for name in RSYSLOG_TEMPLATES:
        rows = shipped(home / f"{name}.log", "host, app, pid, severity, message", parser="syslog", time_zone=ZONE)
        severities = ["info", "warning", "notice"] if name == "SyslogProtocol23Format" else [None] * 3
        assert {(*row[:-1], row[-1].strip()) for row in rows} >= {
            ("web-17", "sshd", "977", severities[0], "Accepted publickey for deploy"),
            ("web-17", "kernel", None, severities[1], "[ 8012.551] eth0: link up"),
            ("web-17", "billing", "8710", severities[2], "café#011paid"),
        }, name
