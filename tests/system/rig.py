"""Runs maism, OpenSM and the stock tools on a private ibsim.

    with Ibsim("fattree2:8", folder) as fabric:
        master = fabric.maism()
        fabric.await_active()
        fabric.console(f'Unlink "{fabric.switches[0]}"[5]')
        assert "MASTER" in fabric.run(1, "sminfo").stdout

A host is its place in `hosts`. All that was started ends with the block.
"""
import json
import os
import re
import struct
import subprocess
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
MAISM = Path(os.environ.get("MAISM", ROOT / "build/bin/maism"))
PEERS = ROOT / "build/peers"
SEARCH_PATH = f"{PEERS}/usr/sbin:{PEERS}/usr/bin:{os.environ['PATH']}:/usr/sbin"
LINEAR_TABLE = 0x19

Completed = subprocess.CompletedProcess[str]


def eventually(condition: Callable[[], Any], what: str, seconds: float = 90,
               step: float = 0.05) -> Any:
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(step)
    return value


def capture(*argv: Any, seconds: float = 120, **options: Any) -> Completed:
    return subprocess.run(list(map(str, argv)), capture_output=True, text=True, errors="replace",
                          stdin=subprocess.DEVNULL, timeout=seconds, **options)


@dataclass
class Tally:
    """What a manager has sent. Times are on the clock of time.monotonic(), or 0."""
    mads: int
    smps: int
    last_smp: float
    longest_pause: float  # between two SMPs: in a single bring-up, the time spent routing
    last_table_write: float
    by_class: tuple[int, ...]
    sets: tuple[int, ...]  # SMPs, by attribute

    @property
    def table_writes(self) -> int:
        return self.sets[LINEAR_TABLE]


class Manager:
    """A subnet manager's process."""

    def __init__(self, fabric: "Ibsim", host: int, argv: list[Any], socket: Path | None,
                 variables: dict[str, str]) -> None:
        self.folder = fabric.folder / f"manager{len(fabric.managers)}"
        self.folder.mkdir()
        self.socket = socket
        self.counts = self.folder / "counts"
        self.counts.write_bytes(bytes(8 * (5 + 256 + 256)))
        self.peak_bytes = 0
        env = fabric.environment(host) | variables | {
            "MADCOUNT": str(self.counts), "OSM_TMP_DIR": str(self.folder)}
        env.setdefault("OSM_CACHE_DIR", str(self.folder))
        env["LD_PRELOAD"] = f"{ROOT}/build/rig/madcount.so:{env['LD_PRELOAD']}"
        self.started = time.monotonic()
        with (self.folder / "output").open("w") as out:
            self.process = subprocess.Popen(list(map(str, argv)), cwd=self.folder, env=env,
                                            stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        fabric.managers.append(self)

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def tally(self) -> Tally:
        words = [word for word, in struct.iter_unpack("=Q", self.counts.read_bytes())]
        return Tally(words[0], words[1], words[2] / 1e9, words[3] / 1e9, words[4] / 1e9,
                     tuple(words[5:261]), tuple(words[261:]))

    def peak_memory(self) -> int:
        """In bytes. After its exit, the last that wait() saw."""
        if self.process.returncode is None:
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            if found := re.search(r"VmHWM:\s*(\d+) kB", status):
                self.peak_bytes = 1024 * int(found[1])
        return self.peak_bytes

    def cpu_seconds(self) -> float:
        """Of the threads that are running now."""
        return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
                   for task in Path(f"/proc/{self.process.pid}/task").iterdir())

    def wait(self, seconds: float = 120) -> int:
        """Returns its exit status."""
        def exited() -> bool:
            self.peak_memory()
            return self.process.poll() is not None

        eventually(exited, "the manager to exit", seconds, 0.01)
        return self.process.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def command(self, *words: Any) -> Completed:
        """A maism command on its control socket."""
        return capture(MAISM, *words, "--socket", self.socket)

    def status(self) -> Any:
        """Empty while it does not answer."""
        return json.loads(self.command("status", "--json").stdout or "{}")

    def await_role(self, role: str, seconds: float = 90) -> None:
        def has_role() -> bool:
            assert self.process.poll() is None, self.output()
            return bool(self.status().get("role") == role)

        eventually(has_role, f"the role {role}", seconds)


