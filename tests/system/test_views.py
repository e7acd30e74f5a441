"""trace, topology and verify on a fabric that is running."""
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from system.rig import MAISM, capture, eventually
from system.simrig import Simulator


def ask(fabric, *words, status=0):
    done = capture(MAISM, *words, "--socket", fabric.control_socket())
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_views_follow_the_live_fabric(folder):
    policy = folder / "policy.yaml"
    policy.write_text("pm: {interval: 1s}\n")
    with Simulator("fattree2:4", folder) as fabric:
        fabric.maism("--policy", policy)
        fabric.await_active()

        def hops():
            done = capture(MAISM, "trace", "node00000", "node00007", "--json",
                           "--socket", fabric.control_socket())
            return json.loads(done.stdout or "{}").get("hops")

        eventually(lambda: hops() and hops()[0]["from_counters"], "the first poll")
        spine = hops()[2]["from"]
        exit_port = f"{spine['name']}[{spine['port']}]"
        route = fabric.run(0, "ibtracert", fabric.lid(0), fabric.lid(7)).stdout
        assert f'"{spine["name"]}"' in route
        fabric.ctl("set-counter", exit_port, "symbol_errors", 5000)
        eventually(lambda: "symbol_errors 5000" in ask(fabric, "trace", "node00000", "node00007"),
                   "the errors to show")
        assert "no node is called" in ask(fabric, "trace", "node00000", "nobody", status=1)
        assert '"kind":"measured"' in ask(fabric, "topology", "--format", "html")

        with socket.socket(socket.AF_UNIX) as script:
            script.connect(str(fabric.control_socket()))
            script.sendall(b'{"command": "topology", "arguments": {"format": "dot"}}\n')
            assert json.loads(script.makefile().readline())["result"]["text"] == ask(
                fabric, "topology", "--format", "dot")

        (folder / "stock").write_text(fabric.run(1, "ibnetdiscover").stdout)
        assert "0 missing, 0 extra, 0 miswired" in ask(fabric, "topology", "--diff",
                                                       folder / "stock")
        fabric.ctl("cut", exit_port)
        eventually(lambda: len(json.loads(ask(fabric, "topology", "--json"))["cables"]) == 15,
                   "the cut to show")
        assert exit_port in ask(fabric, "topology", "--diff", "fattree2:4", status=1)


def test_a_daemon_from_before_an_upgrade_gives_no_empty_or_unfiltered_file(folder):
    def answer():
        with listener.accept()[0] as client:
            client.makefile().readline()
            client.sendall(b'{"result": {"text": "SwitchName=a Nodes=b,c"}}\n')

    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as daemon:
        listener.bind(str(folder / "socket"))
        listener.settimeout(60)
        listener.listen()
        words = [MAISM, "topology", "--format", "slurm", "--socket", folder / "socket"]
        daemon.submit(answer)
        assert capture(*words).stdout == "SwitchName=a Nodes=b,c"
        daemon.submit(answer)
        done = capture(*words, "--hosts", "b")
        assert (done.returncode, done.stdout) == (1, "") and "restart it" in done.stderr


def offline(*words):
    done = capture(MAISM, *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_stock_link_lists_read_as_the_fabric(folder):
    topology = "fattree2:4,rate=2xHDR"
    with Simulator(topology, folder) as fabric:
        (folder / "no-lids").write_text(fabric.run(1, "iblinkinfo").stdout)
        fabric.start(0, "opensm", "-F", "/dev/null", "-o", "-D", "0x43", "-f", folder / "log",
                     "--dump_files_dir", folder, OSM_CACHE_DIR=str(folder)).wait(120)
        for name, *flags in ["plain"], ["line", "-l"], ["switches", "--switches-only"]:
            (folder / name).write_text(fabric.run(1, "iblinkinfo", *flags).stdout)
    for name in "no-lids", "plain", "line", "switches", "opensm-subnet.lst":
        assert offline("topology", topology, "--diff", folder / name).startswith("Cables: 0 miss")
        cables = json.loads(offline("topology", folder / name, "--json"))["cables"]
        assert [cable["rate"] for cable in cables] == ["2xHDR"] * 16, name
        if name != "no-lids":
            assert "Sound: 6 switches, 8 host ports" in offline("verify", folder / name,
                                                                folder / "opensm-lfts.dump")


def test_opareport_and_a_plan_by_name_match_the_live_fabric(folder):
    sheet = folder / "plan.csv"
    sheet.write_text("#StartDevice,StartPort,EndDevice,EndPort\n"
                     "NODE00000,hfi1_0,LEAF0,Port 1\nNODE00001,hfi1_0,LEAF0,Port 2\n")
    with Simulator("fattree2:4:2", folder, "--omnipath") as fabric:
        fabric.maism()
        fabric.await_active()
        fabric.await_text("<LinkCount>8<", 1, "opareport", "-o", "topology")
        (folder / "xml").write_text(fabric.run(1, "opareport", "-o", "topology").stdout)
        assert "0 missing, 0 extra" in ask(fabric, "topology", "--diff", folder / "xml")
        assert "0 missing, 6 extra, 0 mis" in ask(fabric, "topology", "--diff", sheet, status=1)
    assert offline("topology", folder / "xml").count("4x25G") == 16


def test_a_plan_with_a_director_is_simulated_and_planned_with_a_warning(folder):
    sheet = folder / "plan.csv"
    sheet.write_bytes(b"\xef\xbb\xbfStartDevice;StartPort;EndDevice;EndPort\r\n"
                      b"a;a mlx5_0;core;Blade 1_Port 1/1\r\nb;b mlx5_0;core;Blade 1_Port 1/2\r\n")
    assert "such as core/L01/U1, but not the links" in capture(MAISM, "plan", sheet).stderr
    assert not capture(MAISM, "plan", "fattree2:4").stderr
    with Simulator(sheet, folder) as fabric:
        assert '"b mlx5_0"' in fabric.run("a", "ibnetdiscover").stdout


@pytest.mark.parametrize("flags", [(), ("--omnipath",)], ids=["infiniband", "omnipath"])
def test_verify_reads_live_tables_and_their_lanes(folder, flags):
    with Simulator("torus:6x6:1", folder, *flags) as fabric:
        before = fabric.run(1, MAISM, "verify")
        assert before.returncode == 1 and "without a LID: 72" in before.stdout, before.stderr
        assert not fabric.ctl("stats")["sets"]
        fabric.maism("--vls", 4)
        fabric.await_active()
        fabric.await_text("Sound: 36 switches", 1, MAISM, "verify", "--strict")
        assert "on 2 lanes" in ask(fabric, "status")
        assert "SA" not in fabric.run(1, MAISM, "verify").stdout


@pytest.mark.parametrize("engine, status", [("minhop", 1), ("lash", 0)])
def test_verify_judges_a_running_opensm(folder, engine, status):
    with Simulator("torus:5:1", folder) as fabric:
        fabric.opensm("-Q", "-R", engine)
        fabric.await_active()
        fabric.await_text("that the SA gave", 1, MAISM, "verify", "--hosts-only")
        done = fabric.run(1, MAISM, "verify", "--hosts-only")
        assert done.returncode == status and ("credit loop" in done.stdout) == bool(status)
