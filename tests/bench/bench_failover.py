"""From the master's death to the first PathRecord that its standby answers, beside OpenSM.

It takes about five minutes. An argument replaces the fabric, as in `bench_failover.py fattree2:8`.
"""
import sys
import tempfile
import time
from pathlib import Path

from system.rig import Ibsim, Manager, eventually

PATIENCE = 1200
CLIENT = 1


def has_path(fabric: Ibsim) -> bool:
    """Each call asks whichever manager the client's port points to at that moment."""
    asked = fabric.run(CLIENT, "saquery", "-t", 200, "--src-to-dst", "1:2", seconds=PATIENCE)
    return "PathRecord dump" in asked.stdout


def await_quiet(manager: Manager) -> None:
    """OpenSM says nothing when its standby is ready, but both stop reading the fabric."""
    def quiet() -> bool:
        before = manager.tally().smps
        time.sleep(3)
        return before > 0 and manager.tally().smps - before < 100

    eventually(quiet, "the standby to settle", PATIENCE)


def measure(topology: str, name: str) -> float:
    with tempfile.TemporaryDirectory() as folder, Ibsim(topology, Path(folder)) as fabric:
        def start(priority: int, host: int) -> Manager:
            if name == "maism":
                return fabric.maism("--priority", priority, host=host)
            return fabric.opensm("-p", priority, "-R", "ftree,updn", host=host)

        master = start(9, 0)
        eventually(lambda: has_path(fabric), "the bring-up", PATIENCE, 1)
        standby = start(4, -1)
        await_quiet(standby)
        if name == "maism":
            eventually(lambda: standby.status()["replication"]["in_sync"], "the copy", PATIENCE)
        else:
            await_quiet(master)
        master.kill()
        died = time.monotonic()
        eventually(lambda: has_path(fabric), "the takeover", PATIENCE, 0.05)
        seconds = time.monotonic() - died
        print(f"{name}: first PathRecord {seconds:.1f} s after the master's death, "
              f"{standby.tally().table_writes} table blocks rewritten, "
              f"{len(fabric.hosts)} hosts", flush=True)
        return seconds


def main() -> None:
    topology = sys.argv[1] if sys.argv[1:] else "fattree3:36"
    ours, theirs = measure(topology, "maism"), measure(topology, "OpenSM")
    print(f"failover: {theirs / ours:.1f}x faster than OpenSM")


if __name__ == "__main__":
    main()