class Ibsim:
    def __init__(self, topology: str | Path, folder: Path) -> None:
        """A string is a generator, and a path is a file that ibsim can read."""
        self.folder = folder
        self.name = f"maism-{uuid.uuid4().hex[:12]}"
        self.managers: list[Manager] = []
        self.topology = topology if isinstance(topology, Path) else folder / "fabric.topo"
        if not isinstance(topology, Path):
            with self.topology.open("w") as out:
                subprocess.run([MAISM, "topology", topology], stdout=out, check=True)
        nodes = re.findall(r'^(Switch|Ca|Hca|Rt)\s+(\d+)\s+"(.+?)"',
                           self.topology.read_text(errors="replace"), re.M)
        self.switches: list[str] = [name for kind, _, name in nodes if kind == "Switch"]
        self.hosts: list[str] = [name for kind, _, name in nodes if kind != "Switch"]
        self.log = folder / "ibsim.log"
        self.process = self.start(len(nodes), sum(1 + int(ports) for _, ports, _ in nodes))

    def start(self, nodes: int, ports: int) -> subprocess.Popen[bytes]:
        argv = ["stdbuf", "-oL", "ibsim", "-N", nodes + 1, "-S", len(self.switches) + 1,
                "-P", ports + 1, "-L", 0xC000, "-s", self.topology]
        with self.log.open("w") as out:
            process = subprocess.Popen(list(map(str, argv)), stdin=subprocess.PIPE, stdout=out,
                                       stderr=out, env=os.environ | {"IBSIM_SOCKNAME": self.name})

        def listening() -> bool:
            assert process.poll() is None, self.log.read_text(errors="replace")
            return f"@{self.name}:ctl".encode() in Path("/proc/net/unix").read_bytes()

        eventually(listening, "ibsim", 900, 0.01)
        return process

    def __enter__(self) -> "Ibsim":
        return self

    def __exit__(self, *_: object) -> None:
        for manager in reversed(self.managers):
            if manager.socket:  # maism writes its coverage only at a clean exit
                manager.process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    manager.process.wait(5)
            manager.kill()
        self.process.kill()
        self.process.communicate()

    def environment(self, host: int) -> dict[str, str]:
        preload, = Path("/usr/lib").glob("*/umad2sim/libumad2sim.so")
        return os.environ | {"PATH": SEARCH_PATH, "LD_PRELOAD": str(preload),
                             "IBSIM_SOCKNAME": self.name, "SIM_HOST": self.hosts[host]}

    def console(self, line: str) -> None:
        """Returns once ibsim has carried it out."""
        assert self.process.stdin
        start, mark = self.log.stat().st_size, f"# {uuid.uuid4()}"
        self.process.stdin.write(f"{line}\n{mark}\n".encode())
        self.process.stdin.flush()

        def reply() -> str:
            with self.log.open(errors="replace") as log:
                log.seek(start)
                before, found, _ = log.read().partition(mark)
            return found and before + "\n"

        said = eventually(reply, f"ibsim to answer {line}", step=0.002)
        assert "# " not in said and "unknown" not in said, f"{line}: {said}"

    def run(self, host: int, *argv: Any, seconds: float = 120) -> Completed:
        return capture(*argv, seconds=seconds, cwd=self.folder, env=self.environment(host))

    def maism(self, *flags: Any, host: int = 0, **variables: str) -> Manager:
        """Its state folder and control socket belong to the host, and outlive the process."""
        state, socket = self.folder / f"host{host}.state", self.folder / f"host{host}.sock"
        argv = [MAISM, "run", "--state-dir", state, "--socket", socket, *flags]
        return Manager(self, host, argv, socket, variables)

    def opensm(self, *flags: Any, host: int = 0, **variables: str) -> Manager:
        """It logs to opensm.log in its folder. `-o` makes it exit once the fabric is up."""
        argv = ["opensm", "-F", "/dev/null", "-f", "opensm.log", "-d2", *flags]
        return Manager(self, host, argv, None, variables)

    def all_active(self) -> bool:
        links = re.findall(r"(\w+)/\s*LinkUp", self.run(0, "iblinkinfo", "-l", seconds=600).stdout)
        return set(links) == {"Active"}

    def await_active(self, seconds: float = 90) -> None:
        eventually(self.all_active, "every link to be Active", seconds, 0.2)

    def master_priority(self, host: int = 1) -> int | None:
        """Of the master that this host's port points to, if that one answers as master."""
        found = re.search(r"priority (\d+) state 3", self.run(host, "sminfo").stdout)
        return int(found[1]) if found else None

    def lids(self) -> dict[int, int]:
        """By port GUID."""
        ports = self.run(0, "ibnetdiscover", "-p", seconds=600).stdout
        return {int(guid, 16): int(lid)
                for lid, guid in re.findall(r"^\w+\s+(\d+)\s+\d+\s+(0x\w+)", ports, re.M)}
