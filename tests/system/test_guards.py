"""Congestion control and quarantine on an imported policy, beside the stock managers."""
import re

import pytest

from system.rig import MAISM, capture, eventually
from system.simrig import Simulator

NODES = "node00000", "node00003", "node00006", "leaf1", "spine0"
XML = "node00000.opa-fm.xml"
OPENSM_CONF = f"""congestion_control TRUE
cc_sw_cong_setting_control_map 0x1F
cc_sw_cong_setting_victim_mask 0xFFF6
cc_sw_cong_setting_credit_mask 0x8
cc_sw_cong_setting_threshold 0x0C
cc_sw_cong_setting_packet_size 8
cc_sw_cong_setting_credit_starvation_threshold 0x03
cc_sw_cong_setting_credit_starvation_return_delay 2:300
cc_sw_cong_setting_marking_rate 1000
cc_ca_cong_setting_port_control 0x0001
cc_ca_cong_setting_control_map 0x0015
cc_ca_cong_setting_ccti_timer 0 150
cc_ca_cong_setting_ccti_timer 1 99
cc_ca_cong_setting_ccti_timer 4 75
cc_ca_cong_setting_ccti_increase 0 1
cc_ca_cong_setting_ccti_increase 2 3
cc_ca_cong_setting_trigger_threshold 4 2
cc_ca_cong_setting_ccti_min 2 1
cc_cct {",".join(f"{step % 4}:{7 * step}" for step in range(70))}
"""


def lid_of(fabric, node):
    return fabric.ctl("show", node)["ports"][0]["lid"]


def imported(fabric, *words):
    done = capture(MAISM, "import", *words)
    assert done.returncode == 0, done.stderr
    assert not re.search("congestion|LinkPolicy|Predefined", done.stderr, re.I)
    (fabric.folder / "policy.yaml").write_text(done.stdout)
    return fabric.folder / "policy.yaml"


def replace_manager(fabric, stock, policy):
    """On devices that have lost all they were told. It returns when they hold the policy."""
    stock.kill()
    stock.wait()
    for node in NODES:
        fabric.ctl("reboot", node)
    assert fabric.ctl("refusals")["refused"] == 0
    fabric.maism("--policy", policy, host=1)
    fabric.await_text("on at 14 of 14", 1, MAISM, "status", "--socket", fabric.control_socket(1))


def output(fabric, *argv):
    done = fabric.run(2, *argv)
    assert done.returncode == 0, done.stderr
    return done.stdout


def infiniband_settings(fabric):
    return {(node, what): re.sub(r"Lid \d+", "", output(fabric, "ibccquery", what,
                                                        lid_of(fabric, node)))
            for node in NODES for what in ["CI", *(["CS", "CT"] if "node" in node else ["SS"])]}


def test_ibccquery_reads_the_same_as_under_opensm(folder):
    conf = folder / "opensm.conf"
    conf.write_text(OPENSM_CONF)
    with Simulator("fattree2:4", folder) as fabric:
        stock = fabric.opensm("-F", conf)
        eventually(lambda: fabric.ctl("stats")["congestion_sets"] >= 6 + 8 * 3, "OpenSM's Sets")
        theirs = infiniband_settings(fabric)
        assert re.search(r"^Threshold:\.*0x0c", theirs["leaf1", "SS"], re.M)
        assert re.search(r"CCT_Multiplier:\.*483", theirs["node00003", "CT"])
        replace_manager(fabric, stock, imported(fabric, "opensm", "--conf", conf))
        assert infiniband_settings(fabric) == theirs
        assert fabric.ctl("refusals")["refused"] == 0


