"""The commands, on a fabric with virtual ports and from inside one."""
import json

from system.rig import MAISM, capture, eventually
from system.simrig import Simulator

SHARED, OWN, BLUE = "0x000000000000aa01", "0x000000000000aa02", "0x000000000000aa03"
POLICY = f"""version: 1
subnet: {{virtual_ports: true}}
partitions:
  red: {{pkey: 0x10, full: [{SHARED}, {OWN}]}}
  blue: {{pkey: 0x20, full: [{BLUE}]}}
"""
MACHINES = {SHARED: ["node00002"], OWN: ["node00005", "own-lid"], BLUE: ["node00005"]}


def query(fabric, guid, *words):
    return capture(MAISM, "sim", "exec", "--socket", fabric.socket, "--host", MACHINES[guid][0],
                   "--vport", guid, "--", MAISM, "query", "--json", *words)


def test_commands_know_virtual_ports(folder):
    (folder / "policy.yaml").write_text(POLICY)
    with Simulator("fattree2:4", folder) as fabric:
        def ask(*words):
            return capture(MAISM, *words, "--socket", fabric.control_socket()).stdout

        fabric.maism("--policy", folder / "policy.yaml")
        for guid, (host, *flags) in MACHINES.items():
            fabric.ctl("vport", "add", host, guid, *flags)
        eventually(lambda: "3 Active, of 3" in ask("status"), "the virtual ports to come up")
        lids = {row["guid"]: row["lid"]
                for row in json.loads(ask("topology", "--json"))["virtual_ports"]}

        for asker, other in (SHARED, OWN), (OWN, SHARED):
            done = query(fabric, asker, "path", other)
            assert done.returncode == 0, done.stderr
            path, = json.loads(done.stdout)
            assert (path["lid"], path["to_lid"]) == (lids[asker], lids[other])
            assert (path["pkey"], path["hop_limit"]) == ("0x8010", 2)
        assert query(fabric, BLUE, "path", SHARED).returncode == 1
        assert "node00002 mlx5_0[1]/1 (LID" in ask("trace", SHARED, OWN)
        assert "maism_fabric_active_virtual_ports 3" in ask("metrics")


def test_check_says_what_a_virtual_port_would_get(folder):
    (folder / "policy.yaml").write_text(POLICY)
    done = capture(MAISM, "check", folder / "policy.yaml", "--topology", "fattree2:4")
    assert f"virtual port {SHARED}, virtual port {OWN}\n  full:    red\n" in done.stdout
    assert "matches no port" not in done.stderr and "no full member" not in done.stderr
