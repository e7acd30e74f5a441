"""Restart, failover and handover, between real processes."""
import re
import signal
import time

from system.rig import eventually

SA_CLASS = 0x03


def await_healthy(manager, role):
    manager.await_role(role)
    eventually(lambda: manager.status()["healthy"], "a healthy status")


def test_a_restart_and_a_failover_write_no_table(ibsim):
    fabric = ibsim("fattree2:8")
    first = fabric.maism("--priority", 9)
    await_healthy(first, "master")
    lids = fabric.lids()
    first.kill()
    second = fabric.maism("--priority", 9)
    await_healthy(second, "master")

    standby = fabric.maism("--priority", 4, host=-1)
    eventually(lambda: "has the master's state" in second.command("status").stdout, "the copy")
    assert "follows the master" in standby.command("status").stdout
    second.kill()
    await_healthy(standby, "master")
    assert fabric.master_priority() == 4
    assert fabric.lids() == lids and fabric.all_active()
    assert second.tally().table_writes == standby.tally().table_writes == 0


def test_handover_on_request_and_on_stopping(ibsim):
    fabric = ibsim("fattree2:4")
    first = fabric.maism("--priority", 9)
    await_healthy(first, "master")
    second = fabric.maism("--priority", 4, host=-1)
    eventually(lambda: first.status()["replication"]["standbys"], "the copy")
    assert "Handed the fabric over to node00007" in first.command("handover").stdout
    await_healthy(second, "master")
    eventually(lambda: second.status()["replication"]["standbys"], "the copy back")
    second.process.terminate()
    assert second.wait() == 0
    assert first.status()["role"] == "master"
    assert "handed the fabric over" in first.status()["reason"]


def test_a_standby_takes_the_policy_and_names_the_master(ibsim):
    fabric = ibsim("fattree2:4")
    ours, theirs = fabric.folder / "first.yaml", fabric.folder / "second.yaml"
    for path in ours, theirs:
        path.write_text("partitions:\n  red: {pkey: 0x10, full: [hosts]}\n")
    first = fabric.maism("--priority", 9, "--policy", ours)
    await_healthy(first, "master")
    second = fabric.maism("--priority", 4, "--policy", theirs, host=-1)
    eventually(lambda: first.status()["replication"]["standbys"], "the copy")
    ours.write_text("partitions:\n  blue: {pkey: 0x20, full: [hosts]}\n")
    assert first.command("reload").returncode == 0
    eventually(lambda: "blue" in second.command("policy").stdout, "the new policy")
    assert "The master is node00000" in second.command("drain", "spine0").stderr
    assert "The master is node00000" in second.command("ack").stderr
    assert re.search("On the master +none", second.command("status").stdout)

    first.kill()
    await_healthy(second, "master")
    assert re.search(r"\[on node00000.*\] reloaded", second.command("events").stdout)
    stale = second.command("reload")
    assert stale.returncode == 1 and "older than the policy in force" in stale.stderr
    theirs.write_text(second.command("policy").stdout)
    assert "Nothing changes" in second.command("reload").stdout
    assert not second.status()["problems"]


def test_from_opensm_and_back(ibsim):
    fabric = ibsim("fattree2:8")
    theirs = fabric.opensm("-p", 2, host=-1)
    fabric.await_active()
    lids = fabric.lids()

    observer = fabric.maism("--observe", "--priority", 15, host=2)
    eventually(lambda: observer.status().get("healthy"), "the observer")
    ours = fabric.maism("--priority", 7)
    eventually(lambda: fabric.master_priority() == 7, "the takeover")
    assert "not maism" in ours.command("status").stdout

    assert ours.command("handover").returncode == 0
    eventually(lambda: fabric.master_priority() == 2, "the handover")
    theirs.process.send_signal(signal.SIGHUP)  # a full sweep must not hand the fabric back
    time.sleep(2)
    assert fabric.master_priority() == 2 and ours.status()["role"] == "standby"

    ours.process.terminate()
    assert ours.wait() == 0
    again = fabric.maism("--priority", 7)
    eventually(lambda: fabric.master_priority() == 7, "the second takeover")
    fabric.opensm("-p", 12, host=-2)
    eventually(lambda: fabric.master_priority() == 12, "the handover by priority")
    again.await_role("standby")

    assert fabric.lids() == lids and theirs.process.poll() is None
    # It asks OpenSM for its groups, but not ten times a second for a copy of its state.
    assert max(ours.tally().by_class[SA_CLASS], again.tally().by_class[SA_CLASS]) < 8
    assert not any(observer.tally().sets)


def test_opensm_keeps_a_fabric_whose_partitions_would_be_lost(ibsim):
    fabric = ibsim("fattree2:4")
    partitions = fabric.folder / "partitions.conf"
    partitions.write_text("Default=0x7fff : ALL=full ;\ntenant=0x10 : ALL=full ;\n")
    theirs = fabric.opensm("-p", 2, "-P", partitions, host=-1)
    fabric.await_active()
    ours = fabric.maism("--priority", 7)
    ours.await_role("inactive")
    theirs.process.send_signal(signal.SIGHUP)
    time.sleep(2)
    status = ours.command("status")
    assert status.returncode == 1 and re.search("partition.*--force", status.stdout)
    assert fabric.master_priority() == 2 and not any(ours.tally().sets)
