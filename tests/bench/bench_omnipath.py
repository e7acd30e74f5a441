"""An Omni-Path fabric beside opa-fm, each with its defaults: bring-up, a repair and a failover.

Bring-up runs from the start of the process until every link is Active. A repair runs from the cut
of a leaf's uplink until a packet that took it arrives again, and a failover from the master's death
until its standby gives a path. Each look takes some milliseconds, which the times include. SMPs
are counted by the devices, up to the next pause. An argument names another topology.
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
MASTER, STANDBY, CLIENT = 0, 1, 2
PATIENCE = 300
CABLE_INFO = "0x0032"
LINEAR_TABLE, ONE_BLOCK, BLOCK_LIDS = 0x19, 1 << 24, 64

Start = Callable[[Simulator, int, int], Process]  # takes a host and a priority


@dataclass
class Step:
    seconds: float
    smps: int


@dataclass
class Result:
    steps: dict[str, Step]
    refused: int
    megabytes: float


def start_opa_fm(fabric: Simulator, host: int, priority: int) -> Process:
    return fabric.opa_fm(host, SubnetSize=2560, Priority=priority)


def start_maism(fabric: Simulator, host: int, priority: int) -> Process:
    return fabric.maism("--priority", priority, host=host)


def await_pause(fabric: Simulator, seconds: float) -> None:
    """Managers poll their own ports and each other all the time, and maism reads modules."""
    def count() -> int:
        stats = fabric.ctl("stats")
        return int(stats["smps"] - stats["gets"].get(CABLE_INFO, 0))

    def quiet() -> bool:
        before = count()
        time.sleep(seconds)
        return abs(count() - before) < 20 * seconds

    eventually(quiet, "the SMPs to pause", PATIENCE)


def timed(fabric: Simulator, cause: Callable[[], object], is_over: Callable[[], bool],
          step: float) -> Step:
    smps, started = fabric.ctl("stats")["smps"], time.monotonic()
    cause()
    eventually(is_over, "the manager", PATIENCE, step)
    seconds = time.monotonic() - started
    await_pause(fabric, 0.5)
    return Step(seconds, fabric.ctl("stats")["smps"] - smps)


def repair(fabric: Simulator) -> Step:
    """The cable is on the way from the last host to the client."""
    hosts = re.findall(r"node\d{5}", fabric.try_ctl("topology").stdout)
    sender, lid = max(hosts), fabric.lid(CLIENT)
    leaf = fabric.ctl("show", sender)["ports"][0]["peer"].partition("[")[0]
    block = fabric.ctl("attribute", f"{leaf}[0]", LINEAR_TABLE, ONE_BLOCK | lid // BLOCK_LIDS)
    uplink = f"{leaf}[{bytes.fromhex(block['data'])[lid % BLOCK_LIDS]}]"
    return timed(fabric, lambda: fabric.try_ctl("cut", uplink).check_returncode(),
                 lambda: bool(fabric.ctl("send", sender, lid, 1)["ok"]), 0.005)


def fail_over(fabric: Simulator, master: Process, start: Start) -> Step:
    lid = fabric.lid(STANDBY)

    def has_path() -> bool:
        return (fabric.ctl("show", f"node{CLIENT:05d}")["ports"][0]["sm_lid"] == lid
                and "PKey" in fabric.run(CLIENT, "opasaquery", "-o", "path", "-l", lid).stdout)

    start(fabric, STANDBY, 4)
    fabric.await_text("Standby", CLIENT, "opasaquery", "-o", "sminfo", seconds=PATIENCE)
    await_pause(fabric, 3)
    return timed(fabric, master.kill, has_path, 0.05)


def measure(topology: str, start: Start) -> Result:
    with tempfile.TemporaryDirectory() as folder, \
            Simulator(topology, Path(folder), "--omnipath") as fabric:
        steps = {"bring-up": timed(fabric, lambda: start(fabric, MASTER, 9), fabric.all_active,
                                   0.05)}
        master, refused = fabric.processes[-1], fabric.ctl("stats")["refused"]
        peak, = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{master.pid}/status").read_text())
        steps["repair"] = repair(fabric)
        steps["failover"] = fail_over(fabric, master, start)
        return Result(steps, refused, int(peak) / 1024)


def main() -> None:
    topology = sys.argv[1] if len(sys.argv) > 1 else TOPOLOGY
    theirs, ours = measure(topology, start_opa_fm), measure(topology, start_maism)
    for name, step in ours.steps.items():
        peer = theirs.steps[name]
        print(f"{topology} {name}: maism {step.seconds:.2f} s and {step.smps:,} SMPs, opa-fm "
              f"{peer.seconds:.2f} s and {peer.smps:,}: {peer.seconds / step.seconds:.1f}x faster")
    print(f"at bring-up: maism {ours.megabytes:.0f} MB and {ours.refused} SMPs refused, opa-fm "
          f"{theirs.megabytes:.0f} MB and {theirs.refused}")


if __name__ == "__main__":
    main()
