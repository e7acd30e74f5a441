"""The package and its units, under systemd and udev."""
import re

import pytest

from kernel.cabled import (CLIENT, MASTER, NODES, POLICIES, SERVER, SOCKETS, STANDBY, UNITS, Cable,
                           Cabled, node)
from kernel.qemu import PATIENCE, Guest
from system.rig import eventually

INSTALL = "dpkg --force-confold -i"
# network.target is passive: whatever sets the network up asks for it.
NETWORK = """
mkdir -p /etc/systemd/system/multi-user.target.wants
ln -sf /lib/systemd/system/network.target /etc/systemd/system/multi-user.target.wants
"""
# The password is "secret".
API_USERS = """
api_users:
  watcher:
    role: viewer
    password_hash: '$y$j9T$F5Jx5fExrKuPp53xLKQ..1$GmcwIgvdUC9qLWcKCi6gklUa1dM3ziD43YxYNURLKy0'
"""
ASK_API = r"""
exec 3<>/dev/tcp/127.0.0.1/8080
printf 'GET /api/v1/leader HTTP/1.0\r\nHost: localhost\r\nAuthorization: Basic %s\r\n\r\n' \
    $(printf watcher:secret | base64) >&3
cat <&3
"""


def in_order(text: str, *lines: str) -> bool:
    return bool(re.search(".*".join(map(re.escape, lines)), text, re.S))


@pytest.mark.parametrize("dialect", ["infiniband"])
def test_it_boots_with_no_adapter_and_before_the_network(guest: Guest, cable: Cable) -> None:
    assert guest.attempt("systemctl is-enabled maism").output == "disabled"
    guest.run(NETWORK + "systemctl enable maism; systemctl start maism multi-user.target")
    guest.reboot()
    assert guest.run("systemctl is-system-running --wait") == "running"
    log = guest.journal("_PID=1")
    for target in "network.target", "remote-fs-pre.target":
        assert in_order(log, f"Stopped target {target}", "Stopping maism.service",
                        "Started maism.service", f"Reached target {target}")
    assert "waiting for its adapter" in guest.run("systemctl show -p StatusText maism")
    fabric = cable(2)
    fabric.await_role(MASTER, "master")
    assert fabric.property(MASTER, "NRestarts") == "0"

    # Removal stops every instance, and installing gives back the devices that are there.
    fabric.write_policy()
    guest.run(f"systemctl start {UNITS[STANDBY]}")
    guest.run("systemctl disable --no-reload maism; dpkg --remove maism")
    assert [fabric.property(host, "MainPID") for host in UNITS] == ["0", "0"]
    guest.run(f"chgrp root /dev/infiniband/*; {INSTALL} /build/maism_*.deb; udevadm settle")
    assert set(guest.run("stat -c %G /dev/infiniband/*").split()) == {"maism"}


def assert_confined(fabric: Cabled, host: int) -> None:
    process = f"/proc/{fabric.property(host, 'MainPID')}"
    facts = fabric.guest.run(f"stat -c 'User: %U' {process}; cat {process}/status")
    assert {"User: maism", "CapBnd:\t" + 16 * "0", "NoNewPrivs:\t1", "Seccomp:\t2"} <= set(
        facts.splitlines())
    assert "Read-only file system" in fabric.guest.attempt(f"touch {process}/root/var/x").output


def is_answered_despite_loss(fabric: Cabled) -> bool:
    """The table takes many packets, which the kernels at both ends acknowledge and resend."""
    def lost() -> int:
        segment = ".* class 0x03 method 0x92 attribute 0x0011"
        return (len(fabric.packets(f" {MASTER} sends{segment}"))
                - len(fabric.packets(f" {STANDBY} receives{segment}")))

    before = lost()
    done = fabric.guest.attempt(f"saquery -C {fabric.device(STANDBY)} -t 10000 NR")
    return done.output.count("NodeRecord dump") == NODES and lost() > before


