"""`maism run` as a process: signals, systemd's protocol, and the commands on its socket."""
import json
import os
import resource
import signal
import socket
import subprocess
import time

import pytest

from system.rig import MAISM, capture, eventually
from system.simrig import Simulator

TENANT = "partitions:\n  default: {full: all}\n  tenant: {pkey: 0x10, full: all}\n"


def test_it_speaks_to_systemd(ibsim):
    fabric = ibsim("fattree2:4")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(fabric.folder / "notify"))
        systemd.settimeout(60)
        master = fabric.maism(NOTIFY_SOCKET=str(fabric.folder / "notify"), WATCHDOG_USEC="400000")

        def hear(start):
            return eventually(lambda: [line for line in systemd.recv(4096).decode().split("\n")
                                       if line.startswith(start)], start, step=0)

        hear("STATUS=master: ")
        hear("READY=1")
        hear("WATCHDOG=1")
        hear("WATCHDOG=1")
        eventually(lambda: master.status()["healthy"], "the bring-up")
        before = master.tally().smps
        master.process.send_signal(signal.SIGHUP)
        hear("MONOTONIC_USEC=")
        hear("READY=1")
        eventually(lambda: master.tally().smps > before + 50, "a full sweep", 5)
        master.process.terminate()
        hear("STOPPING=1")
        assert master.wait() == 0
        assert not master.socket.exists()


def test_status_events_and_reload(ibsim):
    fabric = ibsim("fattree2:4")
    policy = fabric.folder / "policy.yaml"
    policy.write_text(TENANT)
    master = fabric.maism("--policy", policy, "--priority", 3)
    eventually(lambda: master.command("status").returncode == 0, "a healthy master")
    text = master.command("status").stdout
    for part in ("master: no master or better", "priority 3", "6 switches, 8 host ports, 16 cables",
                 "Routing", "Last sweep", "no replication secret"):
        assert part in text

    follower = subprocess.Popen([MAISM, "events", "--follow", "--json", "--socket", master.socket],
                                stdout=subprocess.PIPE)
    assert json.loads(follower.stdout.readline())["kind"] == "started"
    policy.write_text("partitons: {}\n")
    refusal = master.command("reload")
    assert refusal.returncode == 1 and "policy.yaml:1:1" in refusal.stderr
    assert any(json.loads(line)["kind"] == "policy_refused" for line in follower.stdout)
    follower.kill()
    follower.communicate()
    status = master.command("status")
    assert status.returncode == 1 and "the previous one stays" in status.stdout

    policy.write_text("partitions:\n  default: {full: all}\n")
    dry = master.command("reload", "--dry-run").stdout
    assert "tenant" in dry and "Nothing was applied" in dry
    assert master.command("reload").returncode == 0
    assert master.command("status").returncode == 0

    master.process.terminate()
    assert master.wait() == 0
    assert "cannot reach the daemon" in master.command("status").stderr
    again = fabric.maism("--policy", policy)
    again.await_role("master")
    assert again.command("events", "--since", "1h").stdout.count(" is on ibsim0 ") == 2
    assert again.command("events", "--since", "2999-01-01").stdout == ""
    assert again.command("events", "--since", "yesterday").returncode == 2


def test_a_second_daemon_says_what_it_clashes_with(ibsim):
    fabric = ibsim("fattree2:4")
    master = fabric.maism()
    master.await_role("master")
    fabric.await_active()
    for flags, cause in ((["--state-dir", fabric.folder / "host0.state"], "another maism"),
                         (["--socket", master.socket], "another daemon listens"),
                         (["--policy", "missing.yaml"], "missing.yaml"),
                         (["--once", "--device", "absent0"], "no device named absent0"),
                         (["--once"], "is master")):
        second = fabric.maism(*flags, host=1)
        assert second.wait() == 1 and cause in second.output()
    assert master.status()["role"] == "master"


