"""The routers beside OpenSM's engines, on ibsim.

Speed: the whole `maism plan` process against the pause in which OpenSM only routes. Balance: the
busiest link on one lane against that of nue, OpenSM's one-lane engine for any graph.
With `--small`, speed is taken on small fabrics.
"""
import json
import math
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from system.rig import MAISM, Ibsim, capture, eventually

SPEED = [("ftree", "fattree3:36", "fattree3:8", 100),
         ("dfsssp", "fattree3:24,drop-links=0.02", "fattree3:8,drop-links=0.02", 20),
         ("nue", "dragonfly:12:6:4", "dragonfly:4:2:2", 10)]
# dump_fts leaves out the top LID if that is a multiple of 64, so none of these has such a size.
BALANCE = ["fattree3:12,drop-links=0.03,shuffle", "torus:5x5x5:2", "hyperx:8x7:4",
           "dragonfly:6:3:3", "random:120:8:4"]


@contextmanager
def simulated(topology: str) -> Iterator[Ibsim]:
    with tempfile.TemporaryDirectory(prefix="maism-") as name, \
            Ibsim(topology, Path(name)) as fabric:
        yield fabric


def plan(fabric: Ibsim) -> tuple[float, Any]:
    start = time.monotonic()
    done = capture(MAISM, "plan", fabric.topology, "--vls", 1, "--json")
    assert done.returncode == 0, done.stderr
    return time.monotonic() - start, json.loads(done.stdout)


def routing_pause(fabric: Ibsim, engine: str) -> float:
    """OpenSM is stopped at its first table write: programming would take far longer."""
    opensm = fabric.opensm("-o", "-R", f"{engine},no_fallback")
    eventually(lambda: opensm.tally().table_writes or opensm.process.poll() is not None,
               "OpenSM's tables", 900)
    opensm.kill()
    assert opensm.tally().table_writes, f"{engine} made no tables"
    return opensm.tally().longest_pause


def busiest_link(fabric: Ibsim) -> int:
    """The most paths between hosts on one direction of a cable, in the tables now in force."""
    peers: dict[tuple[int, int], int] = {}
    senders: Counter[int] = Counter()
    host_lids = []
    for kind, lid, port, guid, far_kind, far_guid in re.findall(
            r"^(CA|SW)\s+(\d+)\s+(\d+)\s+(0x\w+).* - (CA|SW)\s+\d+\s+\d+\s+(0x\w+)",
            fabric.run(0, "ibnetdiscover", "-p").stdout, re.M):
        if kind == "CA":
            host_lids.append(int(lid))
            senders[int(far_guid, 16)] += 1
        elif far_kind == "SW":
            peers[int(guid, 16), int(port)] = int(far_guid, 16)
    tables = {}
    for dump in fabric.run(0, "dump_fts", "-n").stdout.split(" guid ")[1:]:
        entries = re.findall(r"^(0x\w+) (\d+)", dump, re.M)
        tables[int(dump.split()[0], 16)] = {int(lid, 16): int(port) for lid, port in entries}
    loads: Counter[tuple[int, int]] = Counter()
    for lid in host_lids:
        for switch, hosts in senders.items():
            while (link := (switch, tables[switch][lid])) in peers:
                loads[link] += hosts
                switch = peers[link]
    return max(loads.values())


def main() -> None:
    for engine, large, small, goal in SPEED:
        topology = small if "--small" in sys.argv else large
        with simulated(topology) as fabric:
            theirs = routing_pause(fabric, engine)
            ours = min(plan(fabric)[0] for _ in range(3))
        print(f"{topology}: planned in {ours:.2f} s, {theirs / ours:.1f}x {engine}'s "
              f"{theirs:.2f} s (goal {goal}x)", flush=True)
    ratios = []
    for topology in BALANCE:
        with simulated(topology) as fabric:
            assert fabric.opensm("-o", "-R", "nue,no_fallback").wait() == 0
            their_load, link = busiest_link(fabric), plan(fabric)[1]["busiest_link"]
        ratios.append(link["load"] / their_load)
        print(f"{topology}: busiest link {link['load']}, {ratios[-1]:.2f} of nue's {their_load} "
              f"(bound {link['lower_bound']})", flush=True)
    print(f"busiest link, geometric mean: {math.prod(ratios) ** (1 / len(ratios)):.2f} of nue's")


if __name__ == "__main__":
    main()
