"""The SA against stock clients, and `maism query` against stock managers."""
import json
import re

import pytest

from system.rig import MAISM, eventually
from system.simrig import Simulator, host_name

FABRIC = "fattree2:4"
HOSTS, SWITCHES, CABLES = 8, 6, 16
ASKER = 7
EVERYWHERE = ["node", "port", "switch", "link", "path", "group", "member", "service",
              "subscription", "sm", "lft", "mft", "pkey", "vlarb", "class"]
KINDS = {False: EVERYWHERE + ["sl2vl", "guid"],
         True: EVERYWHERE + ["sl2sc", "sc2sl", "sc2sc", "sc2vlt", "sc2vlnt", "sc2vlr", "buffer",
                             "partition", "fabric", "devicegroup", "portgroup", "portgroupfdb",
                             "quarantine"]}


def query(fabric, *words):
    return fabric.run(ASKER, MAISM, "query", *words)


def records(fabric, *words):
    done = query(fabric, "--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def start(fabric, manager, *flags):
    getattr(fabric, manager)(*flags)
    fabric.await_active()
    fabric.await_text("master", ASKER, MAISM, "query", "sm")


def join(fabric, *hosts):
    """Joins them to the broadcast group, and returns its MLID once packets reach them."""
    group, = (row for row in records(fabric, "group") if row["mgid"].endswith("::ffff:ffff"))
    for host in hosts:
        fabric.ctl("join", host_name(host), group["mgid"], group["pkey"])

    def reached():
        return fabric.ctl("send", host_name(hosts[0]), group["mlid"], group["pkey"])["receivers"]

    eventually(lambda: len(reached()) == len(hosts) - 1, "a broadcast to arrive")
    return group["mlid"]


@pytest.fixture
def infiniband(folder):
    with Simulator(FABRIC, folder) as fabric:
        start(fabric, "maism")
        yield fabric


@pytest.fixture
def omnipath(folder):
    with Simulator(FABRIC, folder, "--omnipath") as fabric:
        start(fabric, "maism")
        yield fabric


@pytest.mark.parametrize("manager, opa", [("maism", False), ("opensm", False),
                                          ("maism", True), ("opa_fm", True)])
def test_query_reads_any_sa(folder, manager, opa):
    with Simulator(FABRIC, folder, *["--omnipath"] * opa) as fabric:
        assert "no subnet manager has made it Active" in query(fabric, "node").stderr
        start(fabric, manager)
        trust = [] if opa else ["--trusted"]
        for kind in KINDS[opa]:
            done = query(fabric, kind, *trust)
            assert done.returncode == 0 and (done.stdout or "has no" in done.stderr), done.stderr
        assert len(records(fabric, "node")) == HOSTS + SWITCHES
        assert len(records(fabric, "link")) == 2 * CABLES
        assert len(records(fabric, "node", "type=switch")) == SWITCHES
        assert {port["rate_gbps"] for port in records(fabric, "port", "leaf1[3]")} == {100}
        path = records(fabric, "path", "node00001", "node00006")[0]
        assert (path["to_name"], path["rate_gbps"]) == ("node00006 mlx5_0", 100)
        assert path["mtu_bytes"] == (10240 if opa else 4096)
        join(fabric, 1, 2, 6)
        assert len(records(fabric, "member", *trust)) == 3
        assert records(fabric, "multipath", "node00001,node00002", "node00006")
        assert re.search(r"^leaf1 +\d+ +1 +node00002 mlx5_0 +\d+ +1$",
                         query(fabric, "link", "leaf1").stdout, re.M)


def test_query_says_what_went_wrong(infiniband):
    for words, status, text in [(["nonsense"], 2, "no kind of record"),
                                (["node", "colour=red"], 2, "has no field"),
                                (["node", "nobody"], 1, "no node is called"),
                                (["node", "--policy", "missing.yaml"], 1, "missing.yaml"),
                                (["service"], 0, "has no service records")]:
        done = query(infiniband, *words)
        assert (done.returncode, done.stdout) == (status, "") and text in done.stderr
    infiniband.processes[1].kill()
    infiniband.processes[1].wait()
    done = query(infiniband, "node", "--timeout", 1)
    assert done.returncode == 1 and re.search("does not answer|does not serve", done.stderr)


def test_osmtest_passes(infiniband):
    def ports_with_tables():
        return {(row["lid"], row["port"]) for row in records(infiniband, "vlarb")}

    eventually(lambda: len(ports_with_tables()) == HOSTS + 5 * SWITCHES, "the arbitration tables")
    assert {row["in_port"] for row in records(infiniband, "sl2vl")} == {0}
    for flow in ["c", "v", "m -M1", "m -M2", "q"]:
        done = infiniband.run(3, "osmtest", "-l", "osmtest.log", "-f", *flow.split())
        assert " PASS" in done.stdout, (infiniband.folder / "osmtest.log").read_text()[-2000:]


def test_osmtest_registers_services(infiniband):
    assert " PASS" in infiniband.run(3, "osmtest", "-l", "osmtest.log", "-f", "s").stdout


def test_saquery_reads_every_table(infiniband):
    for kind, count in [("NR", HOSTS + SWITCHES), ("PIR", HOSTS + 5 * SWITCHES), ("LR", 2 * CABLES),
                        ("SWIR", SWITCHES), ("SMIR", 1), ("LFTR", SWITCHES), ("MCMR", 1),
                        ("PR", (HOSTS + SWITCHES) ** 2)]:
        assert infiniband.run(3, "saquery", kind).stdout.count("Record dump") == count, kind
    assert "EndPortLid" in infiniband.run(3, "saquery", "-s").stdout


def test_a_join_reaches_the_switches(infiniband):
    mlid = join(infiniband, 1, 4, 6)
    assert mlid in query(infiniband, "mft", "leaf0").stdout


def test_omnipath_tools_read_the_fabric(omnipath):
    def says(*argv):
        done = omnipath.run(ASKER, *argv)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert f"Number of Links: {CABLES}" in says("opasaquery", "-o", "fabricinfo")
    for kind in ["classportinfo", "node", "portinfo", "swinfo", "link", "path", "service", "sminfo",
                 "mcmember", "linfdb", "pkey", "vlarb", "scsc", "slsc", "scsl", "scvlt", "scvlnt",
                 "bfrctrl", "vfinfo"]:
        assert "No Records" not in says("opasaquery", "-o", kind), kind
    routes = (HOSTS + SWITCHES) * (HOSTS + SWITCHES - 1)
    assert f"{routes} Analyzed Routes\n0 Incomplete" in says("opareport", "-o", "validatevlroutes")
    assert "Routes are deadlock free" in says("opareport", "-o", "validatevlcreditloops")
    join(omnipath, 1, 3, 5)
    report = says("opareport", "-o", "validatemcroutes")
    assert re.search(r" 1 Multicast groups\s.*to HFI: 6\s+MC Bad Paths 0", report, re.S), report


def test_an_ordinary_omnipath_host_gets_paths_but_no_tables(omnipath):
    omnipath.ctl("management", f"node{ASKER:05d}", "off")
    omnipath.await_text("management host", ASKER, MAISM, "query", "link")
    assert records(omnipath, "path", "node00001")[0]["pkey"] == "0x8001"
    assert records(omnipath, "node", "node00001")


def groups_after_takeover(fabric):
    eventually(lambda: fabric.ctl("show", host_name(1))["ports"][0]["sm_lid"] == fabric.lid(ASKER),
               "the takeover")
    return broadcast_groups(fabric)


def broadcast_groups(fabric):
    done = fabric.run(1, MAISM, "query", "--json", "group")
    return {(row["mgid"], row["mlid"], row["mtu_bytes"], row["rate_gbps"], row["qkey"], row["sl"])
            for row in json.loads(done.stdout) if row["mgid"].endswith("::ffff:ffff")}


def test_a_takeover_keeps_the_broadcast_groups_of_opensm(folder):
    with Simulator(FABRIC, folder) as fabric:
        tenant = fabric.ctl("show", host_name(1))["ports"][0]["guid"]
        (folder / "partitions").write_text("Default=0x7fff,ipoib,mtu=5,rate=7,Q_Key=7:ALL=full;\n"
                                           f"t=0x10,ipoib,mtu=5,rate=6: {tenant}=full;\n")
        (folder / "policy.yaml").write_text("partitions:\n  default: {full: all, ipoib: true}\n"
                                            f"  t: {{pkey: 0x10, full: [{tenant}], ipoib: true}}\n")
        start(fabric, "opensm", "-P", "partitions")
        before = broadcast_groups(fabric)
        assert {group[2:4] for group in before} == {(4096, 40), (4096, 20)}
        fabric.maism("--priority", 9, "--policy", "policy.yaml", host=ASKER)
        assert groups_after_takeover(fabric) == before


def test_a_takeover_keeps_the_broadcast_group_of_opa_fm(folder):
    with Simulator(FABRIC, folder, "--omnipath") as fabric:
        start(fabric, "opa_fm")
        before = broadcast_groups(fabric)
        assert {group[3] for group in before} == {25}
        opa_fm, standby = fabric.processes[1], fabric.maism(host=ASKER)
        eventually(lambda: "to keep at a takeover" in fabric.output(standby), "the reading", 20)
        opa_fm.kill()
        assert groups_after_takeover(fabric) == before


def test_an_observer_stores_the_groups_for_a_later_takeover(folder):
    with Simulator(FABRIC, folder) as fabric:
        (folder / "partitions").write_text("Default=0x7fff,ipoib,mtu=5,rate=7: ALL=full;\n")
        start(fabric, "opensm", "-P", "partitions")
        before = broadcast_groups(fabric)
        opensm, observer = fabric.processes[1], fabric.maism("--observe", host=ASKER)
        eventually(lambda: "to keep at a takeover" in fabric.output(observer), "the reading", 20)
        observer.terminate()
        observer.wait()
        opensm.kill()
        fabric.maism(host=ASKER)
        assert groups_after_takeover(fabric) == before


def test_query_lists_each_route_by_name_and_takes_servers(folder):
    (folder / "policy").write_text("subnet: {lmc: 1}\n")
    with Simulator("fattree2:4,rails=2", folder) as fabric:
        fabric.maism("--policy", folder / "policy", host="node00000 mlx5_0")
        fabric.await_active()
        asker = "node00003 mlx5_0"
        fabric.await_text("master", asker, MAISM, "query", "sm")
        lines = fabric.run(asker, MAISM, "query", "lft", "leaf[0-1]").stdout.splitlines()
        blocks = json.loads(fabric.run(asker, MAISM, "query", "lft", "leaf[0-1]", "--json").stdout)
        adapters = fabric.run(asker, MAISM, "query", "node", "node00001").stdout.splitlines()[1:]
    assert re.split(r"  +", lines[0]) == ["NAME", "LID", "TO NAME", "TO LID", "PORT"]
    assert len(set(map(len, lines))) == 1
    rows = [re.split(r"  +", line) for line in lines[1:]]
    assert [(row[0], int(row[3]), int(row[4])) for row in rows] == [
        (block["name"], 64 * block["block"] + at, port)
        for block in blocks for at, port in enumerate(block["ports"]) if port != 255]
    assert len({row[2] for row in rows} - {"-"}) == HOSTS + SWITCHES and len(adapters) == 2
    assert "-" not in {row[2] for row in rows}
