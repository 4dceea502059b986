"""A loopback stand-in for Huawei DLI's REST API.

Huawei's own signer checks each request, and real Spark, the engine behind DLI, runs each job. Only the shape of the
REST calls is ours, after Huawei's API reference.
"""

import contextlib
import json
import re
import threading
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.message import Message
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from typing import Any, Self

from harness_catalog import Engine, SqlError
from huaweicloudsdkcore.sdk_request import SdkRequest
from huaweicloudsdkcore.signer.signer import Signer

PROJECT, QUEUE = "48cc2c48765f481480c7db940d6409d1", "etl"
Reply = tuple[int, dict[str, Any]]


def refusal(status: int, code: str, message: str) -> Reply:
    return status, {"error_code": code, "error_msg": message}


class Dli:
    def __init__(self, spark: Engine, port: int) -> None:
        self.address = f"dli://test-region-1/{PROJECT}/{QUEUE}?endpoint=http://127.0.0.1:{port}"
        self.key_id, self.secret, self.token = "DLIKEY", "dli-test-secret", ""
        # Spark has no object store here: it sees the first of these URL prefixes as the second.
        self.mount = ("", "")
        # What befalls the next submissions: "throttle", "fail", "cancel", "lose reply" or "hang".
        self.faults: deque[str] = deque()
        self.always = ""
        self.seen: Counter[str] = Counter()
        self._spark = spark
        self._jobs: dict[str, deque[dict[str, str]]] = {}

    @property
    def env(self) -> dict[str, str]:
        keys = {"AK": self.key_id, "SK": self.secret, "SECURITY_TOKEN": self.token}
        return {f"HUAWEICLOUD_SDK_{name}": value for name, value in keys.items() if value}

    @classmethod
    @contextlib.contextmanager
    def running(cls, spark: Engine) -> Iterator[Self]:
        class Handler(BaseHTTPRequestHandler):
            def serve(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if reply := dli.answer(self.command, self.path, self.headers, body):
                    with contextlib.suppress(ConnectionError):
                        self.send_response(reply[0])
                        self.end_headers()
                        self.wfile.write(json.dumps(reply[1]).encode())

            do_GET = do_POST = serve

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            dli = cls(spark, server.server_port)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield dli
            finally:
                server.shutdown()

    def answer(self, method: str, path: str, headers: Message, body: bytes) -> Reply | None:
        if not self._is_signed(method, path, headers, body):
            self.seen["bad signature"] += 1
            # The real gateway also quotes the signed headers.
            quoted = f"x-security-token:{headers.get('X-Security-Token')}"
            return refusal(401, "APIGW.0301", f"verify aksk signature fail, canonical_request:{quoted}")
        match method, path.removeprefix(f"/v1.0/{PROJECT}/").split("/"):
            case "POST", ["jobs", "submit-job"]:
                return self._submit(json.loads(body))
            case "GET", ["jobs", job, "status"] if job in self._jobs:
                states = self._jobs[job]
                return 200, {"is_success": True, **(states.popleft() if len(states) > 1 else states[0])}
            case "GET", ["databases", database, "tables", table]:
                return self._describe(f"`{database}`.`{table}`")
        return refusal(404, "APIGW.0101", "The API does not exist")

    def _is_signed(self, method: str, path: str, headers: Message, body: bytes) -> bool:
        claimed = headers.get("Authorization", "")
        names = re.search("SignedHeaders=([^,]+)", claimed)
        signed = {name: headers[name] for name in names[1].split(";")} if names else {}
        if not {"host", "x-sdk-date"} <= signed.keys() or signed.get("x-security-token", "") != self.token:
            return False
        age = datetime.now(UTC) - datetime.strptime(signed["x-sdk-date"], "%Y%m%dT%H%M%S%z")
        request = SdkRequest(method=method, resource_path=path, query_params=[], header_params=signed, body=body)
        expected = Signer(SimpleNamespace(ak=self.key_id, sk=self.secret)).sign(request).header_params["Authorization"]
        return bool(claimed == expected) and abs(age) < timedelta(minutes=15)

    def _submit(self, job: dict[str, str]) -> Reply | None:
        if job["queue_name"] != QUEUE:
            return refusal(400, "DLI.0002", f"There is no queue named {job['queue_name']}")
        fault = self.faults.popleft() if self.faults else self.always
        self.seen[fault or "job"] += 1
        if fault == "throttle":
            return refusal(429, "APIGW.0308", "The throttling threshold has been reached")
        stopped = {"fail": "FAILED", "cancel": "CANCELLED", "hang": "LAUNCHING"}
        end = {"status": stopped[fault], "message": "injected"} if fault in stopped else self._run(job["sql"])
        job_id = str(uuid.uuid4())
        self._jobs[job_id] = deque([{"status": "RUNNING"}, end])
        reply = {"is_success": True, "job_id": job_id, "job_type": "DDL", "job_mode": "async"}
        return None if fault == "lose reply" else (200, reply)

    def _run(self, sql: str) -> dict[str, str]:
        if "{{" in sql:
            return {"status": "FAILED", "message": "no such global variable"}
        try:
            self._spark(sql.replace(*self.mount))
        except SqlError as error:
            return {"status": "FAILED", "message": str(error)}
        return {"status": "FINISHED"}

    def _describe(self, table: str) -> Reply:
        try:
            rows = [(row["col_name"], row["data_type"]) for row in self._spark(f"DESCRIBE EXTENDED {table}")]
        except SqlError:
            return refusal(400, "DLI.0002", f"There is no table named {table}")
        names, details = [name for name, _ in rows], dict(rows)
        count = next(index for index, name in enumerate(names) if name[:1] in ("", "#"))
        keys = names[count : names.index("")]
        columns = [{"column_name": n, "type": kind, "is_partition_column": n in keys} for n, kind in rows[:count]]
        return 200, {
            "is_success": True,
            "column_count": count,
            "columns": columns,
            "table_type": details["Type"],
            "data_type": "parquet" if "Parquet" in details["Serde Library"] else details["Provider"],
            "data_location": details["Location"].replace(*reversed(self.mount)),
        }
