"""Stock managers and tools on the simulator: they are what makes it trustworthy."""
import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from system.rig import MAISM, ROOT, capture, eventually
from system.simrig import Simulator

BROADCAST = "ff12:401b:ffff::ffff:ffff"


@pytest.fixture
def idle(tmp_path):
    with Simulator("fattree2:4", tmp_path) as fabric:
        yield fabric


@pytest.fixture
def managed(tmp_path):
    with Simulator("fattree2:4", tmp_path, "--ipoib", "--watch") as fabric:
        fabric.opensm()
        fabric.await_active()
        yield fabric


def test_opensm_brings_it_up_and_tables_arrive_whole(tmp_path):
    with Simulator("fattree2:8", tmp_path) as fabric:
        fabric.opensm()
        fabric.await_active()
        eventually(lambda: fabric.run(3, "saquery", "NR").stdout.count("NodeRecord dump") == 44,
                   "44 node records")
        assert fabric.run(3, "saquery", "LR").stdout.count("LinkRecord dump") == 128
        assert fabric.run(3, "iblinkinfo", "-l").stdout.count("Active/") == 128
        assert fabric.run(3, "ibtracert", fabric.lid(3), fabric.lid(31)).stdout.count("->") == 4
        for flow in ("c", "m -M1"):
            done = fabric.run(3, "osmtest", "-l", "osmtest.log", "-f", *flow.split())
            assert " PASS" in done.stdout, flow
        with ThreadPoolExecutor(16) as pool:
            found = pool.map(lambda host: fabric.run(host, "ibhosts").stdout, range(16))
        assert [text.count("Ca\t") for text in found] == [32] * 16
        assert fabric.ctl("refusals")["refused"] == 0


def test_opa_fm_brings_it_up_and_its_tools_agree(tmp_path):
    routes = "1892 Analyzed Routes\n0 Incomplete Route"
    with Simulator("fattree2:8", tmp_path, "--omnipath") as fabric:
        fabric.opa_fm()
        fabric.await_active()
        assert fabric.ctl("refusals")["refused"] == 0
        for text, *argv in [
            ("PortState:     Active", "opainfo"),
            ("HFIs: 32\nNumber of Switches: 12\nNumber of Links: 64",
             "opasaquery", "-o", "fabricinfo"),
            (routes, "opareport", "-m", "-o", "validateroutes"),
            (routes, "opareport", "-o", "validateroutes"),
            ("992 analyzed routes, 0 incomplete routes\nRoutes are deadlock free",
             "opareport", "-m", "-o", "validatecreditloops"),
            ("Links: 64  SMs: 1\nNum NoResp Nodes: 0", "opapaquery", "-o", "imageInfo"),
        ]:
            fabric.await_text(text, 31, *argv)
        assert (Path(fabric.ctl("host", "node00000")["root"]) / "var/lib/opa-fm/sm_0").is_socket()


def test_opensm_repairs_what_ctl_breaks(managed):
    far = managed.lid(7)
    assert managed.ctl("send", "node00000", far)["receivers"] == ["node00007 mlx5_0[1]"]
    assert eventually(lambda: managed.ctl("joined", "node00007", BROADCAST)["mlid"], "a join")

    managed.ctl("cut", "node00007")
    assert managed.ctl("links")["links"] == 15
    assert managed.try_ctl("send", "node00000", far).returncode == 1
    assert "State: Down" in managed.run(7, "ibstat").stdout
    managed.ctl("restore", "node00007")
    managed.await_active()
    assert "State: Active" in managed.run(7, "ibstat").stdout

    managed.ctl("reboot", "leaf3")
    managed.await_active()
    eventually(lambda: managed.ctl("send", "node00000", far)["ok"], "the route to return")
    assert managed.ctl("verdict")["watched_writes"] > 0

    managed.ctl("set-counter", "node00002", "symbol_errors", 77)
    assert "..77\n" in managed.run(1, "perfquery", managed.lid(2), 1).stdout


def test_a_silent_node_times_out(idle):
    query = ("smpquery", "-t", 20, "-D", "nodedesc", "0,1")
    assert "leaf0" in idle.run(0, *query).stdout
    idle.ctl("silence", "leaf0")
    assert idle.run(0, *query).returncode != 0
    idle.ctl("silence", "leaf0", "off")
    assert "leaf0" in idle.run(0, *query).stdout


def test_a_slow_node_answers_late(idle):
    query = ("-D", "nodedesc", "0,1")
    idle.ctl("delay", "all", 0.05, 0.01)
    idle.ctl("slow", "leaf0", 400.5, 16)
    assert "leaf0" in idle.run(0, "smpquery", "-t", 30000, *query).stdout
    idle.ctl("slow", "leaf0", 600000, 1)
    assert all(idle.run(0, "smpquery", "-t", 20, *query).returncode for _ in range(2))
    assert idle.ctl("refusals")["reasons"]["overflow"] > 0


def test_a_refusal_is_listed(idle):
    idle.run(0, "smpdump", "-D", "0,1", "0x15", "99")
    refusals = idle.ctl("refusals")
    assert refusals["refused"] == 1 and "leaf0" in refusals["latest"][0]
    assert "refused: 1\n" in idle.try_ctl("refusals").stdout


def test_one_manager_to_a_port(managed):
    second = managed.opensm()
    assert second.wait(60) is not None
    assert "Error from osm_opensm_bind" in managed.output(second)


