"""A fabric under an imported policy looks as it does under OpenSM with the files themselves.

MAISM_OPENSM_SEEDS=100-400 tries those seeds in place of the usual few.
"""
import json
import os
import re
import signal

import pytest

from system.opensm_files import PKEYS, QOS_CLASSES, SERVICES, SWITCHES, Site
from system.rig import MAISM, capture, eventually
from system.simrig import Simulator, host_name

FIRST_SEED, LAST_SEED = map(int, os.environ.get("MAISM_OPENSM_SEEDS", "0-3").split("-"))
QUESTIONS = [[], ["sl=2"], ["raw=1"], *([f"pkey={pkey | 0x8000}"] for pkey in PKEYS),
             *([f"service_id={service}"] for service in SERVICES),
             *([f"qos_class={number}", "pkey=0x11"] for number in QOS_CLASSES)]
PORT_FIELDS = ("GidPrefix", "LMC", "OperVLs", "SubnetTimeout", "LocalPhysErr", "OverrunErr")


def query(fabric, host, *words):
    done = fabric.run(host, MAISM, "query", *words, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def keys(fabric):
    for node in [*map(host_name, range(8)), *map(hex, SWITCHES)]:
        table = fabric.ctl("show", node)["ports"][0]["pkeys"]
        yield ("keys", node), (table.get("0"), sorted(table.values()))


def groups(fabric):
    for host in range(8):
        for group in query(fabric, host, "group"):
            yield ("group", host, group["mgid"]), [group[field] for field in (
                "pkey", "qkey", "sl", "mtu_bytes", "rate_gbps", "traffic_class", "flow_label")]


def paths(fabric):
    """Between different nodes: OpenSM gives a limited member no path to itself."""
    for question in QUESTIONS:
        for path in query(fabric, 0, "path", *question):
            if path["name"] != path["to_name"]:
                yield ("path", *question, path["name"], path["to_name"]), [
                    path[field] for field in ("pkey", "sl", "mtu_bytes", "rate_gbps",
                                              "lifetime_seconds")]


def ports(fabric, qos):
    """A host's port, and its switch's ports to a host and to a spine."""
    for route, *number in ["0"], ["0,1", 1], ["0,1", 3]:
        def ask(what):
            return fabric.run(1, "smpquery", "-D", what, route, *number).stdout

        info = dict(re.findall(r"^(\w+):\.*(.*)", ask("portinfo"), re.M))
        fields = (("OperVLs", "HoqLife") if number else PORT_FIELDS) + ("VLHighLimit",) * qos
        yield ("port", route, *number), {field: info[field] for field in fields}
        if qos:
            yield ("sl2vl", route, *number), ask("sl2vl").splitlines()[-1]
            rows = [re.findall(r"0x\w+", row) for row in re.findall(r"^[VW].*", ask("vlarb"), re.M)]
            yield ("vlarb", route, *number), [
                [entry for entry in zip(*table) if entry[1] != "0x0"]
                for table in (rows[:2], rows[2:])]


def survey(folder, start, qos):
    folder.mkdir()
    with Simulator("fattree2:4", folder) as fabric:
        start(fabric)
        fabric.await_active()
        fabric.await_text("node00007", 0, MAISM, "query", "node")
        return dict([*keys(fabric), *groups(fabric), *paths(fabric), *ports(fabric, qos)])


def run_opensm(fabric, log, flags):
    """Until its second sweep, which may make groups that the first could not."""
    def sweeps():
        return log.exists() and log.read_text().count("SUBNET UP")

    opensm = fabric.start(0, "opensm", "-d2", "-f", log, *flags, OSM_CACHE_DIR=str(fabric.folder),
                          OSM_TMP_DIR=str(fabric.folder))
    eventually(sweeps, "OpenSM's first sweep")
    opensm.send_signal(signal.SIGHUP)
    eventually(lambda: sweeps() > 1, "its second")


def compare(folder, conf, partitions, qos_policy, qos):
    ours, theirs = [], ["-P", folder / "none", "-Y", folder / "none"]
    for flag, their_flag, text in (("--conf", "-F", conf), ("--partitions", "-P", partitions),
                                   ("--qos-policy", "-Y", qos_policy)):
        if text is not None:
            print(text)
            (folder / flag[2:]).write_text(text)
            ours += [flag, folder / flag[2:]]
            theirs += [their_flag, folder / flag[2:]]
    done = capture(MAISM, "import", "opensm", *ours, "--accept-loss")
    print(done.stderr, done.stdout)
    (folder / "policy").write_text(done.stdout)
    stock = survey(folder / "theirs", lambda sim: run_opensm(sim, folder / "log", theirs), qos)
    rejected = re.findall(r".*(?:ERR AC(?:0[35]|1[0-3])|PARSE ERROR).*",
                          (folder / "log").read_text())
    if rejected and done.returncode and "OpenSM rejects" in done.stderr:
        return
    if any("two full members" in line for line in rejected):
        pytest.skip("only the fabric tells that OpenSM rejects this QoS policy")
    assert done.returncode == 0 and capture(MAISM, "check", folder / "policy").returncode == 0
    mine = survey(folder / "ours", lambda fabric: fabric.maism("--policy", folder / "policy"), qos)
    differences = [f"{key}: {mine.get(key)}, but OpenSM gives {stock.get(key)}"
                   for key in stock | mine if mine.get(key) != stock.get(key)]
    assert not differences and not rejected, "\n".join(rejected + differences[:12])


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_random_files_mean_what_they_mean_to_opensm(folder, seed):
    site = Site(seed)
    compare(folder, site.conf, site.partitions, site.qos_policy, site.qos)
