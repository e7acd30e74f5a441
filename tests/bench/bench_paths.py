"""PathRecords a second from OpenSM and from maism, both on our simulator.

An argument names another topology.
"""
import json
import signal
import sys
import tempfile
from pathlib import Path

from system.rig import MAISM, ROOT
from system.simrig import Simulator

QUERIES, WINDOW = 100_000, 64
TOPOLOGY = sys.argv[1] if len(sys.argv) > 1 else "fattree3:36:6"


def measure(manager: str) -> tuple[float, float]:
    """The best rate of three, and the longest wait while the whole fabric is swept."""
    with tempfile.TemporaryDirectory(prefix="maism-") as name, \
            Simulator(TOPOLOGY, Path(name)) as fabric:
        process = fabric.maism() if manager == "maism" else fabric.opensm("-R", "ftree,updn")
        fabric.await_active()
        fabric.await_text("master", 5, MAISM, "query", "sm")
        hosts = json.loads(fabric.run(5, MAISM, "query", "node", "type=host", "--json").stdout)
        lids = [host["lid"] for host in hosts]

        def load(queries: int) -> list[float]:
            done = fabric.run(5, ROOT / "build/rig/path_load", queries, WINDOW, *lids)
            assert done.returncode == 0, done.stderr
            return [float(word) for word in done.stdout.split()]

        rate = max(load(QUERIES)[0] for _ in range(3))
        process.send_signal(signal.SIGHUP)
        return rate, load(QUERIES)[1]


(theirs, their_wait), (ours, our_wait) = measure("opensm"), measure("maism")
print(f"PathRecords on {TOPOLOGY}: {ours:.0f} a second, {ours / theirs:.1f}x OpenSM's {theirs:.0f} "
      "(goal 3x)")
print(f"longest wait during a sweep: {our_wait * 1e3:.1f} ms, OpenSM's {their_wait * 1e3:.1f} ms")