def test_both_units_run_confined_and_serve_and_reload(guest: Guest, cable: Cable) -> None:
    fabric = cable(2)
    fabric.write_policy()
    fabric.start_unit(MASTER, "master")
    fabric.start_unit(STANDBY, "standby")
    assert fabric.ask(MASTER, "status")["role"] == "master"
    assert set(guest.run("stat -c %U:%G:%a /dev/infiniband/*").split()) == {"root:maism:660"}
    for host in UNITS:
        assert_confined(fabric, host)
    guest.run(f"systemctl stop {UNITS[STANDBY]}")

    verdicts = {line["name"]: line["verdict"] for line in guest.report("maism doctor")["beliefs"]}
    assert {verdicts[name] for name in ("module", "permissions", "unicast_layout")} == {"confirmed"}
    assert verdicts["port_is_free"] == "contradicted"

    fabric.ctl("drop", node(STANDBY), "10%")
    eventually(lambda: is_answered_despite_loss(fabric), "a table with a lost segment", PATIENCE)
    fabric.ctl("drop", node(STANDBY), 0)

    fabric.write_policy(manager="allowed: [0x1234]")
    guest.run("maism check /etc/maism/policy.yaml")
    assert guest.attempt("systemctl reload maism").status == 1
    fabric.await_problem(MASTER, "policy_refused", "manager.allowed")
    fabric.write_keys(API_USERS)
    fabric.write_policy("keys: {file: keys.yaml}\napi: {listen: '127.0.0.1:8080'}\n"
                        f"subnet: {{pinned_lids: {{{fabric.guids[STANDBY]:#x}: 99}}}}")
    guest.run("systemctl reload maism")
    assert guest.run(f"cat /sys/class/infiniband/{fabric.device(STANDBY)}/ports/1/lid") == hex(99)
    fabric.await_role(MASTER, "master")
    assert " 200 OK" in guest.run(ASK_API)
    assert fabric.property(MASTER, "NRestarts") == "0"


def test_adapters_come_and_go_with_a_quiet_log(guest: Guest, cable: Cable) -> None:
    guest.run("systemctl start maism; udevadm control --stop-exec-queue")
    try:
        fabric = cable(1)
        fabric.await_problem(MASTER, "adapter_missing", "no permission")
    finally:
        guest.run("udevadm control --start-exec-queue")
    fabric.await_role(MASTER, "master")

    fabric.ctl("unplug", node(MASTER))
    fabric.await_problem(MASTER, "adapter_missing")
    guest.wait(f"test ! -e /sys/class/infiniband/{fabric.device(MASTER)}")
    fabric.ctl("plug", node(MASTER))
    fabric.await_role(MASTER, "master")
    assert "link is down" not in guest.journal("-u maism")

    # rdma-core's udev rules rename devices. The daemon must still see its P_Keys move.
    guest.run(f"rdma dev set {fabric.device(MASTER)} name renamed")
    guest.write(POLICIES[MASTER], "partitions: {own: {pkey: 0x10, full: [all], index0: true}}")
    guest.run("systemctl reload maism")
    fabric.await_role(MASTER, "master")
    guest.wait("saquery -C renamed -t 5000 -c | grep -q ClassPortInfo")
    assert fabric.property(MASTER, "NRestarts") == "0"

    fabric.ctl("cut", node(MASTER))
    fabric.await_problem(MASTER, "own_link_down")
    guest.mark_journal()
    guest.run("systemctl stop maism")
    assert guest.journal("MAISM_EVENT=role").count("it is stopping") == 1
    assert fabric.property(MASTER, "Result") == "success"


# The release leaves an Omni-Path switch without a routing mode, so that it forwards nothing.
@pytest.mark.parametrize("dialect", ["infiniband"])
def test_an_upgrade_keeps_the_state_and_the_traffic(guest: Guest, cable: Cable) -> None:
    fabric = cable(4)
    guest.run(f"{INSTALL} /build/kernel/release-*.deb")
    try:
        fabric.write_policy()
        fabric.start_unit(MASTER, "master")
        guest.run(f"maism drain spine0 --socket {SOCKETS[MASTER]}")
        drained = fabric.ask(MASTER, "status")["held"]
        fabric.start_ipoib(CLIENT, SERVER)
        fabric.await_ping(CLIENT, SERVER)
        # Only the stored state knows the LIDs of hosts that are off.
        lids = {host: fabric.lid(host) for host in (1, 7)}
        for host in lids:
            fabric.ctl("power", f"node0000{host}", "off")
        running = fabric.property(MASTER, "MainPID")
    finally:
        guest.run(f"{INSTALL} /build/maism_*.deb")
    assert fabric.property(MASTER, "MainPID") == running
    guest.run("systemctl restart maism")
    fabric.await_role(MASTER, "master")
    assert fabric.ask(MASTER, "status")["held"] == drained != []
    fabric.await_new_ping(CLIENT, SERVER)
    fabric.ctl("power", "node00007", "on")
    assert eventually(lambda: fabric.lid(7), "a LID", PATIENCE) == lids[7]
