"""The inventory of a running fabric, in each of its forms."""
import csv
import json
import re

import pytest
from system.apirig import VIEWER, Served
from system.rig import eventually
from system.simrig import Simulator


@pytest.mark.parametrize("flags", [[], ["--omnipath"]])
def test_each_form_lists_each_end_of_each_cable(folder, flags):
    with Simulator("fattree2:4", folder, *flags) as fabric:
        fabric.ctl("change-cable", "leaf1[3]", "=1+1")
        fabric.ctl("module", "leaf1[3]", 66, 10)
        master = Served(fabric)
        text = master.command("inventory").stdout
        whole = json.loads(master.command("inventory", "--json").stdout)
        rows = list(csv.DictReader(master.command("inventory", "--csv").stdout.splitlines()))
        status, part = master.call("GET", "/api/v1/inventory?nodes=node0000[2-3]", login=VIEWER)
        sheet = master.call("GET", "/api/v1/inventory?format=csv")[1]
        assert master.call("GET", "/api/v1/inventory?nodes=nobody")[0] == 404
    assert re.search(r" 8  node\[00000-00007\]\n.* 6  leaf\[0-3\],spine\[0-1\]\n", text), text
    assert re.search(r"leaf1\[3\] +spine0\[2\] +Simulated +AOC-010 +=1\+1 +10.0 +66.0 +-20.0 ",
                     text)
    assert len({port["module"]["serial"] for port in whole["ports"]}) == 16 and len(rows) == 32
    assert [row["serial"] for row in rows].count("'=1+1") == 2
    assert list(csv.DictReader(sheet.splitlines())) == rows
    assert status == 200 and len(part["ports"]) == 4 and len(part["nodes"]) == 3


def test_a_server_is_one_thing_to_the_simulator_and_to_ack(folder):
    with Simulator("fattree2:4,rails=2", folder) as fabric:
        fabric.ctl("rename", "spine1", "MF0;spine1:MQM8700/U1")
        master = Served(fabric)
        assert len(fabric.ctl("show", "node00001")["each"]) == 2
        fabric.ctl("power", "node0000[2-3],spine1", "off")
        eventually(lambda: fabric.ctl("links")["links"] == 8
                   and "out of reach" in master.command("status").stdout, "them to go")
        assert master.command("ack", "spine[0-1]").returncode == 0
        assert "out of reach" not in master.command("status").stdout
