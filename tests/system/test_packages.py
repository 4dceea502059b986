"""What packaging/build writes. The full round compiles the portable binary, and needs root for debootstrap."""

import contextlib
import os
import re
import shlex
import shutil
import socket
import tarfile

import pytest
from harness import CACHE, ROOT, Process, run, to_toml, wait_for
from harness_logs import assert_delivered, generated

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
UNIT = "lib/systemd/system/logferry.service"


class Packages:
    def __init__(self, directory, *flags):
        run("nice", ROOT / "packaging/build", "--out", directory, *flags, timeout=7200)
        (self.deb,), (self.rpm,), (self.tarball,) = (directory.glob(f"*.{kind}") for kind in ("deb", "rpm", "tar.gz"))
        with tarfile.open(self.tarball) as archive:
            archive.extractall(directory, filter="tar")
        self.tree = directory / self.tarball.name.removesuffix(".tar.gz")
        self.binary = self.tree / "usr/bin/logferry"


@pytest.fixture(scope="module")
def packages(binary, tmp_path_factory):
    return Packages(tmp_path_factory.mktemp("dist"), "--binary", binary)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    return Packages(tmp_path_factory.mktemp("portable"))


def test_lintian_finds_no_error_or_warning(packages):
    run("lintian", "--fail-on", "error,warning", packages.deb, timeout=900)


def test_systemd_accepts_the_unit_and_rates_it_hardened(packages, tmp_path):
    run("dpkg-deb", "--extract", packages.deb, tmp_path)
    unit = tmp_path / UNIT
    unit.write_text(unit.read_text().replace("/usr/bin/logferry", f"{tmp_path}/usr/bin/logferry"))
    verified = run("systemd-analyze", "verify", unit, env={**os.environ, "MANPATH": f"{tmp_path}/usr/share/man"})
    assert "logferry" not in verified.stderr
    print(run("systemd-analyze", "security", "--offline=true", "--threshold=30", unit).stdout[-100:])


def test_the_config_survives_upgrades_and_no_package_owns_the_spool(packages):
    kept = {"/etc/default/logferry", "/etc/logferry/config.toml"}
    assert set(run("dpkg-deb", "--info", packages.deb, "conffiles").stdout.split()) == kept
    in_rpm = run("rpm", "-qp", "--qf", "[%{FILEFLAGS:fflags} %{FILENAMES}\n]", packages.rpm).stdout
    assert set(re.findall(r"^cn (.*)", in_rpm, re.MULTILINE)) == kept
    assert "/var/" not in in_rpm + run("dpkg-deb", "--contents", packages.deb).stdout


def test_the_tarball_holds_a_working_binary_config_manual_and_completions(packages, logferry):
    logferry.binary, share = packages.binary, packages.tree / "usr/share"
    logferry.run("check", "--config", packages.tree / "etc/logferry/config.toml")
    assert "--watch" in run("man", "-M", share / "man", "logferry-status").stdout
    completer = "source $0; COMP_WORDS=(logferry fl) COMP_CWORD=1; _logferry logferry fl logferry; echo $COMPREPLY"
    assert run("bash", "-c", completer, share / "bash-completion/completions/logferry").stdout == "flush\n"
    run("zsh", "-n", share / "zsh/site-functions/_logferry")
    run("fish", "-n", share / "fish/vendor_completions.d/logferry.fish")


@pytest.mark.full
def test_the_portable_binary_logs_in_with_kerberos_on_glibc_2_17(portable, logferry, kerberised_hdfs, tmp_path):
    print(f"the binary has {portable.binary.stat().st_size:,} bytes")
    assert portable.binary.stat().st_size < 25_000_000
    assert int(re.search(r"GLIBC_2\.(\d+)", run("rpm", "-qpR", portable.rpm).stdout)[1]) <= 17
    old = CACHE / "glibc-2.17"
    if not (old / "lib/libgssapi_krb5.so.2").exists():
        create = "micromamba create --yes --quiet --override-channels --channel conda-forge --prefix".split()
        run(*create, old, "sysroot_linux-64=2.17", "krb5", "libgcc", timeout=1800)
    libraries = old / "x86_64-conda-linux-gnu/sysroot/lib64"
    loader = [libraries / "ld-2.17.so", "--inhibit-cache", "--library-path", f"{libraries}:{old}/lib"]
    hdfs, source, url = kerberised_hdfs, generated("access", 20_000), kerberised_hdfs.new_url()
    pipelines = {"access": {"files": [source], "parser": "nginx", "to": url}}
    config = logferry.configure(stores={hdfs.nameservice: hdfs.store}, pipelines=pipelines)
    env = logferry.env | hdfs.kdc.env | {"LD_DEBUG": "libs"}
    trace = run(*loader, portable.binary, "run", "--once", "--config", config, env=env).stderr
    loaded = re.findall(r"calling init: (.*\.so.*)", trace)
    assert all(path.startswith(str(old)) for path in loaded) and any("libgssapi_krb5" in path for path in loaded)
    assert_delivered(hdfs.copy_down(url, tmp_path), source)


