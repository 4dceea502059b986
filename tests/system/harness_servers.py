"""The real servers of tests/servers, each on free ports and with its own state."""

import contextlib
import fcntl
import http.client
import json
import os
import shlex
import socket
import subprocess
import tempfile
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self
from xml.etree import ElementTree

from harness import CACHE, ROOT, Argument, run, wait_for

PORTS_PER_BLOCK = 100
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


@contextlib.contextmanager
def port_block() -> Iterator[int]:
    """The first of 100 free ports that no other test run will take. They lie below the ephemeral range."""
    (CACHE / "ports").mkdir(parents=True, exist_ok=True)
    for base in range(22000, 32000, PORTS_PER_BLOCK):
        with (CACHE / "ports" / str(base)).open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if all(map(is_free, range(base, base + PORTS_PER_BLOCK))):
                yield base
                return
    raise AssertionError("every block of ports from 22000 to 32000 is in use")


class Server:
    """Drives tests/servers/NAME, which takes NAME_STATE and NAME_PORT and has the verbs start, wipe and env."""

    name: ClassVar[str]

    def __init__(self, state: Path, **settings: object) -> None:
        self.state, self.script = state, ROOT / "tests/servers" / self.name
        prefix = f"{self.name.upper()}_"
        self._script_env = {key: value for key, value in os.environ.items() if not key.startswith(prefix)}
        self._script_env |= {prefix + key.upper(): str(value) for key, value in {"state": state, **settings}.items()}

    def __call__(self, *args: Argument, code: int | None = 0) -> str:
        """Runs a verb of the script, and gives its output."""
        return run(self.script, *args, code=code, env=self._script_env, timeout=900).stdout.strip()

    @cached_property
    def env(self) -> dict[str, str]:
        """What the script's `env` verb prints, and the state directory, by which others can drive the script."""
        assignments = (word.partition("=") for word in shlex.split(self("env")) if word != "export")
        return {key: value for key, _, value in assignments} | {f"{self.name.upper()}_STATE": str(self.state)}

    @classmethod
    @contextlib.contextmanager
    def running(cls, reuse: str = "", **settings: object) -> Iterator[Self]:
        """Starts a new server, and wipes it afterwards. Settings are the script's: version= is HDFS_VERSION.

        If the environment variable `reuse` names a state directory, that server is used, and left running.
        """
        if state := os.environ.get(reuse):
            assert Path(state, "settings").is_dir(), f"{reuse}={state} is not the state directory of a server"
            server = cls(Path(state).resolve())
            server("start")
            yield server
            return
        with port_block() as port:
            server = cls(Path(tempfile.mkdtemp(prefix=f"logferry-{cls.name}-")), port=port, **settings)
            # It acts when its standard input closes, so the server goes even if this process is killed.
            reaper = ["sh", "-c", 'read -r _; "$0" wipe', str(server.script)]
            with subprocess.Popen(reaper, stdin=subprocess.PIPE, env=server._script_env, start_new_session=True):
                server("start")
                yield server


def scratch_name() -> str:
    return f"test-{uuid.uuid4().hex[:12]}"


class Kdc(Server):
    name = "kdc"

    def add(self, principal: str, keytab: Path, lifetime: str = "1d") -> str:
        """Creates a principal, or gives it new keys, and returns its full name."""
        self("add", principal, keytab, lifetime)
        return f"{principal}@{self.env['KDC_REALM']}"