def test_a_disk_that_takes_no_more_is_survived(ibsim):
    fabric = ibsim("fattree2:4")
    master = fabric.maism()
    master.await_role("master")
    eventually((fabric.folder / "host0.state/state.db").exists, "the state")
    _, most = resource.prlimit(master.process.pid, resource.RLIMIT_FSIZE, (1, -1))
    fabric.console(f'Unlink "{fabric.switches[1]}"[3]')
    eventually(lambda: "cannot write" in master.command("status").stdout, "the problem")
    eventually(lambda: master.status()["fabric"]["cables"] == 15, "the repair")
    resource.prlimit(master.process.pid, resource.RLIMIT_FSIZE, (most, most))
    eventually(lambda: "cannot write" not in master.command("status").stdout, "the recovery")


def test_another_user_may_only_read(ibsim):
    fabric = ibsim("fattree2:4")
    master = fabric.maism()
    master.await_role("master")
    for folder in (fabric.folder, fabric.folder.parent):
        folder.chmod(0o755)

    def ask(command, user, groups):
        """Only root can be another user; anybody else is the daemon's own."""
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                if os.geteuid() == 0:
                    os.setgroups(groups)
                    os.setgid(user)
                    os.setuid(user)
                with socket.socket(socket.AF_UNIX) as client:
                    client.connect(str(master.socket))
                    client.sendall(json.dumps({"command": command}).encode() + b"\n")
                    os.write(writer, client.recv(4096))
            finally:
                os._exit(0)
        os.close(writer)
        os.waitpid(child, 0)
        with open(reader) as answer:
            return answer.read()

    assert '"role"' in ask("status", 65534, [])
    assert ("only root" in ask("reload", 65534, [])) == (os.geteuid() == 0)
    assert '"applied":true' in ask("reload", 65534, [os.getegid()])


def test_it_waits_for_its_adapter_and_stops_promptly(ibsim):
    fabric = ibsim("fattree2:4")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(fabric.folder / "notify"))
        systemd.settimeout(30)
        daemon = fabric.maism("--device", "late0", NOTIFY_SOCKET=str(fabric.folder / "notify"))
        eventually(lambda: systemd.recv(4096) == b"READY=1", "READY", 30)
    eventually(lambda: "waiting for an adapter" in daemon.command("status").stdout, "the problem")
    time.sleep(1.2)
    daemon.process.send_signal(signal.SIGINT)
    assert daemon.wait(10) == 0
    assert daemon.output().count("waiting for an adapter") == 1


@pytest.mark.parametrize("flags", [[], ["--omnipath"]])
def test_an_m_key_that_guards_gets_locks_no_port_out_of_itself(folder, flags):
    (folder / "keys").write_text("m_key: 0x1111\n")
    (folder / "keys").chmod(0o600)
    (folder / "policy.yaml").write_text("keys: {file: keys, m_key_level: 2, m_key_lease: 0}\n"
                                        "partitions: {default: {limited: all}}\n")
    with Simulator("fattree2:4", folder, *flags) as fabric:
        assert fabric.maism("--once", "--policy", "policy.yaml").wait(60) == 0
        master = fabric.maism("--policy", "policy.yaml")
        fabric.await_text("node00000", 3, MAISM, "query", "nodes", seconds=30)
        assert "trap 256" not in fabric.output(master)


def test_requests_follow_the_own_ports_new_p_key_table(folder):
    (folder / "policy.yaml").write_text(
        "partitions:\n  default: {full: all}\n  red: {pkey: 0x10, full: hosts, index0: true}\n")
    with Simulator("fattree2:4", folder) as fabric:
        master = fabric.maism("--policy", "policy.yaml")
        fabric.await_active()
        eventually(lambda: "maism_port_" in capture(
            MAISM, "metrics", "--socket", fabric.control_socket()).stdout, "a poll")
        assert "trap 257" not in fabric.output(master)


@pytest.mark.parametrize("flags", [["--priority", "16"], ["--vls", "0"], ["--port", "x"],
                                   ["--observe", "--force"], ["stray"]])
def test_wrong_usage(flags, folder):
    done = capture(MAISM, "run", "--state-dir", folder, "--socket", folder / "sock",
                   "--device", "absent0", *flags, seconds=20)
    assert done.returncode == 2
