"""IPoIB and the kernel's SA client, on the tables that the daemon has written."""
import re

import pytest

from kernel.cabled import CLIENT, IPV4, MASTER, SERVER, STANDBY, UNITS, Cable, Cabled
from kernel.qemu import PATIENCE, Guest
from system.rig import eventually

KEYS = "keys: {file: keys.yaml, m_key_level: 2, m_key_lease: 1h}\n"


def guid_list(guids: list[int]) -> str:
    return f"[{', '.join(map(hex, guids))}]"


def tenants(red: list[int], blue: list[int]) -> str:
    return f"""
groups:
  red: {{port_guids: {guid_list(red)}}}
  blue: {{port_guids: {guid_list(blue)}}}
partitions:
  red: {{pkey: 0x10, full: [red], index0: true, ipoib: true}}
  blue: {{pkey: 0x20, full: [blue], index0: true, ipoib: true}}
"""


def test_tenants_ping_within_and_not_across(guest: Guest, cable: Cable) -> None:
    """With guarded ports, on which a manager or a query that asks without the key is locked out."""
    fabric = cable(4)
    fabric.write_keys("m_key: 0x1122334455667788\n")
    policy = KEYS + tenants(fabric.guids[CLIENT:], fabric.guids[:CLIENT])
    # On InfiniBand the standby does without the full management key.
    listed = fabric.guids[:CLIENT] if fabric.dialect == "omnipath" else []
    fabric.write_policy(policy, f"allowed: {guid_list(listed)}" if listed else "")
    fabric.start_unit(MASTER, "master")
    fabric.start_ipoib(*fabric.hosts)
    fabric.await_ping(CLIENT, SERVER)
    fabric.await_ping(MASTER, STANDBY)
    fabric.assert_apart(STANDBY, SERVER)

    # The manager has moved its own management key from index 0, and must follow it.
    polls = rf" {MASTER} sends .* P_Key (\w+) .* class 0x04 method 0x01"
    assert set(eventually(lambda: fabric.packets(polls), "a poll", PATIENCE)) == {"0xffff"}
    assert "trap 257" not in guest.journal("-u maism")

    guest.run("systemctl restart maism")
    fabric.await_role(MASTER, "master")
    fabric.start_unit(STANDBY, "standby")
    assert f"{fabric.guids[SERVER]:x}" in guest.wait(
        f"maism query node --device {fabric.device(CLIENT)} --json")
    fabric.await_new_ping(CLIENT, SERVER)


@pytest.mark.parametrize("dialect", ["infiniband"])
def test_ports_that_require_a_grh_ping_within_and_not_across(guest: Guest, cable: Cable) -> None:
    """Two hosts, each with a virtual function of either tenant behind its one LID."""
    fabric = cable(2, functions=[STANDBY, CLIENT, STANDBY, CLIENT])
    red, far_red, blue, far_blue = fabric.hosts[2:]
    fabric.write_policy("subnet: {virtual_ports: true}" + tenants(
        [fabric.guids[host] for host in (MASTER, red, far_red)], fabric.guids[blue:]))
    fabric.start_unit(MASTER, "master")
    guest.wait("! grep -v ACTIVE /sys/class/infiniband/*/ports/1/state")
    fabric.start_ipoib(MASTER, red, far_red, blue, far_blue)
    fabric.await_ping(red, far_red)
    fabric.await_ping(MASTER, red)
    fabric.await_ping(blue, far_blue)
    fabric.assert_apart(red, blue)
    fabric.assert_apart(red, far_blue)
    assert set(fabric.packets(rf" {red} sends .* SL \d+( GRH)?,")) == {" GRH"}
    assert f"{fabric.guids[MASTER]:x}" in guest.wait(
        f"maism query node --device {fabric.device(red)} --json")

    # They find a new master only if it tells each of them to register again.
    fabric.start_unit(STANDBY, "standby")
    guest.run("systemctl stop maism")
    fabric.await_role(STANDBY, "master")
    fabric.await_new_ping(red, far_red)