class Hdfs(Server):
    """Methods take a path, or a URL from `new_url`."""

    name = "hdfs"

    @property
    def nameservice(self) -> str:
        return self.env["HDFS_NAMESERVICE"]

    @property
    def conf_dir(self) -> Path:
        return Path(self.env["HADOOP_CONF_DIR"])

    @property
    def namenodes(self) -> list[str]:
        return self.env["HDFS_NAMENODES"].split(",")

    @property
    def kdc(self) -> Kdc:
        return Kdc(self.state / "kdc")

    @property
    def store(self) -> dict[str, object]:
        """The keys of [stores.NAMESERVICE]."""
        if "HDFS_KEYTAB" not in self.env:
            return {"namenodes": self.namenodes}
        login = {"keytab": self.env["HDFS_KEYTAB"], "principal": self.env["HDFS_PRINCIPAL"]}
        return {"hadoop_conf": self.conf_dir, **login}

    @property
    def flags(self) -> dict[str, object]:
        """The same, as keywords of `Logferry.ship`."""
        return {key: ",".join(value) if isinstance(value, list) else value for key, value in self.store.items()}

    def new_url(self) -> str:
        """A destination that does not exist yet."""
        return f"hdfs://{self.nameservice}/{scratch_name()}"

    def copy_down(self, url: str, parent: Path) -> Path:
        """Copies a tree into a new directory under `parent`, with Hadoop's own client."""
        copy = parent / scratch_name()
        self("dfs", "-get", url, copy)
        return copy

    def files(self, url: str) -> dict[str, int]:
        """The length of each file under a directory, by relative path. It starts no JVM, so it suits polling."""
        root = url.removeprefix(f"hdfs://{self.nameservice}")
        lengths, directories = {}, [""]
        while directories:
            directory = directories.pop()
            for entry in self._list(f"{root}/{directory}"):
                if entry["type"] == "DIRECTORY":
                    directories.append(f"{directory}{entry['pathSuffix']}/")
                else:
                    lengths[directory + entry["pathSuffix"]] = entry["length"]
        return lengths

    def _list(self, path: str) -> list[dict[str, Any]]:
        user = "hdfs" if "HDFS_KEYTAB" in self.env else self.state.owner()
        query = f"/webhdfs/v1{urllib.parse.quote(path)}?op=LISTSTATUS&user.name={user}"

        def ask_each_namenode() -> Any:
            for address in self.env["HDFS_HTTP"].split(","):
                try:
                    with LOOPBACK.open(f"http://{address}{query}", timeout=5) as reply:
                        return json.load(reply)["FileStatuses"]
                except urllib.error.HTTPError as error:
                    if error.code == 404:
                        return {"FileStatus": []}
                except (OSError, http.client.HTTPException, json.JSONDecodeError):
                    pass  # dead or frozen
            return None

        return list(wait_for(ask_each_namenode, f"an active NameNode to list {path}")["FileStatus"])

    def restore(self) -> None:
        """Undoes a test's faults: every node running and out of safe mode, and one NameNode active."""
        for line in self("status").splitlines()[:-1]:
            node, pid = line.split()
            # Killed and not thawed: nothing fences a frozen NameNode that still believes it is active.
            if pid != "down" and "\nState:\tT" in Path(f"/proc/{pid}/status").read_text():
                self("stop", node)
        self("dfsadmin", "-Dipc.client.connect.max.retries=0", "-safemode", "leave", code=None)
        self("start")


class Minio(Server):
    """Methods take a URL from `new_url`."""

    name = "minio"
    bucket = "logs"

    @property
    def store(self) -> dict[str, object]:
        """The keys of [stores.logs]."""
        return {
            "endpoint": self.env["AWS_ENDPOINT_URL"],
            "region": self.env["AWS_REGION"],
            "access_key_id": self.env["AWS_ACCESS_KEY_ID"],
            "secret_access_key": self.env["AWS_SECRET_ACCESS_KEY"],
        }

    @property
    def flags(self) -> dict[str, object]:
        """Keywords of `Logferry.ship`. Keys are not flags: add `env` to logferry's environment."""
        return {key: self.store[key] for key in ("endpoint", "region")}

    def new_url(self) -> str:
        return f"s3://{self.bucket}/{scratch_name()}"

    def files(self, url: str) -> dict[str, int]:
        """The length of each object under a prefix, by relative key."""
        prefix = url.removeprefix(f"s3://{self.bucket}/") + "/"
        lengths: dict[str, int] = {}
        while True:
            # In the order of their names, which is how they must be signed.
            keys = {"list-type": 2, "prefix": prefix, "start-after": prefix + max(lengths, default="")}
            query = urllib.parse.urlencode(keys, quote_via=urllib.parse.quote)
            page = ElementTree.fromstring(self("request", f"{self.bucket}?{query}"))
            for item in page.iterfind("{*}Contents"):
                lengths[item.findtext("{*}Key", "").removeprefix(prefix)] = int(item.findtext("{*}Size", ""))
            if page.findtext("{*}IsTruncated") != "true":
                return lengths

    def copy_down(self, url: str, parent: Path) -> Path:
        """Copies a tree into a new directory under `parent`, with curl."""
        copy = parent / scratch_name()
        for name in self.files(url):
            key = urllib.parse.quote(f"{url.removeprefix('s3://')}/{name}")
            self("request", key, "--create-dirs", "--output", copy / name)
        return copy
