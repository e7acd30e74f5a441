"""maism on an imported policy gives what stock opa-fm gives on the file.

OPA_FM_SEEDS=100-199 tries those seeds in place of the usual few.
"""
import itertools
import json
import os
import re

import pytest

from system.opafm_sites import SERVICES, Site
from system.rig import MAISM, PEERS, capture, eventually
from system.simrig import Simulator
from system.test_omnipath import named_fields, split

FIRST, LAST = map(int, os.environ.get("OPA_FM_SEEDS", "1-3").split("-"))
NODES = [*[f"node{host:05d}" for host in range(8)], "leaf0", "leaf1", "leaf2", "spine1"]
LIMITED_HOST, SOURCE = "node00005", "node00003"
# What may differ, once the import has said so.
ANNOUNCED = {"another key at index 0": "index 0", "MaxMTU or MaxRate no longer": "path (mtu|rate)",
             "the manager is now a limited member": "node00000"}
STOCK = PEERS / "usr/lib/opa-fm"


def query(fabric, *words):
    done = fabric.run(0, MAISM, "query", *words, "--json")
    assert done.stdout or "no " in done.stderr, done.stderr
    return json.loads(done.stdout or "[]")


def devices(fabric, nodes):
    for name, node in nodes.items():
        port = node["ports"][0]
        yield ("index 0", name), port["pkeys"].get("0")
        yield ("keys", name), sorted(port["pkeys"].values())
    fields = named_fields("PORT")
    for name, place, wanted in (("node00003", 0, ["LMC", "PREFIX"]), ("leaf1", 1, ["HOQ", "STALL"]),
                                ("leaf1", 4, ["HOQ"])):
        info = split("PortInfo", nodes[name]["ports"][place]["port_info"], fields, {})
        yield from (((field, name, place), value) for field, value in info.items()
                    if any(word in field for word in wanted))
    info = split("SwitchInfo", nodes["leaf1"]["switch_info"], named_fields("SWITCH"), {})
    yield from (((field,), value) for field, value in info.items() if "LIFE" in field)
    yield ("priority",), [manager["priority"] for manager in query(fabric, "sm")]


def groups(fabric):
    for group in query(fabric, "group"):
        for field in "pkey", "sl", "mtu_bytes", "rate_gbps", "qkey", "traffic_class":
            yield (f"group {field}", group["mgid"]), group[field]


def paths(fabric, nodes):
    """The first path to each other host, for each key and service, or for none."""
    hosts = {node["ports"][0]["lid"]: name for name, node in nodes.items()
             if "node" in name and name != SOURCE}
    port = nodes[SOURCE]["ports"][0]
    keys = {f"pkey={int(key, 16) | 0x8000:#x}" for key in port["pkeys"].values()}
    services = [f"service_id={service:#x}" for service in SERVICES]
    for wishes in itertools.product([*sorted(keys), None], [*services, None]):
        for path in reversed(query(fabric, "path", f"lid={port['lid']}", *filter(None, wishes))):
            if host := hosts.get(path["to_lid"]):
                mask = 0x7FFF if wishes[0] else 0xFFFF
                yield ("path pkey", host, *wishes), int(path["pkey"], 16) & mask
                for field in "sl", "mtu_bytes", "rate_gbps":
                    yield (f"path {field}", host, *wishes), path[field]


def given_by(start, folder):
    with Simulator("fattree2:4", folder, "--omnipath") as fabric:
        fabric.ctl("management", LIMITED_HOST, "off")
        manager = start(fabric)
        eventually(lambda: manager.poll() is not None or fabric.all_active(), "the bring-up")
        assert manager.poll() is None, fabric.output(manager)
        fabric.await_text("to_lid", 0, MAISM, "query", "path", SOURCE, "pkey=0x7fff", "--json")
        nodes = {name: fabric.ctl("show", name) for name in NODES}
        return dict([*devices(fabric, nodes), *groups(fabric), *paths(fabric, nodes)])


def write_site(fabric, seed, file):
    """The seed's first file that opa-fm takes."""
    nodes = [fabric.ctl("show", name) for name in NODES]
    site = Site(seed, [(int(node["guid"], 16), int(node["ports"][0]["guid"], 16))
                       for node in nodes])

    def taken():
        file.write_text(site.xml())
        return capture(STOCK / "bin/config_check", "-c", file).returncode == 0

    eventually(taken, "a file that opa-fm takes", step=0)


def is_given(what, value):
    """opa-fm has no path for a service that is not carried, and no lifetime for a VL not in use."""
    return not (what.startswith("path") and value is None or "HOQ" in what and value == 31)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_a_generated_file_means_what_it_meant(seed, folder):
    file, policy = folder / "opafm.xml", folder / "policy.yaml"

    def stock(fabric):
        write_site(fabric, seed, file)
        return fabric.start(0, STOCK / "runtime/sm", "-e", "sm_0", "-X", file)

    theirs = given_by(stock, folder)
    imported = capture(MAISM, "import", "opa-fm", file)
    print(file.read_text().replace("\n", ""), imported.stdout, sep="\n")
    assert imported.returncode == 0, imported.stderr
    policy.write_text(imported.stdout)
    assert capture(MAISM, "check", "--omnipath", policy).returncode == 0
    ours = given_by(lambda fabric: fabric.maism("--policy", policy), folder)
    differences = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs
                   if ours.get(key) != theirs.get(key) and is_given(key[0], theirs.get(key))}
    excused = [pattern for words, pattern in ANNOUNCED.items() if words in imported.stderr]
    if "SWE0" in file.read_text():  # it stands for every switch here, and leaves have a base port 0
        differences = {key: (mine, other) for key, (mine, other) in differences.items()
                       if not (key[0] == "keys" and "leaf" in key[1] and set(mine) > set(other))}
    samples = {(key[0], *[part is None for part in key[2:]]): (key, values)
               for key, values in differences.items()
               if not any(re.search(pattern, str(key)) for pattern in excused)}
    assert not samples, "\n".join(map(str, samples.values()))
