"""The processor time of an idle master and its standby on 648 hosts, with the PM off."""
import tempfile
import time
from pathlib import Path

from system.rig import Ibsim, eventually

SECONDS = 30


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Ibsim("fattree2:36", Path(folder)) as fabric:
        policy = fabric.folder / "policy.yaml"
        policy.write_text("pm: {enabled: false}\n")
        master = fabric.maism("--policy", policy, "--priority", 9)
        eventually(lambda: master.status().get("healthy"), "the bring-up")
        standby = fabric.maism("--policy", policy, host=-1)
        eventually(lambda: master.status()["replication"]["standbys"], "the standby")
        time.sleep(2)
        managers = {"master": master, "standby": standby}
        before = {name: manager.cpu_seconds() for name, manager in managers.items()}
        time.sleep(SECONDS)
        for name, manager in managers.items():
            share = (manager.cpu_seconds() - before[name]) / SECONDS
            print(f"idle {name}, {len(fabric.hosts)} hosts: {share:.2%} of a core, "
                  f"{manager.peak_memory() / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
