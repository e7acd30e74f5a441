"""plan, verify and topology on files: their own, and those of the stock tools and OpenSM."""
import json
import re

import pytest
from system.rig import MAISM, capture

HOSTILE = b'"</script><img src=x onerror=alert(1)>\x1b[2J\xff%s%n\\'


def maism(*words, status=0):
    done = capture(MAISM, *words)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def report(*words, status=0):
    return json.loads(maism(*words, "--json", status=status))


def test_plan_reports_on_a_complete_tree():
    plan = report("plan", "fattree3:8")
    assert (plan["switches"], plan["host_ports"], plan["lanes"]) == (80, 128, 1)
    assert plan["longest_path"] == {"cables": 4, "exact": True}
    assert plan["busiest_link"]["load"] == plan["busiest_link"]["lower_bound"] == 124
    assert plan["single_points_of_failure"] == []
    assert report("plan", "fattree3:8", "--omnipath")["busiest_link"]["cable"]["rate"] == "4x25G"


def test_plan_models_static_and_adaptive_routes(folder):
    assert "adaptive" not in report("plan", "fattree3:6")["modelled_share"]
    shares = report("plan", "fattree3:6", "--adaptive", "--out", folder)["modelled_share"]
    assert shares["adaptive"] == {"permutation": 1, "ring": 1, "all_to_all": 1}
    assert 0.5 < shares["static"]["permutation"] < 0.7
    # Two switches and one cable: 40 hosts on each side share it for 40 of their 79 partners.
    assert report("plan", "torus:2:40")["modelled_share"]["static"]["all_to_all"] == 0.049
    rows = [line.split() for line in (folder / "groups").read_text().splitlines()]
    assert len(rows) == 18 * 51 + 18 * 45 and {len(set(row[2:])) for row in rows} == {3}
    assert all(f"guid {row[0]}" in (folder / "lfts").read_text() for row in rows[::100])
    assert "by a model" in maism("plan", "fattree3:6", "--out", folder)
    assert not (folder / "groups").exists()


def test_plan_takes_groups_from_the_policy_and_fits_them(folder):
    policy = folder / "policy.yaml"
    policy.write_text("routing: {adaptive: true}\n")
    words = "plan", "fattree2:8", "--fail", "leaf0<->spine1"
    assert report(*words, "--policy", policy)["port_groups"]["most_on_one_switch"] == 7
    assert report(*words, "--groups", 3)["port_groups"]["most_on_one_switch"] == 2
    assert "none: no second port" in maism("plan", "torus:2:4", "--adaptive")
    assert "from 1 to 4096" in maism(*words, "--groups", 0, status=2)


def test_plan_answers_what_if():
    plan = report("plan", "fattree2:4", "--fail", "leaf0<->spine1", "--fail", "leaf3")
    assert plan["failure"]["hosts_cut_off"] == 2 and plan["failure"]["entries_changed"] > 0
    assert plan["single_points_of_failure"][0]["hosts_cut_off"] == 2
    text = maism("plan", "fattree2:4", "--fail", "leaf0[4]")
    assert "switch spine0: 2 host ports" in text and "0 host ports are cut off" in text
    assert "Parts          2" in maism("plan", "fattree2:4", "--fail", "leaf0[3]",
                                       "--fail", "leaf0[4]")
    assert "no node is called" in maism("plan", "fattree2:4", "--fail", "leaf9", status=1)
    assert "no cable joins" in maism("plan", "fattree2:4", "--fail", "leaf0<->leaf1", status=1)


def test_one_of_anything_is_singular(folder):
    text = maism("plan", "torus:1:1", "--out", folder)
    text += maism("verify", folder / "fabric.topo", folder / "lfts")
    text += maism("plan", "fattree2:4", "--fail", "leaf0[1]")
    assert "1 switch, 1 host port, 1 cable," in text and "1 host port is cut off" in text
    assert not re.search(r"\b1 (host )?[a-z]+s\b(?<! is)", text)


def test_a_file_with_omnipath_speeds_is_omnipath(folder):
    file, text = folder / "fabric.topo", maism("topology", "fattree2:4", "--omnipath")
    file.write_text(text)
    assert report("plan", file)["dialect"] == "omnipath"
    assert "Omni-Path, with" in maism("demo", file)
    file.write_text(text.replace("4x25G", "4xEDR", 1))
    assert "only some of its links" in maism("plan", file, status=1)
    assert report("plan", file, "--omnipath")["dialect"] == "omnipath"


def test_help_names_a_command():
    assert maism("help", "plan") == maism("plan", "--help")


def test_plan_keeps_lids_and_follows_a_policy(folder):
    policy = folder / "policy.yaml"
    policy.write_text("subnet: {lmc: 2}\n")
    assert report("plan", "fattree2:4", "--policy", policy, "--out", folder / "a")["top_lid"] > 32
    maism("plan", folder / "a/fabric.topo", "--out", folder / "b")
    for name in "fabric.topo", "lfts", "order":
        assert (folder / "a" / name).read_text() == (folder / "b" / name).read_text()
    assert len((folder / "a/order").read_text().split()) == 8
    assert (folder / "a/psl").read_text() == (folder / "a/slvl").read_text() == ""
    policy.write_text("subnet: {lmc: 7}\n")
    assert "without a LID" in maism("plan", "fattree2:36", "--policy", policy, status=1)
    assert "cannot write" in maism("plan", "fattree2:4", "--out", policy / "x", status=1)


@pytest.mark.parametrize("words", [
    "plan", "plan a b", "plan torus:3:1 --vls 9", "verify a", "verify a b c", "trace a",
    "drain", "port reset", "topology --omnipath", "topology --format png",
    "topology --format dot --diff a"])