def omnipath_settings(fabric):
    of_hosts, of_switches = ["hficongset", "hficongcon"], ["swcongset", "swportcong"]
    kinds = {"node": of_hosts, "leaf": of_switches, "spin": of_hosts + of_switches}
    held = {(node, what): output(fabric, "opasmaquery", "-o", what, "-l", lid_of(fabric, node))
            for node in NODES for what in ["conginfo", *kinds[node[:4]]]}
    held |= {("SA", what): re.sub(r"LID:? +\w+", "", output(fabric, "opasaquery", "-o", what,
                                                            "-l", lid_of(fabric, node)))
             for node in ("node00003", "leaf1") for what in kinds[node[:4]]}
    return held | {(node, "lanes"): re.findall(
        r"LinkWidthDnGrd.*", output(fabric, "opasmaquery", "-o", "portinfo", "-m", 1,
                                    "-l", lid_of(fabric, node))) for node in NODES}


def turn_on(section, **values):
    """Edits opafm.xml: the last such section of the first instance, or else the common one."""
    def edit(xml):
        start = xml.rindex(f"<{section}>", 0, xml.index("</Fm>"))
        rest = xml[start:]
        for tag, value in ({"Enable": 1} | values).items():
            rest = re.sub(f"<{tag}>[^<]*", f"<{tag}>{value}", rest, count=1)
        return xml[:start] + rest

    return edit


@pytest.mark.parametrize("values, settings", [
    ({}, {}),
    ({"Threshold": 11, "MarkingRate": 300, "VictimMarkingEnable": 0, "Timer": 77, "Limit": 200,
      "DesiredMaxDelay": 2500000}, {"MaxMTU": 4096, "MaxDroppedLanes": 2})])
def test_opasmaquery_reads_the_same_as_under_opa_fm(folder, values, settings):
    with Simulator("fattree2:4", folder, "--omnipath") as fabric:
        stock = fabric.opa_fm(edit=turn_on("CongestionControl", **values), **settings)
        eventually(lambda: fabric.ctl("stats")["congestion_sets"] >= 6 + 10 * 2, "opa-fm's Sets")
        theirs = omnipath_settings(fabric)
        assert re.search(rf"Threshold: +{values.get('Threshold', 8)}", theirs["leaf1", "swcongset"])
        replace_manager(fabric, stock, imported(fabric, "opa-fm", folder / XML))
        assert omnipath_settings(fabric) == theirs
        assert fabric.ctl("refusals")["refused"] == 0


def inactive_hosts(fabric):
    return [host for host in range(8)
            if fabric.ctl("show", f"node{host:05d}")["ports"][0]["state"].lower() != "active"]


def test_the_same_links_stay_inactive_as_under_opa_fm(folder):
    plan = folder / "plan.xml"
    with Simulator("fattree2:4", folder, "--omnipath") as fabric:
        first = fabric.maism()
        fabric.await_active()
        plan.write_text(output(fabric, "opareport", "-o", "topology"))
        first.kill()
        first.wait()
        fabric.ctl("spoof", "node00003", "0x0011750100000abc")
        fabric.ctl("degrade", "node00004", "2x25G")
        fabric.ctl("replace", "node00006", "0x0011750100000def")
        fabric.ctl("reboot", "node00003")
        enable = turn_on("PreDefinedTopology", TopologyFilename=plan)
        stock = fabric.opa_fm(edit=lambda xml: enable(xml).replace("GUID>Warn", "GUID>Enabled"),
                              UndefinedLink="Enabled")
        question = "opasaquery", "-o", "quarantine"
        fabric.await_text("0011750100000def", 2, *question, seconds=20)
        assert inactive_hosts(fabric) == [3, 4, 6]
        theirs = output(fabric, *question)
        stock.kill()
        stock.wait()
        fabric.maism("--policy", imported(fabric, "opa-fm", folder / XML), host=1)
        fabric.await_text("too slow", 1, MAISM, "status", "--socket", fabric.control_socket(1))
        fabric.await_text("0011750100000def", 2, *question, seconds=20)
        assert sorted(output(fabric, *question).splitlines()) == sorted(theirs.splitlines())
        assert inactive_hosts(fabric) == [3, 4, 6]
