"""The processor time of an idle master and its standby, with the PM off.

It has 648 hosts, unless an argument replaces the fabric, as in `bench_idle.py fattree3:36`.
"""
import sys
import tempfile
import time
from pathlib import Path

from bench.bench_failover import await_quiet
from system.rig import Ibsim, eventually

SECONDS = 60  # a standby repeats its discovery once in this time
PATIENCE = 600


def main() -> None:
    topology = sys.argv[1] if sys.argv[1:] else "fattree2:36"
    with tempfile.TemporaryDirectory() as folder, Ibsim(topology, Path(folder)) as fabric:
        policy = fabric.folder / "policy.yaml"
        policy.write_text("pm: {enabled: false}\n")
        master = fabric.maism("--policy", policy, "--priority", 9)
        eventually(lambda: master.status().get("healthy"), "the bring-up", PATIENCE)
        standby = fabric.maism("--policy", policy, host=-1)
        eventually(lambda: master.status()["replication"]["standbys"], "the standby", PATIENCE)
        await_quiet(master)
        await_quiet(standby)
        managers = {"master": master, "standby": standby}
        before = {name: manager.cpu_seconds() for name, manager in managers.items()}
        time.sleep(SECONDS)
        for name, manager in managers.items():
            share = (manager.cpu_seconds() - before[name]) / SECONDS
            print(f"idle {name}, {len(fabric.hosts)} hosts: {share:.2%} of a core, "
                  f"{manager.peak_memory() / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
