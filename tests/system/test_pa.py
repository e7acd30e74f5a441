"""Omni-Path's stock tools against the PA."""
import re
import time

import pytest

from system.rig import PEERS, eventually
from system.simrig import Simulator
from system.terminal import Terminal

CLIENT = 31


@pytest.fixture
def fabric(folder):
    """32 hosts and 12 switches, with errors at leaf1[3] and traffic from leaf2[1]."""
    with Simulator("fattree2:8", folder, "--omnipath") as simulator:
        (folder / "policy.yaml").write_text("pm: {interval: 1s}\n")
        simulator.maism("--policy", "policy.yaml")
        simulator.await_active()
        simulator.ctl("set-counter", "leaf1[3]", "rcv_errors", 500)
        simulator.ctl("grow-counter", "leaf1[3]", "rcv_errors", 10)
        simulator.ctl("grow-counter", "leaf2[1]", "xmit_data", 10**9)
        simulator.await_text("leaf2", CLIENT, "opapaquery",
                             *"-o focusPorts -g All -Q utilization:GT:500 -S 0 -r 1".split())
        yield simulator


def ask(fabric, query):
    done = fabric.run(CLIENT, "opapaquery", "-o", *query.split())
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_pa_answers_opapaquery(fabric):
    port = f"-l {fabric.lid('leaf1')} -P 3"
    for query, pattern in {
        "classPortInfo": "Capability: 0x3d00",
        "groupList": "Group 3: SWs",
        "pmConfig": "Sweep Interval: 1 sec",
        "imageInfo": "Num SW Ports: 108  HFI Ports: 32\nNum SWs: 12  Links: 64  SMs: 1\n"
                     "Num NoResp Nodes: 0 .*Name: node00000",
        "groupInfo -g SWs": r"internal ports: 76 .*external ports: 32 .* Max +[6-9]\d{3} ",
        "groupNodeInfo -g All -D leaf1": "Number nodes: 1\n.*ports: 0-8",
        "groupLinkInfo -g All": "Number links: 64\n.* 64:LID",
        "focusPorts -g All -f integrity -S 0 -r 70": r"Number links: 70\n.{0,300}leaf1",
        "focusPorts -g HFIs -f utilhigh -S 0 -r 1": "node00008.*leaf2",
        "focusPorts -g All -f norespport -S 0 -r 9": "No Focus Ports Records",
        f"portCounters {port}": r"Rcv Errors +[5-9]\d\d",
        "vfList": "VF 1: Default\n VF 2: Admin",
        "vfInfo -V Default": "NumPorts: 140 ",
        "vfConfig -V Admin": "Number ports: 140\n",
        "vfFocusPorts -V Default -f utilhigh -S 0 -r 1": "leaf2",
        "vfFocusPorts -V Default -f vfutilhigh -S 0 -r 1": "leaf2",
        f"vfPortCounters -V Default {port}": "VF name: [Dd]efault",
    }.items():
        text = ask(fabric, query)
        assert re.search(pattern, text, re.S), f"{query}: {text[:900]}"

    # This table takes several packets, and every record must come out whole.
    members = re.findall(r"GUID:0x0002c903\w{8}  NodeDesc: (?:leaf\d|spine\d|node\d{5} mlx5_0)\n",
                         ask(fabric, "groupConfig -g All"))
    assert len(members) == 140

    frozen = re.search(r"ImageNumber: (\w+)", ask(fabric, "freezeImage -n 0"))[1]
    ask(fabric, f"renewImage -n {frozen}")
    moved = re.findall(r"ImageNumber: (\w+)", ask(fabric, f"moveFreeze -n {frozen} -m 0"))[-1]
    ask(fabric, f"releaseImage -n {moved}")
    assert fabric.run(CLIENT, "opapaquery", "-o", "renewImage", "-n", moved).returncode == 1

    fabric.ctl("silence", "node00005")
    fabric.await_text("Num NoResp Nodes: 1  NoResp Ports: 1", CLIENT, "opapaquery", "-o",
                      "imageInfo")


def test_pa_recalls_an_earlier_run(folder):
    with Simulator("fattree2:8", folder, "--omnipath") as fabric:
        (folder / "policy.yaml").write_text("pm: {interval: 200ms}\n")
        first = fabric.maism("--policy", "policy.yaml")
        fabric.await_active()
        query = f"portCounters -l {fabric.lid('leaf1')} -P 3 -d 1"
        fabric.await_text("Rcv Errors", CLIENT, "opapaquery", "-o", *query.split(), "-O", "-1")
        fabric.ctl("grow-counter", "leaf1[3]", "rcv_errors", 100)
        fabric.await_text("leaf1", CLIENT, "opapaquery",
                          *"-o focusPorts -g All -Q integrity:GT:0 -S 0 -r 1".split())
        time.sleep(1)
        then = time.strftime("%Y-%m-%d %H:%M:%S")
        time.sleep(.5)
        fabric.ctl("grow-counter", "leaf1[3]", "rcv_errors", 0)
        first.terminate()
        first.wait(30)
        time.sleep(1)
        fabric.maism("--policy", "policy.yaml")
        fabric.await_text("Rcv Errors", CLIENT, "opapaquery", "-o", *query.split())
        done = fabric.run(CLIENT, "opapaquery", "-o", *query.split(), "--end", then)
        assert re.search(r"Rcv Errors +[1-9]", done.stdout), done.stdout + done.stderr


def test_pa_serves_opareport(fabric):
    def report(*flags):
        return fabric.run(CLIENT, "opareport", "-c", PEERS / "etc/opa/opamon.conf", *flags).stdout

    text = report("-o", "errors")
    assert "64 of 64 Links Checked, 1 Errors found" in text
    assert re.search(r"3 SW +leaf1\n\s+RcvErrors: \d+ Exceeds", text), text
    fabric.ctl("grow-counter", "leaf1[3]", "rcv_errors", 0)

    def clear_holds():
        report("-o", "none", "--clearall")
        return "64 Links Checked, 0 Errors found" in report("-o", "errors")

    eventually(clear_holds, "the clear to hold")


def test_pa_serves_opatop(fabric):
    fabric.ctl("degrade", "leaf3[6]", "2x25G")
    with Terminal(*fabric.command(CLIENT, "opatop", "-i", 1)) as terminal:
        terminal.await_text("Link:    64")
        for keys, text in (("0", "Rate Min:  50g  Max: 100g"), ("P", "Group BW Util: All"),
                           ("D", "leaf2"), ("P0\n", "Port Stats: All"),
                           ("uuuS", "Group Ctg Stats"), ("D", "leaf1"),
                           ("uuC", "Group Config: All"), ("uuP", "PM Config:"),
                           ("uI", "Image Info:"), ("uV", "Admin"), ("0P", "VF BW Util"),
                           ("r", "Hist"), ("L", "Live")):
            terminal.type(keys)
            terminal.await_text(text)


def test_pa_keeps_a_hostile_name_as_text(fabric):
    fabric.ctl("rename", "leaf1", "\x1b[2J" + "é" * 30)
    fabric.await_text("NodeDesc: ?[2J" + "é" * 29 + "\n", CLIENT, "opapaquery", "-o", "groupConfig",
                      "-g", "SWs")
