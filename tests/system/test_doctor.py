"""The doctor beside stock managers, and the twin of what they brought up."""
import gzip
import json
import re

import pytest

from system.rig import MAISM, Ibsim, capture, eventually
from system.simrig import Simulator

PARTITIONS = "Default=0x7fff,ipoib: ALL=full;\nred=0x10: ALL_CAS=full;\n"


def views(fabric):
    """What stock tools show, less the time of day."""
    tools = [["ibnetdiscover"], ["dump_fts"], ["dump_fts", "-M"], ["iblinkinfo"],
             ["smpquery", "-D", "pkeys", "0,1", "2"], ["smpquery", "-D", "sl2vl", "0,1", "2"],
             ["smpquery", "-D", "vlarb", "0,1", "2"], ["smpquery", "-D", "switchinfo", "0,1"]]
    done = [fabric.run(1, *tool) for tool in tools]
    assert all(each.returncode == 0 and each.stdout for each in done), done
    return [re.sub(r"generated on .*", "", each.stdout) for each in done]


def verdicts(done):
    return {belief["name"]: belief["verdict"] for belief in json.loads(done.stdout)["beliefs"]}


@pytest.mark.parametrize("topology", ["fattree3:4", "fattree2:4,rate=4xFDR10"])
def test_a_twin_looks_like_the_fabric_that_opensm_brought_up(tmp_path, topology):
    (tmp_path / "partitions.conf").write_text(PARTITIONS)
    (tmp_path / "twin").mkdir()
    with Simulator(topology, tmp_path, "--ipoib") as fabric:
        fabric.opensm("-Q", "-l", "1", "-P", tmp_path / "partitions.conf")
        fabric.await_active()
        fabric.await_text("0xc000", 1, "dump_fts", "-M")

        def examine_while_quiet():
            before = views(fabric)
            done = fabric.run(1, MAISM, "doctor", "--json", "--out", "site.twin")
            return views(fabric) == before and (before, done)

        original, done = eventually(examine_while_quiet, "the hosts to have joined their groups")
    said = verdicts(done)
    assert {said[name] for name in ("module", "permissions", "sm_info", "unicast_layout")} == {
        "confirmed"}, done.stdout
    assert [name for name in said if said[name] == "contradicted"] in ([], ["reply_times"])
    with Simulator(tmp_path / "site.twin", tmp_path / "twin") as twin:
        assert "could not" not in twin.output(twin.server)
        assert views(twin) == original


def test_a_twin_of_ibsim_has_its_cables_and_routes(tmp_path):
    with Ibsim("fattree2:4", tmp_path) as fabric:
        assert fabric.opensm("-o").wait() == 0
        original = [fabric.run(0, tool).stdout for tool in ("ibnetdiscover", "dump_fts")]
        done = fabric.run(0, MAISM, "doctor", "--out", "site.twin")
    assert "saved them in site.twin" in done.stderr
    with Simulator(tmp_path / "site.twin", tmp_path) as twin:
        copy = [twin.run(0, tool).stdout for tool in ("ibnetdiscover", "dump_fts")]
    assert [text.split("\n#\n", 1)[-1] for text in copy] == [
        text.split("\n#\n", 1)[-1] for text in original]


def test_maism_takes_over_a_disguised_twin_of_opa_fms_fabric(tmp_path):
    (tmp_path / "twin").mkdir()
    with Simulator("fattree2:4", tmp_path, "--omnipath") as fabric:
        fabric.opa_fm()
        fabric.await_active()
        done = fabric.run(0, MAISM, "doctor", "--anonymize", "--out", "site.twin")
    assert re.search(r"^contradicted +No manager runs on this port", done.stdout, re.M)
    assert re.search(r"^confirmed +Aggregates", done.stdout, re.M), done.stdout
    assert b"leaf" not in gzip.decompress((tmp_path / "site.twin").read_bytes())
    with Simulator(tmp_path / "site.twin", tmp_path / "twin") as twin:
        assert twin.all_active()
        lid = twin.lid(3)
        done = twin.run(1, MAISM, "run", "--once", "--force", "--state-dir", "state",
                        "--socket", "sm.sock")
        assert done.returncode == 0, done.stderr
        assert twin.lid(3) == lid


def test_a_damaged_twin_is_refused_with_the_cause(tmp_path):
    whole = gzip.compress(b"maism twin 1 infiniband\nnode a1 1 1\nend 0\n")
    (tmp_path / "cut.twin").write_bytes(whole[:-5])
    done = capture(MAISM, "sim", "serve", tmp_path / "cut.twin", "--socket", tmp_path / "s")
    assert done.returncode == 1 and "it is cut short" in done.stderr


def test_a_host_whose_adapter_has_gone_saves_nothing(tmp_path):
    with Simulator("fattree2:4", tmp_path) as fabric:
        fabric.ctl("unplug", "node00000")
        done = fabric.run(0, MAISM, "doctor", "--json", "--out", "site.twin")
    assert done.returncode == 1 and "nothing is saved" in done.stderr
    assert verdicts(done)["adapter"] == "contradicted"
    assert verdicts(done)["neighbours"] == "not seen"
    assert not list(tmp_path.glob("site.twin*"))
