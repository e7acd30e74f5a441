"""Every command and every view of the API, on 128 and on 11,664 hosts: time and peak memory.

"CPU" is the command's and the daemon's, polls included. "own MiB" is the command's peak, which the
kernel never gives as less than this script's. "daemon MiB" is how far the daemon's rose meanwhile.
A command that has no row here fails the run.
"""
import argparse
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from system.apirig import ADMIN, CLOSED, Served, basic
from system.rig import MAISM, ROOT, eventually
from system.simrig import Simulator

# Other benchmarks time these, which do not end or which end the master.
ELSEWHERE = {"run", "demo", "handover"}
TO_DAEMON = [
    "status", "status --json", "events", "events --json", "policy", "metrics", "ack", "top --once",
    "top --json", "history leaf0-0[1]", "report --hosts {job} --since 1h", "trace {first} {last}",
    "trace {first} {job}", "inventory {last}", "inventory", "inventory --json", "inventory --csv",
    *(f"topology --format {form}" for form in
      "ibnetdiscover json dot slurm slurm-block slurm-yaml html".split()),
    "topology --diff {plan}/fabric.topo", "export opensm --out {folder}/export", "reload",
    "partition create red", "partition add red {job}", "partition list", "partition delete red",
    "accept --all", "drain core0-0", "undrain core0-0", "port disable {last}",
    "port enable {last}", "rebalance --dry-run", "rebalance",
]
OFFLINE = [
    "plan {shape} --out {plan}", "plan {shape} --fail spine0-0", "check {policy}",
    "verify {plan}/fabric.topo {plan}/lfts", "import opensm --conf {folder}/opensm.conf",
    "sim ctl --socket {sim} links",
]
ON_A_HOST = [
    *(f"query {kind}" for kind in
      "node port switch link path group service subscription sm lft mft vlarb sl2vl guid".split()),
    "query pkey --trusted", "query member --trusted", "query lft --json", "query port {job}",
    "verify", "doctor",
]
QUERIES = {
    "trace": "?from={first}&to={last}", "history": "?port=leaf0-0[1]",
    "report": "?hosts={job}&since=1",
}


class Bench:
    def __init__(self, master: Served, only: str) -> None:
        self.proc, self.only = Path(f"/proc/{master.process.pid}"), only

    def memory(self, kind: str) -> float:
        found = re.search(rf"{kind}:\s*(\d+)", (self.proc / "status").read_text())
        return int(found[1]) / 1024 if found else 0

    def cpu(self) -> float:
        return sum(int((task / "schedstat").read_text().split()[0])
                   for task in (self.proc / "task").iterdir()) / 1e9

    def measure(self, label: str, action: Callable[[], tuple[int, float, float]]) -> None:
        if not re.search(self.only, label):
            return
        (self.proc / "clear_refs").write_text("5")
        held, cpu, began = self.memory("VmRSS"), self.cpu(), time.monotonic()
        size, own_cpu, own_peak = action()
        print(f"{label[:52]:52} {time.monotonic() - began:8.3f} {own_cpu + self.cpu() - cpu:8.3f} "
              f"{own_peak:8.0f} {max(self.memory('VmHWM') - held, 0):11.0f} {size / 2**20:11.1f}",
              flush=True)


def drain(read: Callable[[int], bytes]) -> int:
    return sum(map(len, iter(lambda: read(1 << 16), b"")))


def execute(argv: list[Any]) -> tuple[int, float, float]:
    with tempfile.TemporaryFile() as errors, subprocess.Popen(
            list(map(str, argv)), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=errors) as process:
        assert process.stdout
        size = drain(process.stdout.read)
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert status == 0, f"{argv}: {errors.read()!r}"
    return size, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def fetch(master: Served, path: str) -> tuple[int, float, float]:
    connection = master.connect()
    connection.request("GET", path, headers=basic(ADMIN))
    answer = connection.getresponse()
    assert answer.status == 200, f"{path}: {answer.read()!r}"
    size = drain(answer.read)
    connection.close()
    return size, 0, 0


def run(radix: int, only: str) -> None:
    hosts, shape = radix**3 // 4, f"fattree3:{radix}"
    with tempfile.TemporaryDirectory() as folder, Simulator(shape, Path(folder)) as fabric:
        master = Served(fabric, 0, policy=CLOSED)
        eventually(lambda: master.status().get("counters"), "a poll", 600, 0.5)
        (fabric.folder / "opensm.conf").write_text("sm_priority 3\n")
        words = {"shape": shape, "folder": folder, "plan": f"{folder}/plan", "first": "node00000",
                 "last": f"node{hosts - 1:05d}", "job": f"node[00001-{min(hosts // 2, 512):05d}]",
                 "policy": master.policy, "sim": fabric.socket}
        bench = Bench(master, only)
        print(f"\n{f'{hosts} hosts':52}  seconds      CPU  own MiB  daemon MiB  output MiB")
        kinds: list[tuple[list[str], list[str], list[str]]] = [
            (OFFLINE, [], []), (ON_A_HOST, fabric.command(0), []),
            (TO_DAEMON, [], ["--socket", str(fabric.control_socket())])]
        for lines, before, after in kinds:
            for line in lines:
                argv = [*before, MAISM, *line.format(**words).split(), *after]
                bench.measure(re.sub(r"{(\w+)}", lambda name: name[1].upper(), line),
                              lambda: execute(argv))
        for route in master.call("GET", "/api/v1")[1]["routes"]:
            query = QUERIES.get(route["path"].removeprefix("/api/v1/"), "")
            if route["method"] == "GET" and "{" not in route["path"]:
                bench.measure(f"GET {route['path']}",
                              lambda: fetch(master, route["path"] + query.format(**words)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("radixes", nargs="*", type=int, default=[8, 36])
    parser.add_argument("--only", default="", help="the rows that match this regular expression")
    options = parser.parse_args()
    page = (ROOT / "docs/reference/commands.md").read_text()
    listed = set(re.findall(r"^\| \[`(\S+)`\]", page, re.M))
    lacking = listed - ELSEWHERE - {line.split()[0] for line in TO_DAEMON + OFFLINE + ON_A_HOST}
    assert not lacking, f"these commands have no row: {lacking}"
    for each in options.radixes:
        run(each, options.only)
