"""Bring-up on a wire that takes time, beside an OpenSM that may keep as many SMPs in flight.

The time runs from the start of the process until every link is Active. An argument names another
topology.
"""
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from system.simrig import Process, Simulator

TOPOLOGY = "fattree3:36:6"  # 1,944 hosts
WINDOW = 32  # the default of sweep.window


def opensm(fabric: Simulator) -> Process:
    settings = fabric.folder / "opensm.conf"
    settings.write_text(f"max_wire_smps {WINDOW}\nmax_wire_smps2 {WINDOW}\n")
    return fabric.start(0, "opensm", "-F", settings, "-f", "opensm.log", "-R", "ftree",
                        OSM_TMP_DIR=str(fabric.folder), OSM_CACHE_DIR=str(fabric.folder))


def bring_up(topology: str, delay: float, start: Callable[[Simulator], Process]) -> float:
    with tempfile.TemporaryDirectory() as folder, Simulator(topology, Path(folder)) as fabric:
        assert fabric.try_ctl("delay", "all", delay).returncode == 0
        started = time.monotonic()
        start(fabric)
        fabric.await_active(300)
        return time.monotonic() - started


def main() -> None:
    topology = sys.argv[1] if sys.argv[1:] else TOPOLOGY
    for delay in 0.1, 1:
        theirs, ours = bring_up(topology, delay, opensm), bring_up(topology, delay, Simulator.maism)
        print(f"{topology}, {delay} ms each way: maism {ours:.2f} s, OpenSM {theirs:.2f} s, "
              f"{theirs / ours:.1f}x faster")


if __name__ == "__main__":
    main()
