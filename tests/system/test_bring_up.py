"""The daemon on ibsim, through the real libibumad, judged by the stock tools."""
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from system.rig import MAISM, ROOT, capture, eventually


def assert_routed(fabric):
    """ibtracert follows the switches' own tables, and `verify` judges what dump_fts reads."""
    lids = sorted(set(fabric.lids().values()))
    assert 0 not in lids and len(lids) == len(fabric.hosts) + len(fabric.switches)
    for source, target in zip(lids, reversed(lids)):
        traced = fabric.run(0, "ibtracert", source, target)
        assert traced.returncode == 0, traced.stdout + traced.stderr
    for name, tool in (("topo", "ibnetdiscover"), ("lfts", "dump_fts")):
        (fabric.folder / name).write_text(fabric.run(0, tool).stdout)
    verdict = capture(MAISM, "verify", "--strict", fabric.folder / "topo", fabric.folder / "lfts")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def entries_out_of(fabric, switch, port):
    lid = fabric.lids()[int(switch[2:], 16)]
    table = fabric.run(0, "ibroute", lid).stdout
    assert "valid lids dumped" in table
    return len(re.findall(rf"^0x\w+ {port:03d} : \(Channel", table, re.M))


@pytest.mark.parametrize("topology", ["fattree2:6", "fattree3:4,drop-links=0.1", "torus:5:1",
                                      "random:12:4:1"])
def test_once_brings_every_link_up(ibsim, topology):
    fabric = ibsim(topology)
    assert fabric.maism("--once", "--vls", 1).wait() == 0
    assert fabric.all_active()
    assert_routed(fabric)


def test_a_ring_is_sound_on_the_lanes_that_it_gets_by_default(ibsim):
    fabric = ibsim("torus:5:1")
    master = fabric.maism("--once")
    assert master.wait() == 0 and "on 2 lanes" in master.output()
    verdict = fabric.run(1, MAISM, "verify", "--strict")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


def test_lids_that_opensm_gave_are_kept(ibsim):
    fabric = ibsim("fattree2:4")
    fabric.opensm("-o", host=3).wait()
    lids = fabric.lids()
    assert fabric.maism("--once").wait() == 0
    assert fabric.lids() == lids
    assert_routed(fabric)


def test_a_cut_cable_is_repaired_and_logged(ibsim):
    fabric = ibsim("fattree2:6")
    master = fabric.maism()
    fabric.await_active()
    fabric.console(f'Unlink "{fabric.switches[2]}"[5]')
    eventually(lambda: "routes are up to date" in master.output(), "the repair")
    assert len(re.findall(r"leaf2\[5\].* is down", master.output())) == 1
    assert_routed(fabric)


def test_drain_and_undrain(ibsim):
    fabric = ibsim("fattree2:6")
    master = fabric.maism()
    fabric.await_active()
    assert entries_out_of(fabric, fabric.switches[2], 5)
    drained = master.command("drain", "leaf2[5]")
    assert (drained.returncode, drained.stdout) == (0, "leaf2[5] <-> spine1[3] is drained\n")
    assert not entries_out_of(fabric, fabric.switches[2], 5)
    assert "leaf2[5] <-> spine1[3] is drained" in master.command("status").stdout
    refused = master.command("drain", "leaf3")
    assert refused.returncode == 1 and re.search(r"--force.*node\[00009-00011\]", refused.stderr)
    assert json.loads(master.command("undrain", "spine1[3]", "--json").stdout)["complete"]
    assert master.status()["held"] == []
    assert master.command("port", "melt", "leaf2[5]").returncode == 2
    assert master.command("drain").returncode == 2
    assert_routed(fabric)


@pytest.mark.parametrize("flags", [[], ["--omnipath"], ["torus:4x4:1"]])
def test_demo(flags):
    shown = capture(MAISM, "demo", *flags)
    assert shown.returncode == 0, shown.stderr
    for text in ("the fabric is up", "Gb/s, MTU", " is down", "Packets arrived again"):
        assert text in shown.stdout


def test_demo_refuses_a_bad_topology():
    shown = capture(MAISM, "demo", "fattree9:4")
    assert shown.returncode == 1 and "fattree9" in shown.stderr


def test_the_commands_that_a_kept_demo_prints_work(folder):
    with subprocess.Popen([MAISM, "demo", "fattree2:4", "--keep"], stdout=subprocess.PIPE,
                          text=True) as demo:
        try:
            lines = iter(demo.stdout.readline, "")
            next(line for line in lines if "In another terminal" in line)
            script = "".join(iter(lambda: next(lines), "\n"))
            script = script.replace("maism top\n", "maism top --once\nmaism history node00001\n")
            tried = capture("bash", "-eO", "expand_aliases", "-c", script, cwd=folder)
        finally:
            demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert tried.returncode == 0, tried.stdout + tried.stderr
    assert "master" in tried.stdout and "spine1" in tried.stdout
    assert "<html" in (folder / "fabric.html").read_text()
    assert not Path(re.search(r"SIM=(\S+)/", script)[1]).exists()


def test_the_readme_commands_work():
    """Those that need no root and no hardware; `make deps` has been run by then."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    lines = [line.split("#")[0].strip() for block in blocks for line in block.splitlines()]
    assert lines[0] == "make deps demo"
    tried = [line for line in lines if line.startswith("build/bin/maism")]
    assert len(tried) >= 3
    for line in ["make demo", *tried]:
        done = capture("sh", "-c", line, cwd=ROOT, seconds=900)
        assert done.returncode == 0, f"{line}: {done.stderr}"
