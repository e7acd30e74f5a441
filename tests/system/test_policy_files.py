"""`maism check` and `maism import`, and the files that are generated from the table of settings."""
import json
import re
import sys

import jsonschema
import pytest
import yaml

from system.rig import MAISM, ROOT, PEERS, capture

SEEDS = ROOT / "tests/fuzz/seeds/import_opensm"
EXAMPLES = sorted((ROOT / "config/examples").glob("*.yaml")) + [ROOT / "config/policy.yaml"]


def schema_errors(text):
    schema = json.loads((ROOT / "config/policy.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return list(jsonschema.Draft7Validator(schema).iter_errors(yaml.safe_load(text)))


def check(folder, text, *flags):
    (folder / "policy.yaml").write_bytes(text.encode())
    return capture(MAISM, "check", "policy.yaml", *flags, cwd=folder)


@pytest.mark.parametrize("name", ["docs/reference/policy.md", "docs/reference/commands.md",
                                  "config/policy.yaml", "config/policy.schema.json"])
def test_generated_file_is_current(folder, name):
    assert capture(sys.executable, "-B", ROOT / "mk/manual.py", MAISM, "docs",
                   folder).returncode == 0
    assert (folder / name).read_text() == (ROOT / name).read_text(), "run `make docs`"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_example_is_valid(folder, example):
    keys = (ROOT / "config/examples/keys.yaml.example").read_text()
    (folder / "keys.yaml").touch(0o600)
    (folder / "keys.yaml").write_text(keys.replace("REPLACE", "0123456789abcdef"))
    done = check(folder, example.read_text(), "--topology", "fattree2:4")
    assert done.returncode == 0 and "matches no port" not in done.stderr, done.stderr
    assert not schema_errors(example.read_text())


def test_policies_in_the_manual_are_valid(folder):
    page = (ROOT / "docs/reference/policy.md").read_text()
    blocks = re.findall(r"^```yaml\n(.*?)^```", page, re.M | re.S)
    assert blocks
    for block in blocks:
        assert check(folder, block).returncode == 0 and not schema_errors(block), block


def test_defaults_can_be_uncommented(folder):
    text = re.sub(r"(?m)^( *)#(\w+: [^[{].*)$", r"\1\2", (ROOT / "config/policy.yaml").read_text())
    assert "\n  interval: 10s" in text
    assert check(folder, text).returncode == 0 and not schema_errors(text)


def test_check_lists_every_error_as_the_schema_does(folder):
    text = "sweep:\n  intervall: 1s\nsubnet:\n  lmc: 9\n  max_mtu: 1500\n"
    done = check(folder, text)
    assert done.returncode == 1 and not done.stdout
    assert re.findall(r"^policy.yaml:(\d+:\d+): ", done.stderr, re.M) == ["2:3", "4:8", "5:12"]
    report = json.loads(check(folder, text, "--json").stdout)
    assert not report["valid"] and len(report["faults"]) == len(schema_errors(text)) == 3


def test_a_no_break_space_is_pointed_out_where_it_does_harm(folder):
    assert not check(folder, "# a\u00a0b\nversion: 1\n").stderr
    hint = ":2:8: warning: this is a no-break space"
    assert "policy.yaml" + hint in check(folder, "version: 1\nsubnet:\u00a0{lmc: 1}\n").stderr
    (folder / "keys").touch(0o600)
    (folder / "keys").write_bytes("m_key: 1\nsm_key:\u00a02\n".encode())
    assert "keys" + hint in check(folder, "keys: {file: keys}\n").stderr
    (folder / "conf").write_bytes("\nio=0x1,\u00a0ipoib : ALL ;\n".encode())
    assert "conf" + hint in capture(MAISM, "import", "opensm", "--partitions", "conf",
                                    cwd=folder).stderr


@pytest.mark.parametrize("encoding, place", [("latin-1", "2:4"), ("utf-16", "1:1")])
def test_what_is_not_utf8_is_refused(folder, encoding, place):
    (folder / "keys").touch(0o600)
    (folder / "keys").write_bytes("version: 1\n# n\u00f6de\n".encode(encoding))
    for done in capture(MAISM, "check", "keys", cwd=folder), check(folder, "keys: {file: keys}"):
        assert done.returncode == 1 and f"keys:{place}: this is not UTF-8" in done.stderr


def test_check_shows_who_gets_what_however_the_file_was_saved(folder):
    text = (ROOT / "config/examples/tenants.yaml").read_text()
    plain = check(folder, text, "--topology", "fattree2:4")
    assert ("node[00002-00003] mlx5_0[1]\n  full:    red\n"
            "  limited: storage, management\n  index 0: red\n") in plain.stdout
    saved = "\ufeff" + text.replace("0x0002c903000000a1", "0002:C903:0000:00A1")
    assert check(folder, saved.replace("\n", "\r\n"), "-t", "fattree2:4").stdout == plain.stdout


def test_odd_lines_in_a_node_name_map_are_warnings(folder):
    (folder / "names").write_text('0x1 "one"\n0x1 "again"\nprose\n')
    done = check(folder, "manager: {node_name_map: names}\n")
    assert done.returncode == 0
    assert "names:2: warning: line 1 already names" in done.stderr
    assert 'names:3: warning: "prose" is not a node GUID' in done.stderr


def test_groups_match_the_names_in_a_node_name_map(folder):
    (folder / "names").write_text('0x0002c90300000090 "gpu1"\n')
    done = check(folder, "manager: {node_name_map: names}\ngroups: {g: {descriptions: gpu1}}\n"
                 "partitions: {a: {pkey: 2, full: g}}", "--topology", "fattree2:4")
    assert "gpu1[1]\n  full:    a\n" in done.stdout


def test_an_oversized_policy_is_refused(folder):
    assert check(folder, "version: 1\n" + "#" * (17 << 20)).returncode == 1


@pytest.mark.parametrize("argv", [["check"], ["check", "--print", "x"], ["import"], ["export"],
                                  ["import", "opensm"], ["import", "opa-fm"]], ids=" ".join)
def test_wrong_usage(argv):
    assert capture(MAISM, *argv).returncode == 2


def test_import_keeps_keys_out_of_sight(folder):
    argv = [MAISM, "import", "opensm", "--conf", SEEDS / "opensm.conf",
            "--partitions", SEEDS / "partitions.conf", "--qos-policy", SEEDS / "qos-policy.conf"]
    refused = capture(*argv)
    assert refused.returncode == 1 and not refused.stdout and "--keys-out" in refused.stderr
    done = capture(*argv, "--keys-out", "keys", cwd=folder)
    assert "c0ffee" not in refused.stderr + done.stdout + done.stderr
    assert "c0ffee" in (folder / "keys").read_text()
    assert (folder / "keys").stat().st_mode & 0o077 == 0
    assert check(folder, done.stdout).returncode == 0 and not schema_errors(done.stdout)
    assert "exists" in capture(*argv, "--keys-out", "keys", cwd=folder).stderr


def test_adaptive_routing_is_carried_over_unless_it_is_off(folder):
    for more, routing in (("", {"adaptive": True}), ("ar_mode 0\n", None),
                          ("ar_sl_mask 0x0000\n", None)):
        (folder / "conf").write_text(f"routing_engine ar_updn\nsm_priority 3\n{more}")
        done = capture(MAISM, "import", "opensm", "--conf", folder / "conf")
        assert done.returncode == 0 and yaml.safe_load(done.stdout).get("routing") == routing


def test_losing_sharp_must_be_accepted(folder):
    (folder / "conf").write_text("sharp_enabled 2\nsm_priority 3\n")
    argv = [MAISM, "import", "opensm", "--conf", folder / "conf"]
    assert capture(*argv).returncode == 1
    done = capture(*argv, "--accept-loss")
    assert "SHARP" in done.stderr
    assert yaml.safe_load(done.stdout) == {"version": 1, "manager": {"priority": 3}}


def test_the_peers_own_defaults_import_without_grave_loss(folder):
    done = capture(MAISM, "import", "opa-fm", PEERS / "etc/opa-fm/opafm.xml")
    assert [each["pkey"] for each in yaml.safe_load(done.stdout)["partitions"].values()] == [
        0x0001, 0x7fff]
    capture(PEERS / "usr/sbin/opensm", "-F", "/dev/null", "--create-config", folder / "conf")
    (folder / "partitions").write_text("Default : ALL=full ;\n")
    done = capture(MAISM, "import", "opensm", "--conf", folder / "conf",
                   "--partitions", folder / "partitions")
    assert not done.stderr
    assert set(yaml.safe_load(done.stdout)) == {"version", "subnet", "partitions"}
