"""PathRecords a second from OpenSM and from maism, both on our simulator.

The client and the simulator take processor time too, so each one's cost is shown beside the rate.
An argument names another topology.
"""
import json
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from system.rig import MAISM, ROOT
from system.simrig import Process, Simulator

QUERIES, WINDOW, RUNS = 50_000, 64, 3
TOPOLOGY = sys.argv[1] if len(sys.argv) > 1 else "fattree3:36:6"


@dataclass
class Result:
    rate: float  # the best of the runs
    wait: float  # the longest, while the whole fabric is swept
    manager_cost: float  # microseconds of processor time for one query
    simulator_cost: float


def cpu_microseconds(process: Process) -> float:
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e3
               for task in Path(f"/proc/{process.pid}/task").iterdir())


def measure(manager: str) -> Result:
    with tempfile.TemporaryDirectory(prefix="maism-") as name, \
            Simulator(TOPOLOGY, Path(name)) as fabric:
        process = fabric.maism() if manager == "maism" else fabric.opensm("-R", "ftree,updn")
        fabric.await_active()
        fabric.await_text("master", 5, MAISM, "query", "sm")
        hosts = json.loads(fabric.run(5, MAISM, "query", "node", "type=host", "--json").stdout)

        def load() -> list[float]:
            done = fabric.run(5, ROOT / "build/rig/path_load", QUERIES, WINDOW,
                              *(host["lid"] for host in hosts))
            assert done.returncode == 0, done.stderr
            return [float(word) for word in done.stdout.split()]

        load()  # by its end, what follows a bring-up is over
        before = {each: cpu_microseconds(each) for each in (process, fabric.server)}
        rate = max(load()[0] for _ in range(RUNS))
        costs = [(cpu_microseconds(each) - spent) / (RUNS * QUERIES)
                 for each, spent in before.items()]
        process.send_signal(signal.SIGHUP)
        return Result(rate, load()[1], *costs)


theirs, ours = measure("opensm"), measure("maism")
print(f"PathRecords on {TOPOLOGY}: {ours.rate:.0f} a second, {ours.rate / theirs.rate:.1f}x "
      f"OpenSM's {theirs.rate:.0f} (goal 3x)")
print(f"processor time for one: {ours.manager_cost:.1f} us, OpenSM's {theirs.manager_cost:.1f} us; "
      f"the simulator's {ours.simulator_cost:.1f} us")
print(f"longest wait during a sweep: {ours.wait * 1e3:.1f} ms, OpenSM's {theirs.wait * 1e3:.1f} ms")