def test_an_unplugged_adapter_leaves_sysfs(idle):
    assert idle.run(1, "ls", "/sys/class/infiniband").stdout == "mlx5_0\n"
    idle.ctl("unplug", "node00001")
    assert idle.run(1, "ls", "/sys/class/infiniband").stdout == ""
    idle.ctl("plug", "node00001")
    assert "mlx5_0" in idle.run(1, "ibstat", "-l").stdout


def test_maism_takes_its_adapter_back_and_keeps_others_off(idle):
    idle.maism()
    idle.await_active()
    second = idle.run(0, MAISM, "run", "--state-dir", "second", "--socket", "second.sock")
    assert second.returncode == 1 and "another subnet manager" in second.stderr
    idle.ctl("unplug", "node00000")
    assert idle.lid(0) == 0
    idle.ctl("plug", "node00000")
    idle.await_active()
    idle.await_text("SMINFO_MASTER", 3, "sminfo")


def test_a_program_runs_on_a_switch(idle):
    assert "spine1" in idle.run("spine1", "smpquery", "-D", "nodedesc", "0").stdout


def test_the_example_runs_on_both_libraries(idle, tmp_path):
    static = tmp_path / "static"
    subprocess.run(["cc", f"-I{ROOT}/include", ROOT / "docs/examples/nodeinfo.c", "-o", static,
                    ROOT / "build/lib/libmai.a", "-libumad", "-pthread"], check=True)
    guid = idle.ctl("show", "node00002")["guid"]
    for program in (static, ROOT / "build/examples/nodeinfo"):
        assert idle.run(2, program).stdout == f"mlx5_0 port 1 is on node {guid}\n"


@pytest.mark.parametrize("library, flag", [("libmai.a", "-g"), ("libmai.so", "-D")])
def test_libmai_exports_only_its_interface(library, flag):
    listed = capture("nm", flag, "--defined-only", ROOT / "build/lib" / library).stdout.splitlines()
    names = {line.split()[2].split("@")[0] for line in listed if len(line.split()) == 3}
    header = (ROOT / "include/mai.h").read_text()
    assert "mai_open" in names
    assert [name for name in names - {"MAI_1"} if f"{name}(" not in header] == []


def test_a_managers_paths_lead_into_the_hosts_folder(idle):
    script = ("import os; print(*[os.stat(path).st_ino for path in "
              "('/run/maism', '/var/run/maism', '/var/lib/opa-fm', '/var/lib/maism')])")
    root = Path(idle.ctl("host", "node00001")["root"])
    folders = [root / name for name in ("run/maism", "run/maism", "var/lib/opa-fm",
                                        "var/lib/maism")]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    seen = idle.run(1, "/usr/bin/python3", "-c", script).stdout.split()
    assert seen == [str(folder.stat().st_ino) for folder in folders]


def test_a_real_daemons_socket_is_not_inherited(idle):
    shell = idle.start(1, "sh", "-c", "echo ${MAISM_SOCKET-unset}", MAISM_SOCKET="real.sock")
    assert (shell.wait(60), idle.output(shell)) == (0, "unset\n")


def test_exec_works_from_an_installed_prefix_and_a_long_path(tmp_path):
    prefix, deep = tmp_path / "a prefix", tmp_path / ("long" * 30)
    for folder in (prefix / "bin", prefix / "lib/maism", deep):
        folder.mkdir(parents=True)
    program = shutil.copy(MAISM, prefix / "bin")
    with Simulator("fattree2:4", deep) as fabric:
        argv = fabric.command(1, "/usr/sbin/ibstat", "-l")[1:]
        assert "cannot find libmaism-sim.so" in capture(program, *argv).stderr
        shutil.copy(ROOT / "build/lib/libmaism-sim.so", prefix / "lib/maism")
        assert capture(program, *argv).stdout == "mlx5_0\n"
    assert os.listdir(deep) == ["output-0"]


def test_mistakes_are_named(idle, tmp_path):
    (tmp_path / "file").write_text("precious")
    at = ("--socket", idle.socket)
    for status, text, *argv in [
        (2, "Usage", "dance"),
        (2, "--socket", "ctl", "links"),
        (2, "--host", "exec", *at, "true"),
        (2, "no command", "ctl", *at, "dance"),
        (2, "cut PORT", "ctl", *at, "cut"),
        (2, "milliseconds", "ctl", *at, "delay", "all", "0,5"),
        (2, "milliseconds", "ctl", *at, "slow", "all", "nan"),
        (2, "QUEUE", "ctl", *at, "slow", "all", "0.5", "70000"),
        (1, "nobody", "ctl", *at, "cut", "nobody"),
        (1, "nobody", "exec", *at, "--host", "nobody", "true"),
        (127, "cannot run", "exec", *at, "--host", "node00000", "no-such-program"),
        (1, "no simulator answers", "ctl", "--socket", tmp_path / "none", "links"),
        (1, "in use", "serve", "fattree2:4", *at),
        (1, "is no socket", "serve", "fattree2:4", "--socket", tmp_path / "file"),
        (1, "folder that exists", "serve", "fattree2:4", "--socket", tmp_path / "no/socket"),
    ]:
        done = capture(MAISM, "sim", *argv)
        assert (done.returncode, text in done.stderr) == (status, True), (argv, done.stderr)
    assert (tmp_path / "file").read_text() == "precious"


def test_a_dead_simulators_socket_is_reused(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as dead:
        dead.bind(str(tmp_path / "sim.sock"))
    with Simulator("fattree2:4", tmp_path) as fabric:
        eventually(lambda: fabric.try_ctl("links").returncode == 0, "an answer")
