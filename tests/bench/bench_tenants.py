"""What a change to a tenant costs, from the HTTP request to its answer, on two sizes of fabric.

The answer means that the port and its switch port hold the key, and that the master and a standby
have it on disk. The performance manager is off, so that the CPU time is the change's.
"""
import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from system.apirig import CLOSED, Served
from system.rig import eventually
from system.simrig import Simulator, host_name

CALLERS, CHANGES = 16, 400


def cpu_seconds(served: Served) -> float:
    return sum(int((task / "schedstat").read_text().split()[0])
               for task in Path(f"/proc/{served.process.pid}/task").iterdir()) / 1e9


def churn(served: Served, members: list[str]) -> list[float]:
    """Adds each member and removes it again, and returns how long each call took."""
    connection, seconds = served.connect(), []
    for member in members:
        for method, path, body in (("POST", "", {"members": [member]}),
                                   ("DELETE", f"/{member}", None)):
            began = time.monotonic()
            status, result = served.call(method, f"/api/v1/partitions/red/members{path}", body,
                                         over=connection)
            seconds.append(time.monotonic() - began)
            assert status == 200 and not result["absent"] and "lacking" not in result, result
            assert result["added"] or result["removed"]
    connection.close()
    return seconds


def measure(served: Served, hosts: int, label: str, name: Callable[[int], str]) -> None:
    members = [name(1 + number * (hosts - 2) // (CHANGES // 2)) for number in range(CHANGES // 2)]
    churn(served, members[:5])
    cpu = cpu_seconds(served)
    seconds = sorted(churn(served, members))
    cpu = cpu_seconds(served) - cpu
    began = time.monotonic()
    with ThreadPoolExecutor(CALLERS) as callers:
        done = sum(map(len, callers.map(lambda at: churn(served, members[at::CALLERS] * 3),
                                        range(CALLERS))))
    rate = done / (time.monotonic() - began)
    print(f"{hosts} hosts, by {label}: in force in {statistics.median(seconds) * 1e3:.1f} ms, "
          f"99% in {seconds[len(seconds) * 99 // 100] * 1e3:.1f} ms, for "
          f"{cpu / CHANGES * 1e3:.2f} ms of the master's CPU; {rate:.0f} a second from {CALLERS} "
          "callers", flush=True)


def run(radix: int) -> None:
    hosts, policy = radix**3 // 4, CLOSED + "pm: {enabled: false}\n"
    with tempfile.TemporaryDirectory() as folder, \
            Simulator(f"fattree3:{radix}", Path(folder)) as fabric:
        master = Served(fabric, 0, "--priority", 9, policy=policy)
        standby = Served(fabric, hosts - 1, policy=policy)
        eventually(lambda: standby.status().get("warm"), "a warm standby", 600, 0.5)
        assert master.command("partition", "create", "red").returncode == 0
        first = int(fabric.ctl("show", host_name(0))["ports"][0]["guid"], 16)
        measure(master, hosts, "GUID", lambda host: f"{first + 16 * host:016x}")
        measure(master, hosts, "host name", host_name)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("radix", type=int, nargs="*", default=[12, 36], help="of a fattree3")
for each in parser.parse_args().radix:
    run(each)
