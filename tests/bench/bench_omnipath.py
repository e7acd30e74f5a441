"""Bring-up of an Omni-Path fabric beside opa-fm: time, SMPs and peak memory.

The time runs from the start of the process until every link is Active. SMPs are counted by the
simulated devices, up to the first pause after that. An argument names another topology.
"""
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from system.rig import eventually
from system.simrig import Process, Simulator

TOPOLOGY = "fattree3:36:6"  # 1,944 hosts


@dataclass
class Result:
    seconds: float
    smps: int
    refused: int
    megabytes: float


def bring_up(topology: str, start: Callable[[Simulator], Process]) -> Result:
    with tempfile.TemporaryDirectory() as folder, \
            Simulator(topology, Path(folder), "--omnipath") as fabric:
        started = time.monotonic()
        manager = start(fabric)
        fabric.await_active(100)
        seconds = time.monotonic() - started

        def quiet() -> bool:
            before = fabric.ctl("stats")["smps"]
            time.sleep(0.5)
            return bool(fabric.ctl("stats")["smps"] == before)

        eventually(quiet, "the SMPs to pause")
        stats = fabric.ctl("stats")
        peak, = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{manager.pid}/status").read_text())
        return Result(seconds, stats["smps"], stats["refused"], int(peak) / 1024)


def main() -> None:
    topology = sys.argv[1] if len(sys.argv) > 1 else TOPOLOGY
    theirs = bring_up(topology, lambda fabric: fabric.opa_fm(SubnetSize=2560))
    ours = bring_up(topology, Simulator.maism)
    for name, result in ("opa-fm", theirs), ("maism", ours):
        print(f"{topology} {name}: {result.seconds:.2f} s, {result.smps:,} SMPs "
              f"({result.refused} refused), {result.megabytes:.0f} MB")
    print(f"{theirs.seconds / ours.seconds:.1f}x faster, with {ours.smps / theirs.smps:.0%} of the "
          f"SMPs and {ours.megabytes / theirs.megabytes:.0%} of the memory")


if __name__ == "__main__":
    main()
