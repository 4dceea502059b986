"""A service that ships a growing log, for tests that harm its destination meanwhile."""

import json
import threading
import time
from collections.abc import Mapping
from typing import Any, Self

from harness import Logferry, scale
from harness_logs import LogWriter, assert_delivered
from harness_servers import Hdfs, Minio


def statuses(logferry: Logferry) -> list[dict[str, Any]]:
    """The status of each pipeline; none until the service answers."""
    output = logferry.command("status", "--json", code=None).stdout
    return list(json.loads(output or "{}").get("pipelines", []))


class Shipping:
    """Commits about once a second. Leaving the `with` block waits for an unaided drain, then checks every record."""

    def __init__(
        self, logferry: Logferry, server: Hdfs | Minio, store: Mapping[str, object] | None = None, url: str = ""
    ) -> None:
        self.logferry, self.server, self.url = logferry, server, url or server.new_url()
        per_second = scale(300, 5000)
        self.writer = LogWriter(logferry.home / "access.log", per_second=per_second, records_per_hour=30 * per_second)
        pipeline = {"files": [self.writer.path], "parser": "nginx", "format": "text", "to": self.url, "roll_age": "1s"}
        logferry.configure(stores={self.url.split("/")[2]: store or server.store}, pipelines={"access": pipeline})

    def __enter__(self) -> Self:
        self.writer.__enter__()
        self.service = self.logferry.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.writer.__exit__()
        if not failure:
            self.wait_for_commits()
            self.service.stop()
            copy = self.server.copy_down(self.url, self.logferry.home)
            print(assert_delivered(copy, self.writer))
            assert not [path for path in copy.glob("_logferry/staging/**/*") if path.is_file()]

    def total(self, name: str) -> int:
        return sum(pipeline["totals"][name] for pipeline in statuses(self.logferry))

    def wait_for_commits(self) -> float:
        """Waits until as many records are committed as were written by now, and gives the seconds that it took."""
        started, written = time.monotonic(), self.writer.count
        self.service.wait_for(lambda: self.total("committed") >= written, f"{written} records to be committed")
        return time.monotonic() - started

    def wait_for_problem(self, *phrases: str) -> None:
        """Waits until `status` gives the cause, and then until more has been spooled in spite of it."""

        def is_shown() -> bool:
            problems = json.dumps([pipeline["problems"] for pipeline in statuses(self.logferry)])
            return all(phrase in problems for phrase in phrases)

        self.service.wait_for(is_shown, f"a problem that says {phrases}")
        written = self.writer.count
        self.service.wait_for(lambda: self.total("read") > written, "spooling to go on")
        assert "\tat " not in self.service.output, "a Java stack trace reached the log"

    def kill_and_restart(self) -> None:
        self.service.kill()
        self.service = self.logferry.start()


class Lister:
    """Lists the buckets over and over. Leaving the `with` block checks that each file it saw was already whole."""

    def __init__(self, server: Hdfs | Minio, url: str) -> None:
        self._server, self._url = server, url
        self._seen: set[tuple[str, int]] = set()
        self._listings = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._list_until_stopped, daemon=True)

    def _parts(self) -> set[tuple[str, int]]:
        return {file for file in self._server.files(self._url).items() if not file[0].startswith("_logferry/")}

    def _list_until_stopped(self) -> None:
        while not self._stopping.wait(0.05):
            self._seen |= self._parts()
            self._listings += 1

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        was_listing = self._thread.is_alive()
        self._stopping.set()
        self._thread.join()
        if not failure:
            print(f"{self._listings} listings saw {len(self._seen)} parts")
            assert was_listing and self._seen
            assert all(length > 0 for _name, length in self._seen)
            assert self._seen <= self._parts()
