"""A policy in force on the strict simulator, as stock tools see it."""
import json
import re

import pytest

from system.rig import MAISM, ROOT, capture, eventually
from system.simrig import Simulator

TENANTS = (ROOT / "config/examples/tenants.yaml").read_text()
RED, OTHER_RED, BLUE, SERVER = 2, 3, 4, 1


@pytest.fixture
def fabric(folder):
    with Simulator("fattree2:4", folder) as simulator:
        yield simulator
        for process in simulator.processes[1:]:
            print(simulator.output(process)[-4000:])


def start(fabric, policy, keys="version: 1"):
    (fabric.folder / "keys.yaml").touch(0o600)
    (fabric.folder / "keys.yaml").write_text(keys)
    (fabric.folder / "policy.yaml").write_text(policy)
    daemon = fabric.maism("--policy", "policy.yaml")
    fabric.await_active()
    fabric.await_text("NodeRecord", 0, "saquery", "NR")
    return daemon


def ask(fabric, *words):
    return capture(MAISM, *words, "--socket", fabric.control_socket(), cwd=fabric.folder)


def path(fabric, source, destination):
    return fabric.run(source, MAISM, "query", "path", f"lid={fabric.lid(source)}",
                      f"to_lid={fabric.lid(destination)}", "--json")


def keys_of(fabric, host):
    table = fabric.run(host, "smpquery", "-D", "pkeys", "0").stdout
    return set(re.findall(r"0x\w{4}", table)) - {"0x0000"}


def test_tenants_get_no_path_to_each_other(fabric):
    start(fabric, TENANTS)
    assert json.loads(path(fabric, RED, OTHER_RED).stdout)[0]["pkey"] == "0x8010"
    assert json.loads(path(fabric, SERVER, BLUE).stdout)[0]["pkey"] == "0x8100"
    assert json.loads(path(fabric, RED, BLUE).stdout) == []
    nodes = fabric.run(RED, MAISM, "query", "node").stdout
    assert "node00003" in nodes and "node00004" not in nodes


def test_a_dry_run_names_the_losers_and_a_typo_changes_nothing(fabric):
    start(fabric, TENANTS)
    policy = fabric.folder / "policy.yaml"
    without = TENANTS.replace(", 0x0002c903000000a1", "") + "subnet: {lmc: 1}\n"
    policy.write_text(without)
    report = ask(fabric, "reload", "--dry-run").stdout
    assert "partition red (0x0010):\n  1 port loses it: node00003" in report
    assert "subnet.lmc: not set -> 1 (needs a restart)" in report

    policy.write_text(without.replace("partitions:", "partitons:"))
    assert 'did you mean "partitions"?' in ask(fabric, "reload").stderr
    status = ask(fabric, "status")
    assert status.returncode == 1 and "refused" in status.stdout
    assert keys_of(fabric, OTHER_RED) == {"0x8010", "0x0100", "0x7fff"}

    policy.write_text(without)
    assert json.loads(ask(fabric, "reload", "--json").stdout)["applied"]
    eventually(lambda: keys_of(fabric, OTHER_RED) == {"0x7fff"}, "the keys to go")


def test_qos_tables_arrive_and_paths_follow_the_rules(fabric):
    example = (ROOT / "config/examples/qos.yaml").read_text()
    start(fabric, example.replace("oss[01-16]", "node00001"))
    assert [json.loads(path(fabric, RED, to).stdout)[0]["sl"] for to in (SERVER, BLUE)] == [1, 0]
    for target in (["0"], ["0,1", "3"]):
        assert "| 0| 1| 2| 0|" in fabric.run(RED, "smpquery", "-D", "sl2vl", *target).stdout
        tables = fabric.run(RED, "smpquery", "-D", "vlarb", *target).stdout
        rows = [[int(cell, 16) for cell in re.findall(r"0x\w+", line)][:2]
                for line in re.findall(r"^(?:VL|WEIGHT) *:.*", tables, re.M)]
        assert rows == [[0, 1], [149, 64], [2, 0], [64, 0]], tables


def test_only_the_m_key_opens_a_device_and_it_is_never_shown(fabric):
    daemon = start(fabric, "keys: {file: keys.yaml}", "m_key: 0xc0ffee\nsm_key: 0xdecaf\n")
    disable = ["ibportstate", "-t", "200", "-D", "0,1", "3", "disable"]
    fabric.run(RED, *disable)
    assert fabric.ctl("links")["links"] == 16 and fabric.all_active()
    fabric.run(RED, disable[0], "-y", "0xc0ffee", *disable[1:])
    assert fabric.ctl("links")["links"] == 15

    (fabric.folder / "keys.yaml").write_text("m_key: 0xc0ffef\nsm_key: 0xdecaf\n")
    said = [ask(fabric, *words).stdout for words in (
        ["reload", "--json"], ["status", "--json"], ["events"], ["metrics"], ["topology"])]
    said += [fabric.output(daemon), fabric.run(RED, "saquery", "PIR").stdout]
    assert "keys.file.m_key" in said[0]
    assert not re.search(f"c0ffe|decaf|{0xc0ffee}|{0xdecaf}", "".join(said), re.I)


def test_an_unlisted_opensm_cannot_take_the_fabric(fabric):
    start(fabric, "manager: {allowed: 0x0002c90300000071}\nkeys: {file: keys.yaml}", "m_key: 7")
    fabric.opensm("-p", 15, host=5)
    eventually(lambda: "not among the managers" in ask(fabric, "events").stdout, "the stranger")
    assert ask(fabric, "handover").returncode == 1
    assert "0x2c90300000071" in fabric.run(RED, "sminfo").stdout
    assert json.loads(ask(fabric, "status", "--json").stdout)["role"] == "master"


def test_opensm_starts_from_an_export_and_changes_nothing(fabric):
    daemon = start(fabric, TENANTS + "subnet: {pinned_lids: {0x0002c90300000091: 77}}\n"
                   "keys: {file: keys.yaml}\n", "m_key: 0xc0ffee")
    before = [(fabric.lid(host), keys_of(fabric, host)) for host in range(8)]
    assert ask(fabric, "export", "opensm", "--out", "back").returncode == 0
    assert "--force" in ask(fabric, "export", "opensm", "--out", "back").stderr
    back = fabric.folder / "back"
    assert (back / "guid2mkey").stat().st_mode & 0o077 == 0
    daemon.terminate()
    daemon.wait()

    # One host forgets everything, and the others are locked: OpenSM has only the files to go by.
    fabric.ctl("reboot", "node00002")
    opensm = fabric.start(0, "opensm", "-F", "/dev/null", "-f", back / "log", "-o", "-x",
                          "-P", back / "partitions.conf", OSM_CACHE_DIR=str(back))
    assert opensm.wait(60) == 0 and fabric.all_active()
    assert "PARSE" not in (back / "log").read_text()
    assert [(fabric.lid(host), keys_of(fabric, host)) for host in range(8)] == before
    assert fabric.lid(RED) == 77
