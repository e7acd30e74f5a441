"""The routers beside OpenSM's engines, on ibsim.

Speed: the whole `maism plan` process against the pause in which OpenSM only routes. Balance: the
busiest link on one lane against that of nue, OpenSM's one-lane engine for any graph.
Share: what a host gets
of its line rate under random pairings, by `maism plan`'s model, against OpenSM's best engine.
With `--small`, speed and shares are taken on small fabrics.
"""
import json
import math
import os
import random
import re
import subprocess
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
# On a complete tree no static routes beat ftree's, and the other engines would take hours.
# ftree refuses a damaged one.
SHARES = [("fattree3:36", "fattree3:8", ["ftree"]),
          ("fattree3:12,drop-links=0.03", "fattree3:6,drop-links=0.03",
           ["minhop", "dfsssp", "nue"])]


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


class Routes:
    """The tables now in force."""

    def __init__(self, fabric: Ibsim) -> None:
        self.peers: dict[tuple[int, int], int] = {}
        self.homes: dict[int, int] = {}
        self.tables: dict[int, bytearray] = {}
        for kind, lid, port, guid, far_kind, far_guid in re.findall(
                r"^(CA|SW)\s+(\d+)\s+(\d+)\s+(0x\w+).* - (CA|SW)\s+\d+\s+\d+\s+(0x\w+)",
                fabric.run(0, "ibnetdiscover", "-p", seconds=900).stdout, re.M):
            if kind == "CA":
                self.homes[int(lid)] = int(far_guid, 16)
            elif far_kind == "SW":
                self.peers[int(guid, 16), int(port)] = int(far_guid, 16)
        for dump in fabric.run(0, "dump_fts", "-n", seconds=900).stdout.split(" guid ")[1:]:
            table = self.tables[int(dump.split()[0], 16)] = bytearray(0xc000)
            for lid, port in re.findall(r"^(0x\w+) (\d+)", dump, re.M):
                table[int(lid, 16)] = int(port)

    def links(self, switch: int, lid: int) -> Iterator[tuple[int, int]]:
        while (link := (switch, self.tables[switch][lid])) in self.peers:
            yield link
            switch = self.peers[link]

    def busiest_link(self) -> int:
        """The most paths between hosts on one direction of a cable."""
        loads: Counter[tuple[int, int]] = Counter()
        for switch, hosts in Counter(self.homes.values()).items():
            for lid in self.homes:
                for link in self.links(switch, lid):
                    loads[link] += hosts
        return max(loads.values())

    def permutation_share(self) -> float:
        dice, lids, rates = random.Random(1), list(self.homes), []
        for _ in range(max(1, 16384 // len(lids))):
            dice.shuffle(lids)
            paths = [list(self.links(self.homes[lids[i]], lids[i ^ 1]))
                     for i in range(len(lids) & ~1)]
            loads = Counter(link for path in paths for link in path)
            rates += [1 / max([1, *(loads[link] for link in path)]) for path in paths]
        return sum(rates) / len(rates)


def cost(*argv: Any) -> tuple[float, float, int]:
    """Of one process: seconds, seconds of CPU, and KiB at the peak."""
    start = time.monotonic()
    process = subprocess.Popen([MAISM, *argv], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def compare_costs(topology: str) -> None:
    runs = [(cost("plan", topology), cost("plan", topology, "--adaptive")) for _ in range(7)]
    time_, cpu, memory = (min(run[1][i] for run in runs) / min(run[0][i] for run in runs)
                          for i in range(3))
    print(f"{topology}: plan --adaptive takes {time_:.2f}x the static plan's time, {cpu:.2f}x its "
          f"CPU and {memory:.2f}x its memory (goal 2x)", flush=True)


def compare_shares(topology: str, engines: list[str]) -> None:
    theirs = {}
    for engine in engines:
        with simulated(topology) as fabric:
            assert fabric.opensm("-o", "-R", f"{engine},no_fallback").wait(1800) == 0
            theirs[engine] = Routes(fabric).permutation_share()
    best = max(theirs, key=lambda engine: theirs[engine])
    ours = json.loads(capture(MAISM, "plan", topology, "--adaptive", "--json").stdout)
    static, adaptive = (ours["modelled_share"][kind]["permutation"]
                        for kind in ("static", "adaptive"))
    print(f"{topology}: {adaptive:.2f} of line rate by the model, {adaptive / theirs[best]:.1f}x "
          f"{best}'s {theirs[best]:.2f} (our static routes {static:.2f})", flush=True)


def main() -> None:
    compare_costs("fattree3:36")
    for large, small, engines in SHARES:
        compare_shares(small if "--small" in sys.argv else large, engines)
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
            their_load, link = Routes(fabric).busiest_link(), plan(fabric)[1]["busiest_link"]
        ratios.append(link["load"] / their_load)
        print(f"{topology}: busiest link {link['load']}, {ratios[-1]:.2f} of nue's {their_load} "
              f"(bound {link['lower_bound']})", flush=True)
    print(f"busiest link, geometric mean: {math.prod(ratios) ** (1 / len(ratios)):.2f} of nue's")


if __name__ == "__main__":
    main()
