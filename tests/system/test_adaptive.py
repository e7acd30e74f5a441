"""Adaptive routing by the real program, judged by its own commands and Omni-Path's stock tools."""
import json
import re

from system.rig import MAISM, capture, eventually
from system.simrig import Simulator

POLICY = "version: 1\nrouting: {adaptive: true}\n"


def start(fabric, folder):
    (folder / "policy.yaml").write_text(POLICY)
    fabric.maism("--policy", folder / "policy.yaml")


def await_groups(fabric):
    """Each of 4 leaves has a group for the 6 hosts of the others."""
    eventually(lambda: fabric.ctl("adaptive", "show")["entries"] >= 24, "the port groups")


def verify(fabric):
    return json.loads(fabric.run(1, MAISM, "verify", "--json").stdout)


def test_commands_show_every_way(folder):
    with Simulator("fattree2:4", folder, "--watch") as fabric:
        def ask(*words):
            return capture(MAISM, *words, "--socket", fabric.control_socket()).stdout

        start(fabric, folder)
        await_groups(fabric)
        eventually(lambda: "on in 6 of 6 switches" in ask("status"), "the status")
        assert "maism_routes_adaptive_switches 6" in ask("metrics")
        others = ask("trace", "node00000", "node00007").split("may also take these cables:")[1]
        assert len(re.findall(r"^ *[23] ", others, re.M)) == 2
        report = verify(fabric)
        assert report["sound"] and report["adaptive_switches"] >= 4
        assert fabric.ctl("verdict")["ok"] and fabric.ctl("refusals")["refused"] == 0


def test_opareport_follows_the_groups_of_both_managers(folder):
    with Simulator("fattree2:4", folder, "--omnipath", "--watch") as fabric:
        def alternates(*source):
            said = fabric.run(7, "opareport", "-q", *source, "-o", "validatepgs").stdout
            found = re.search(r"Alternate Routes Tested: (\d+)", said)
            return found and "ERROR" not in said and int(found[1])

        stock = fabric.opa_fm(host=2, edit=lambda xml: re.sub(
            r"(<AdaptiveRouting>.*?<Enable>)0", r"\g<1>1", xml, count=1, flags=re.S))
        fabric.await_active()
        await_groups(fabric)
        eventually(lambda: alternates("-m"), "opa-fm's groups")
        assert verify(fabric)["adaptive_switches"] >= 4
        stock.kill()
        stock.wait()

        start(fabric, folder)
        fabric.await_text("on in 6 of 6", 0, MAISM, "status", "--socket", fabric.control_socket())
        eventually(lambda: alternates() and alternates() == alternates("-m"), "the SA's records")
        assert verify(fabric)["sound"] and fabric.ctl("refusals")["refused"] == 0


def test_a_trace_of_too_many_ways_is_refused(folder):
    with Simulator("fattree3:8", folder) as fabric:
        def trace(*ends):
            return capture(MAISM, "trace", *ends, "--socket", fabric.control_socket())

        start(fabric, folder)
        far = "node00[096-127]"
        eventually(lambda: "20,000 adaptive hops" in trace("node000[00-31]", far).stderr,
                   "the refusal", 60, 1)
        assert trace("node00000", far).returncode == 0