@pytest.fixture
def debian(tmp_path):
    """A fresh Debian root with systemd and a kernel."""
    assert os.geteuid() == 0, "debootstrap needs root"
    cached, root = CACHE / "debian-root", tmp_path / "root"
    if not (cached / "vmlinuz").exists() or (cached / "debootstrap").exists():
        shutil.rmtree(cached, ignore_errors=True)
        extras = "--include=systemd-sysv,dbus,linux-image-cloud-amd64,iproute2,socat,procps"
        run("debootstrap", "--variant=minbase", extras, "bookworm", cached, env=os.environ | {"PATH": PATH})
    run("cp", "-a", cached, root)
    yield root
    shutil.rmtree(root)


@pytest.mark.full
def test_the_rpm_installs_upgrades_and_leaves_the_spool(portable, debian):
    def rpm(*args):
        # Debian's packages are not in rpm's database.
        run("rpm", "--root", debian, "--nodeps", *args)

    config, spool = debian / "etc/logferry/config.toml", debian / "var/lib/logferry/pipelines"
    rpm("--install", portable.rpm)
    assert run("chroot", debian, "id", "-Gn", "logferry").stdout == "logferry adm\n"
    assert run("chroot", debian, "stat", "-c", "%U %a", "/var/lib/logferry").stdout == "logferry 700\n"
    run("chroot", debian, "runuser", "-u", "logferry", "logferry", "check")
    assert not list(debian.glob("etc/systemd/**/logferry.service"))
    config.write_text("# edited")
    spool.mkdir()
    rpm("--upgrade", "--replacepkgs", portable.rpm)
    assert config.read_text() == "# edited"
    rpm("--erase", "logferry")
    assert spool.is_dir() and not (debian / "usr/bin/logferry").exists()


class Machine:
    """A Debian root, booted in QEMU. Its only way out is to `ports`, which it finds on its own loopback."""

    SHELL_UNIT = """
        [Service]
        ExecStart=/bin/sh -c 'stty raw -echo; echo "=== 0"; cat | sh'
        StandardInput=tty
        TTYPath=/dev/ttyS1
    """

    def __init__(self, root, ports):
        (root / "etc/systemd/system/shell.service").write_text(self.SHELL_UNIT)
        image, line = root.with_name("disk"), root.with_name("serial")
        run("mke2fs", "-q", "-t", "ext4", "-d", root, image, "1G", env={"PATH": PATH})
        forwards = "".join(f",guestfwd=tcp:10.0.2.9:{port}-cmd:socat - TCP:127.0.0.1:{port}" for port in ports)
        boot = "root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 systemd.wants=shell.service"
        options = {
            "-m": 768,
            "-display": "none",
            "-kernel": root / "vmlinuz",
            "-initrd": root / "initrd.img",
            "-append": f"{boot} systemd.default_timeout_start_sec=900",
            "-drive": f"file={image},format=raw,if=virtio,cache=unsafe",
            "-nic": f"user,model=virtio,restrict=on{forwards}",
        }
        command = ["qemu-system-x86_64", *(word for option in options.items() for word in option)]
        command += ["-serial", "stdio", "-serial", f"unix:{line},server=on"]
        self.qemu, self.ports, self.line = Process(command, root.with_name("console")), ports, line

    @contextlib.contextmanager
    def running(self):
        try:
            with socket.socket(socket.AF_UNIX) as serial:
                self.qemu.wait_for(lambda: serial.connect_ex(str(self.line)) == 0, "its serial port")
                serial.settimeout(1800)
                self.shell = serial.makefile("rw")
                self._reply()
                self("ip link set eth0 up && ip address add 10.0.2.15/24 dev eth0")
                for port in self.ports:
                    self(f"socat TCP-LISTEN:{port},fork,bind=127.0.0.1 TCP:10.0.2.9:{port} >/dev/null 2>&1 &")
                yield self
        finally:
            self.qemu.kill()
            self.line.with_name("disk").unlink()

    def __call__(self, script, code=0):
        """Runs a shell script as root, and gives its output."""
        self.shell.write(f'sh -ec {shlex.quote(script)} </dev/null >/run/out 2>&1; c=$?; cat /run/out; echo "=== $c"\n')
        self.shell.flush()
        output, actual = self._reply()
        print(f"# {script}\n{output}")
        assert code in (None, actual), f"it exited with {actual}, not {code}"
        return output.strip()

    def _reply(self):
        output = ""
        while not (end := re.search(r"=== (\d+)\n$", output)):
            line = self.shell.readline()
            assert line, f"the machine stopped\n{self.qemu.output}"
            output += line
        return output[: end.start()], int(end[1])

    def unit(self, key):
        return self(f"systemctl show --value -p {key} logferry")


