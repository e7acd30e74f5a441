"""A partitioned fabric, and a stock manager that nobody has listed."""
import re
import signal

import pytest

from system.rig import MAISM, capture, eventually
from system.simrig import Simulator

TENANTS = "partitions:\n  default: {full: all}\n  tenant: {pkey: 0x10, full: all}\n"
OURS, THEIRS, CLIENT = 7, 0, 3


def start_ours(fabric):
    (fabric.folder / "policy.yaml").write_text(TENANTS)
    return fabric.maism("--policy", "policy.yaml", host=OURS)


def ask(fabric, *words):
    return capture(MAISM, *words, "--socket", fabric.control_socket(OURS))


def await_status(fabric, pattern):
    eventually(lambda: re.search(pattern, ask(fabric, "status").stdout), pattern, step=0.2)


def await_master(fabric, host):
    eventually(lambda: fabric.ctl("show", f"node{CLIENT:05d}")["ports"][0]["sm_lid"]
               == fabric.lid(host), f"host {host} to rule", step=0.2)


def has_tenant_key(fabric):
    return "0x8010" in fabric.run(CLIENT, "smpquery", "-D", "pkeys", 0).stdout


@pytest.mark.parametrize("flags", [[], ["--omnipath"]])
def test_it_is_disabled_until_it_is_handed_the_fabric(folder, flags):
    with Simulator("fattree2:4", folder, *flags) as fabric:
        ours = start_ours(fabric)
        fabric.await_active()
        if flags:
            fabric.opa_fm(THEIRS, Priority=9)
        else:
            fabric.opensm("-p", 9, host=THEIRS)
        await_status(fabric, "node00000 .*: inactive, priority 9(.|\n)*kept from becoming master")
        ours.terminate()
        assert ours.wait() == 0
        start_ours(fabric)
        await_status(fabric, "Role +master(.|\n)*node00000 .*: inactive")
        assert "acts as master" not in ask(fabric, "events").stdout

        assert ask(fabric, "handover").returncode == 0
        await_master(fabric, THEIRS)
        await_status(fabric, "Master +node00000(.|\n)*Problems +none")


@pytest.mark.parametrize("flags", [["-p", 9], ["-p", 15], ["-k", 7]])
def test_a_fabric_that_opensm_seized_is_taken_back(folder, flags):
    """OpenSM hands over, cannot be outranked, or does not heed us at all."""
    with Simulator("fattree2:4", folder) as fabric:
        ours = start_ours(fabric)
        fabric.await_active()
        ours.send_signal(signal.SIGTERM)
        assert ours.wait() == 0 and has_tenant_key(fabric)
        fabric.opensm("-P", "absent", *flags, host=THEIRS)
        await_master(fabric, THEIRS)
        eventually(lambda: not has_tenant_key(fabric), "OpenSM to remove the key")
        start_ours(fabric)
        await_master(fabric, OURS)
        eventually(lambda: has_tenant_key(fabric), "the key to return")
        assert "acts as master" in ask(fabric, "events").stdout
