"""The files for Slurm, as Debian's slurmctld and a YAML parser read them."""
import getpass
import os
import re
import socket
import subprocess

import yaml
from system.apirig import free_port
from system.rig import MAISM, PEERS, capture, eventually

FABRIC = "fattree3:8:2,rails=4"
HOSTS = "node[00000-00006]"


def topology(form, *flags):
    done = capture(MAISM, "topology", FABRIC, "--format", form, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_slurmctld_loads_the_tree_with_no_error(folder):
    plugins = folder / "plugins"
    plugins.mkdir()
    for plugin in PEERS.glob("usr/lib/*/slurm-wlm/*.so"):
        # It would be loaded though it is not used, and needs more libraries.
        if "pmix" not in plugin.name:
            (plugins / plugin.name).symlink_to(plugin)
    (folder / "topology.conf").write_text(topology("slurm", "--hosts", HOSTS))
    # Nodes in a cloud are not called until a job needs them.
    (folder / "slurm.conf").write_text(f"""
        ClusterName=test
        SlurmctldHost={socket.gethostname().split(".")[0]}(127.0.0.1)
        SlurmctldPort={free_port()}
        CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
        SlurmUser={getpass.getuser()}
        AuthType=auth/none
        CredType=cred/none
        MpiDefault=none
        MailProg=/bin/true
        PluginDir={plugins}
        StateSaveLocation={folder}
        SlurmctldPidFile={folder}/pid
        TopologyPlugin=topology/tree
        NodeName={HOSTS} State=CLOUD
        PartitionName=all Nodes=ALL Default=YES
    """)
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf"), "LD_LIBRARY_PATH": str(plugins)}
    with (folder / "log").open("w") as log:
        daemon = subprocess.Popen([PEERS / "usr/sbin/slurmctld-wlm", "-D", "-c"], env=env,
                                  stdout=log, stderr=log, cwd=folder)
    try:
        eventually(lambda: "Running as primary" in (folder / "log").read_text()
                   or daemon.poll() is not None, "slurmctld")
        shown = capture(PEERS / "usr/bin/scontrol", "show", "topology", env=env).stdout
    finally:
        daemon.kill()
        daemon.wait()
    said = (folder / "log").read_text()
    # A first start finds no saved jobs, and calls that an error.
    assert [line for line in said.splitlines() if re.search("(?i)error|fatal|warning", line)
            and not re.search("state (save )?file", line)] == []
    assert re.findall(r"Level=0 .*Nodes=(\S+)", shown) == ["node[00000-00003]", "node[00004-00006]"]
    assert re.search(r"Level=2 .*Nodes=node\[00000-00006\]", shown), shown


def test_the_yaml_holds_what_the_other_two_forms_do():
    tree, blocks = yaml.safe_load(topology("slurm-yaml"))
    assert tree["cluster_default"] and not blocks["cluster_default"]
    assert [(item["switch"], item.get("nodes") or item["children"])
            for item in tree["tree"]["switches"]] == re.findall(
                r"SwitchName=(\S+) \w+=(\S+)", topology("slurm"))
    assert [(item["block"], item["nodes"]) for item in blocks["block"]["blocks"]] == re.findall(
        r"BlockName=(\S+) Nodes=(\S+)", topology("slurm-block"))
    assert blocks["block"]["block_sizes"] == [4, 8]
    assert capture(MAISM, "topology", FABRIC, "--hosts", HOSTS).returncode == 2