def next_version(deb, scratch):
    """The same package with a higher version and a changed default config."""
    run("dpkg-deb", "--raw-extract", deb, scratch)
    control, config = scratch / "DEBIAN/control", scratch / "etc/logferry/config.toml"
    control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
    config.write_text(config.read_text() + "# new\n")
    run("dpkg-deb", "-Znone", "--build", scratch)
    return scratch.with_suffix(".deb")


@pytest.mark.full
def test_the_deb_ships_to_hdfs_under_systemd_through_an_upgrade(portable, debian, hdfs, tmp_path):
    source, url = generated("access", 20_000), hdfs.new_url()
    hdfs("dfs", "-mkdir", url)
    files = {"first.deb": portable.deb, "next.deb": next_version(portable.deb, tmp_path / "next"), "access.log": source}
    for name, path in files.items():
        shutil.copy(path, debian / "srv" / name)
    pipelines = {"access": {"files": ["/var/log/access.log"], "parser": "nginx", "to": url}}
    stores = {hdfs.nameservice: {**hdfs.store, "user": "${HDFS_USER}"}}
    keys = {"state_dir": "/var/lib/logferry", "stores": stores, "pipelines": pipelines}
    (debian / "srv/config.toml").write_text("".join(f"{key} = {to_toml(value)}\n" for key, value in keys.items()))
    first_port = int(hdfs.namenodes[0].rpartition(":")[2]) - 1
    with Machine(debian, [first_port + offset for offset in (1, 2, 21, 22, 23)]).running() as host:
        host("dpkg --install /srv/first.deb && systemd-analyze verify --man=no logferry.service")
        assert (host.unit("ActiveState"), host.unit("UnitFileState")) == ("inactive", "disabled")

        host("cp /srv/config.toml /etc/logferry && systemctl enable --now logferry", code=1)
        assert (host.unit("ExecMainStatus"), host.unit("ActiveState")) == ("78", "failed"), "no restart is pending"

        # The destination refuses this user for now, so the records stay in the spool.
        host("install -m 640 -g adm /srv/access.log /var/log && echo HDFS_USER=ferry >>/etc/default/logferry")
        host("systemctl start logferry")
        assert host(f"ps -o user= {(first_pid := host.unit('MainPID'))}") == "logferry"
        host("logferry flush", code=1)
        assert "20,000 spooled" in host("logferry status")

        host("rm /var/log/access.log && dpkg --force-confold --install /srv/next.deb")
        host("cmp /srv/config.toml /etc/logferry/config.toml")
        assert host.unit("MainPID") not in ("0", first_pid)
        hdfs("dfs", "-chown", "ferry", url)
        wait_for(lambda: "20,000 committed" in host("logferry flush || true; logferry status"), "the commit")
        assert_delivered(hdfs.copy_down(url, tmp_path), source)

        host("echo oops >>/etc/logferry/config.toml && systemctl reload logferry", code=1)
        assert "old config" in host("logferry status --check", code=1)
        host("cp /srv/config.toml /etc/logferry && systemctl reload logferry")
        wait_for(lambda: "healthy" in host("logferry status --check", code=None), "the good config")

        host(f"kill -STOP {host.unit('MainPID')}")
        wait_for(lambda: host.unit("NRestarts") == "1", "the watchdog", interval=10)
        wait_for(lambda: host.unit("ActiveState") == "active", "the restart")
        assert "Permission denied" in host("journalctl -u logferry -p err")

        host("systemctl stop logferry && logferry status && journalctl -u logferry")
        assert host("find /var/lib/logferry ! -user logferry") == ""
        host("systemctl enable --now logferry && dpkg --purge logferry")
        assert host("pgrep logferry || find /etc -name 'logferry*'") == ""
        host("test -s /var/lib/logferry/pipelines/access/data.mdb")