def test_ping_through_cuts_a_hung_master_and_its_return(guest: Guest, cable: Cable) -> None:
    fabric = cable(4)
    fabric.write_policy()
    fabric.start_unit(MASTER, "master")
    fabric.start_unit(STANDBY, "standby")
    fabric.start_ipoib(CLIENT, SERVER)
    fabric.await_ping(CLIENT, SERVER)

    guest.run("systemctl kill --signal=STOP maism")
    fabric.await_role(STANDBY, "master")
    fabric.await_new_ping(CLIENT, SERVER)
    log = guest.journal(f"-u {UNITS[STANDBY]}")
    stood_by, *_ = re.findall(r"([\d.]+)] .* now standby", log)
    (came_up, took), *_ = re.findall(r"([\d.]+)] .* the fabric is up: .* ([\d.]+) s", log)
    assert float(came_up) - float(took) > float(stood_by), "the wait counts as bring-up"

    # The traffic is on one of the two.
    for uplink in f"leaf{SERVER}[3]", f"leaf{SERVER}[4]":
        fabric.ctl("cut", uplink)
        fabric.await_new_ping(CLIENT, SERVER)
        fabric.ctl("restore", uplink)
        fabric.await_active(PATIENCE)

    # The watchdog restarts the hung one, which is the better, and spares the other.
    eventually(lambda: fabric.property(MASTER, "NRestarts") == "1", "the watchdog", PATIENCE, 1)
    assert "Watchdog timeout" in guest.journal("-u maism")
    fabric.await_role(MASTER, "master")
    fabric.await_role(STANDBY, "standby")
    assert fabric.property(STANDBY, "NRestarts") == "0"
    fabric.await_new_ping(CLIENT, SERVER)


def change_from_opensm(guest: Guest, fabric: Cabled) -> None:
    opensm = f"opensm@0x{fabric.guids[MASTER]:016x}"
    guest.write("/etc/default/opensm", f"PORTS=0x{fabric.guids[MASTER]:016x}\n")
    guest.write("/etc/opensm/opensm.conf", "sm_priority 7\n")
    guest.run("modprobe ib_umad; systemctl start opensm")
    fabric.await_active(PATIENCE)
    fabric.start_ipoib(CLIENT, SERVER)
    fabric.await_ping(CLIENT, SERVER)

    # An instance leaves the managers of other ports alone.
    fabric.start_unit(STANDBY, "standby")
    guest.run(f"systemctl is-active {opensm}; systemctl stop {UNITS[STANDBY]}")

    fabric.start_unit(MASTER, "master")
    assert re.findall(f"Stopped {opensm}|Starting maism.service", guest.journal("_PID=1")) == [
        f"Stopped {opensm}", "Starting maism.service"]
    assert fabric.property(MASTER, "NRestarts") == "0"
    fabric.await_new_ping(CLIENT, SERVER)

    guest.run("systemctl start opensm")
    assert fabric.property(MASTER, "ActiveState") == "inactive"
    fabric.await_new_ping(CLIENT, SERVER)
    guest.run(f"systemctl stop {opensm}")


def change_from_opa_fm(fabric: Cabled) -> None:
    """opa-fm needs a verbs device, so it runs on a simulated host."""
    stock = fabric.opa_fm(host=1)
    fabric.await_active(PATIENCE)
    fabric.start_ipoib(CLIENT, SERVER)
    # Debian's opa-fm refuses the kernel's send-only joins, which IPv6 needs to find a neighbour.
    fabric.await_ping(CLIENT, SERVER, [IPV4])
    fabric.start_unit(MASTER, "master")
    stock.kill()
    fabric.await_new_ping(CLIENT, SERVER)


def test_ping_through_a_change_from_the_stock_manager(guest: Guest, cable: Cable) -> None:
    fabric = cable(4)
    fabric.write_policy()
    if fabric.dialect == "omnipath":
        change_from_opa_fm(fabric)
    else:
        change_from_opensm(guest, fabric)
