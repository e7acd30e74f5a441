"""The systemd units, against what the daemon really does."""
import os
import re
import signal
import socket
import urllib.request
from pathlib import Path

import pytest

from system.apirig import free_port
from system.rig import MAISM, ROOT, capture, eventually
from system.simrig import Simulator

UNIT = ROOT / "systemd/maism.service"
TEMPLATE = ROOT / "systemd/maism@.service"


def values(key, unit=UNIT):
    return re.findall(rf"^{key}=(.*)", unit.read_text(), re.M)


def names(key, unit):
    return set(" ".join(values(key, unit)).split())


def calls_in(name):
    if not name.startswith("@"):
        return {name}
    members = capture("systemd-analyze", "syscall-filter", name).stdout
    return set().union(*map(calls_in, re.findall(r"^ +([@\w-]+)$", members, re.M)))


def allowed_calls():
    allowed = set()
    for line in values("SystemCallFilter"):
        calls = set().union(*map(calls_in, line.lstrip("~").split()))
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return allowed


def test_the_template_runs_the_same_service_in_folders_of_its_own():
    service = UNIT.read_text().partition("[Service]")[2].replace("policy.yaml", "%i.yaml")
    service = re.sub("(/var/lib/|/run/|Directory=)maism", r"\1maism-%i", service)
    assert TEMPLATE.read_text().partition("[Service]")[2] == service


def test_only_the_plain_unit_stops_other_managers():
    assert not names("Conflicts", TEMPLATE)
    assert {"opensm.service", "system-opensm.slice"} <= names("Conflicts", UNIT)
    assert names("Conflicts", UNIT) <= names("After", UNIT)


@pytest.mark.parametrize("unit", [UNIT, TEMPLATE])
def test_it_comes_before_the_network_and_its_mounts(unit):
    assert {"network.target", "remote-fs-pre.target"} <= names("Before", unit)
    assert "remote-fs-pre.target" in names("Wants", unit)


def test_a_reload_has_the_daemons_verdict(folder):
    """The daemon refuses this policy, though `maism check` finds nothing wrong with it."""
    policy = folder / "policy.yaml"
    policy.write_text("version: 1\n")
    with Simulator("fattree2:4", folder) as fabric:
        fabric.maism("--policy", policy)
        fabric.await_active()
        line, = values("ExecReload")
        command = line.replace("/usr/bin/maism", str(MAISM)).replace(
            "/run/maism/maism.sock", str(fabric.control_socket())).split()
        assert capture(*command).returncode == 0
        policy.write_text("manager: {allowed: [0x1234]}\n")
        assert capture(MAISM, "check", policy).returncode == 0
        assert capture(*command).returncode == 1


def test_the_unit_is_confined():
    done = capture("systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT)
    assert done.returncode == 0, done.stdout
    assert not {"ptrace", "mount", "setuid"} & allowed_calls()


def test_the_units_user_owns_the_devices(folder):
    (folder / "etc").mkdir()
    done = capture("systemd-sysusers", "--dry-run", "--root", folder,
                   ROOT / "systemd/sysusers.conf")
    user, = values("User")
    assert f"Creating user '{user}'" in done.stderr
    assert f'GROUP="{user}"' in (ROOT / "systemd/91-maism.rules").read_text()


def exercise(fabric, port):
    def ask(*words):
        return capture(MAISM, *words, "--socket", fabric.control_socket(), cwd=fabric.folder)

    fabric.await_active()
    fabric.await_text("NodeRecord", 3, "saquery", "NR")
    fabric.ctl("cut", "leaf0[3]")
    eventually(lambda: "maism_port_" in ask("metrics").stdout, "a poll")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"maism_" in direct.open(f"http://127.0.0.1:{port}/metrics").read()
    for words in (["reload"], ["events"], ["topology"], ["export", "opensm"]):
        assert ask(*words).returncode == 0, words


def test_the_filters_allow_all_that_the_daemon_does(folder):
    port = free_port()
    (folder / "policy.yaml").write_text(f"metrics: {{listen: '127.0.0.1:{port}'}}\n"
                                        "pm: {interval: 200ms}\n")
    with Simulator("fattree2:4", folder) as fabric, socket.socket(
            socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(folder / "notify"))
        tracer = fabric.start(0, "strace", "-f", "-o", "trace", MAISM, "run", "--policy",
                              "policy.yaml", "--state-dir", "state", "--socket",
                              fabric.control_socket(), NOTIFY_SOCKET=str(folder / "notify"))
        eventually(fabric.control_socket().exists, "the daemon")
        daemon = int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text())
        try:
            exercise(fabric, port)
            os.kill(daemon, signal.SIGHUP)
        finally:
            os.kill(daemon, signal.SIGTERM)
        assert tracer.wait(60) == 0, fabric.output(tracer)
    trace = (folder / "trace").read_text(errors="replace")
    calls = set(re.findall(r"^\d+ +(\w+)\(", trace, re.M))
    # SQLite hands its journal to the database's owner only as root, which the service is not.
    calls -= {"fchown"} if os.geteuid() == 0 else set()
    assert {"accept4", "sendmsg"} < calls and calls - allowed_calls() == set()
    assert set(re.findall(r"socket(?:pair)?\((AF_\w+)", trace)) <= set(
        values("RestrictAddressFamilies")[0].split())
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect.*PROT_EXEC", trace)
