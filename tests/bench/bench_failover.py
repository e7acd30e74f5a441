"""From a handover, and from the master's death, to the first PathRecord that its standby answers.

It takes about five minutes, most of them for OpenSM.
"""
import argparse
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


def sm_lid(fabric: Ibsim) -> str:
    shown = fabric.run(CLIENT, "smpquery", "-D", "portinfo", 0, seconds=PATIENCE).stdout
    return next((line for line in shown.splitlines() if line.startswith("SMLid")), "")


def await_quiet_pair(master: Manager, standby: Manager) -> None:
    """A master polls every switch at each sweep, so it is quiet only between two."""
    await_quiet(master)
    eventually(lambda: standby.status().get("warm"), "a warm standby", PATIENCE)
    await_quiet(standby)


def hand_over(fabric: Ibsim, master: Manager, standby: Manager) -> None:
    before, began = sm_lid(fabric), time.monotonic()
    master.command("handover")
    eventually(lambda: sm_lid(fabric) != before and has_path(fabric), "the handover", PATIENCE, 0)
    print(f"maism: first PathRecord {time.monotonic() - began:.2f} s after `maism handover`, "
          f"{len(fabric.hosts)} hosts", flush=True)
    await_quiet_pair(standby, master)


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
            await_quiet_pair(master, standby)
            hand_over(fabric, master, standby)
            master, standby = standby, master
        else:
            await_quiet(master)
        written = standby.tally().table_writes
        master.kill()
        died = time.monotonic()
        eventually(lambda: has_path(fabric), "the takeover", PATIENCE, 0.05)
        seconds = time.monotonic() - died
        await_quiet(standby)
        print(f"{name}: first PathRecord {seconds:.1f} s after the master's death, "
              f"{standby.tally().table_writes - written} table blocks rewritten, "
              f"{len(fabric.hosts)} hosts", flush=True)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology", nargs="?", default="fattree3:36")
    parser.add_argument("--alone", action="store_true", help="leave OpenSM out")
    options = parser.parse_args()
    ours = measure(options.topology, "maism")
    if not options.alone:
        print(f"failover: {measure(options.topology, 'OpenSM') / ours:.1f}x faster than OpenSM")


if __name__ == "__main__":
    main()