def test_wrong_usage(words):
    maism(*words.split(), status=2)


def test_verify_needs_the_lanes_of_a_plan_that_has_several(folder):
    assert report("plan", "torus:6x6:1", "--vls", 4, "--out", folder)["lanes"] > 1
    files = folder / "fabric.topo", folder / "lfts"
    assert "--psl" in maism("verify", *files, status=1)
    maism("verify", *files, "--psl", folder / "psl", "--slvl", folder / "slvl", "--strict")


def test_qos_classes_have_the_first_claim_on_vls(folder):
    policy = folder / "policy.yaml"
    for classes, lanes in ("abc", 2), ("abcd", 1):
        listed = ", ".join(f"{name}: {{}}" for name in classes)
        policy.write_text("qos: {classes: {" + listed + "}}\n")
        assert report("plan", "torus:6x6:1", "--policy", policy)["lanes"] == lanes


def test_verify_names_lost_paths(folder):
    maism("plan", "fattree2:4", "--out", folder)
    topology, tables = folder / "fabric.topo", folder / "lfts"
    whole = tables.read_text()
    tables.write_text(whole.replace("0x0002 001", "0x0002 002", 1))
    lost = report("verify", topology, tables, status=1)["lost_paths"]
    assert lost["count"] == 6 and lost["examples"][0]["cause"] == "wrong_port"
    tables.write_text(whole[:whole.rindex("Unicast")])
    assert "without a table: 1, such as spine1" in maism("verify", topology, tables, status=1)
    tables.write_text(whole)
    topology.write_text(topology.read_text().replace("# lid 2 lmc", "# lid 0 lmc"))
    assert "without a LID: 1" in maism("verify", topology, tables, status=1)


@pytest.mark.parametrize("topology, engine, status, words", [
    ("torus:5:1", "minhop", 1, "credit loop through 5 cables"),
    ("fattree2:8", "ftree", 0, "--strict counts them"),
    ("fattree3:4", "minhop", 1, "Only with traffic from or to switches")])
def test_verify_judges_opensm_from_every_kind_of_file(ibsim, folder, topology, engine, status,
                                                      words):
    fabric = ibsim(topology)
    assert fabric.opensm("-o", "-R", engine, "-D", "0x43", "--dump_files_dir", folder).wait() == 0
    (folder / "fts").write_text(fabric.run(0, "dump_fts").stdout)
    for flags, tables in ([], "fts"), (["-p"], "opensm-lfts.dump"), (["-f", "-g"], "opensm.fdbs"):
        (folder / "found").write_text(fabric.run(0, "ibnetdiscover", *flags).stdout)
        assert words in maism("verify", folder / "found", folder / tables, status=status)
        assert report("topology", folder / "found", "--diff", topology)["matches"]


def test_plan_adds_equipment_and_fails_lists(folder):
    sheet = folder / "more.csv"
    sheet.write_text("StartDevice;StartPort;EndDevice;EndPort\nnew;3;SPINE0;3\nnew;4;spine1;3\n"
                     "gpu1;mlx5_0;new;1\ngpu1;mlx5_1;new;2\nleaf0;3;spine0;1\n")
    plan = report("plan", "fattree2:4:2", "--add", sheet, "--out", folder / "out")
    assert (plan["switches"], plan["host_ports"], plan["parts"]) == (5, 6, 1)
    assert [plan["addition"][key] for key in ("switches", "host_ports", "cables")] == [1, 2, 4]
    assert plan["addition"]["busiest_load_before"] < plan["busiest_link"]["load"]
    assert "Sound" in maism("verify", folder / "out/fabric.topo", folder / "out/lfts")
    assert report("topology", folder / "out/fabric.topo", "--diff", sheet, "--partial")["matches"]
    assert report("plan", "fattree2:4:2", "--add", sheet, "--fail", "gpu1,node0000[0-1]")[
        "failure"]["hosts_cut_off"] == 4
    assert "Addition       0 switches, 0 host ports, 1 cable" in maism(
        "plan", "fattree2:4:2", "--add", "spine0 <-> spine1")
    for what, why in [("leaf0[3]<->spine1", "is there"), ("leaf0<->spine1", "no free port"),
                      ("fattree2:4:2", "adds nothing")]:
        assert why in maism("plan", "fattree2:4:2", "--add", what, status=1)


def test_diff_lists_each_kind():
    text = maism("topology", "fattree2:4,drop-links=0.2", "--diff", "fattree2:4:3", status=1)
    assert "missing   leaf0[4] <-> spine1[1]\n" in text and "extra     node leaf3 (" in text
    assert "is intended\n" in maism("topology", "torus:9:1,shuffle", "--diff", "torus:9:1",
                                    status=1)


def test_a_hostile_description_is_harmless_in_every_output(folder):
    topology = folder / "hostile.topo"
    topology.write_bytes(re.sub(rb"sw\d|mlx5_0", lambda name: name[0][:3] + HOSTILE,
                                maism("topology", "torus:3:1,drop-links=0.2").encode()))
    outputs = [maism("topology", topology, "--format", name)
               for name in ("ibnetdiscover", "json", "dot", "slurm", "html")]
    outputs.append(maism("plan", topology, "--out", folder))
    outputs.append(maism("topology", topology, "--diff", "torus:4:2", status=1))
    tables = folder / "lfts"
    outputs.append(tables.read_text())
    tables.write_text(tables.read_text().replace(" 001 \n", " 000 \n"))
    outputs.append(maism("verify", folder / "fabric.topo", tables, status=1))
    for text in outputs:
        assert "img" in text and not re.search("[\x1b\ufffd]", text)
    assert report("plan", topology)["busiest_link"]["cable"]["from"]["name"].endswith("?[2J?%s%n\\")
