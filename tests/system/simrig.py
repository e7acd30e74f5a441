"""Runs programs on the project's own simulator.

    with Simulator("fattree2:8", folder) as fabric:
        fabric.opensm()
        fabric.await_active()
        assert "NodeRecord" in fabric.run(3, "saquery", "NR").stdout

A host is a name, or the number of a generated one. All that was started ends with the block.
"""
import json
import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

from system.rig import MAISM, PEERS, SEARCH_PATH, Completed, capture, eventually

Host = int | str
Process = subprocess.Popen[bytes]


def host_name(host: Host) -> str:
    return f"node{host:05d}" if isinstance(host, int) else host


class Simulator:
    def __init__(self, topology: str | Path, folder: Path, *flags: Any) -> None:
        self.folder = folder
        self.socket = folder / "sim.sock"
        self.processes: list[Process] = []
        self.logs: dict[Process, Path] = {}
        self.server = self.spawn(self.server_command(topology, *flags))
        eventually(lambda: self.socket.exists() or self.server.poll() is not None, "the simulator",
                   step=0.01)
        assert self.server.poll() is None, self.output(self.server)

    def server_command(self, topology: str | Path, *flags: Any) -> list[Any]:
        return [MAISM, "sim", "serve", topology, "--socket", self.socket, *flags]

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes[1:]):
            process.kill()
            process.wait()
        self.server.terminate()
        assert self.server.wait() == 0, self.output(self.server)

    def spawn(self, argv: list[Any], **variables: str) -> Process:
        log = self.folder / f"output-{len(self.processes)}"
        with log.open("w") as out:
            process = subprocess.Popen(list(map(str, argv)), cwd=self.folder, stdout=out,
                                       stderr=out, stdin=subprocess.DEVNULL,
                                       env=os.environ | {"PATH": SEARCH_PATH} | variables)
        self.processes.append(process)
        self.logs[process] = log
        return process

    def output(self, process: Process) -> str:
        """What a process from start() has printed so far, on both streams."""
        return self.logs[process].read_text(errors="replace")

    def command(self, host: Host, *argv: Any) -> list[str]:
        return list(map(str, [MAISM, "sim", "exec", "--socket", self.socket,
                              "--host", host_name(host), "--", *argv]))

    def start(self, host: Host, *argv: Any, **variables: str) -> Process:
        """Starts a program on a host, with more environment variables if given."""
        return self.spawn(self.command(host, *argv), **variables)

    def run(self, host: Host, *argv: Any, seconds: float = 120) -> Completed:
        return capture(*self.command(host, *argv), seconds=seconds, cwd=self.folder,
                       env=os.environ | {"PATH": SEARCH_PATH})

    def try_ctl(self, *words: Any) -> Completed:
        return capture(MAISM, "sim", "ctl", "--socket", self.socket, *words)

    def ctl(self, *words: Any) -> Any:
        """The JSON result of a command, which may be a report that says "ok": false."""
        done = self.try_ctl("--json", *words)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def lid(self, host: Host) -> int:
        return int(self.ctl("show", host_name(host))["ports"][0]["lid"])

    def all_active(self) -> bool:
        links = self.ctl("links")
        return bool(links["active"] == links["links"])

    def await_active(self, seconds: float = 90) -> None:
        eventually(self.all_active, "every link to be Active", seconds)

    def await_text(self, text: str, host: Host, *argv: Any, seconds: float = 90) -> None:
        """Runs a tool until it says `text`."""
        def says() -> bool:
            done = self.run(host, *argv)
            return text in done.stdout + done.stderr

        eventually(says, f"{' '.join(map(str, argv))} to say {text!r}", seconds, 0.3)

    def maism(self, *flags: Any, host: Host = 0) -> Process:
        """Its state folder and control socket are named for the host: see control_socket()."""
        return self.start(host, MAISM, "run", "--state-dir", f"{host_name(host)}.state",
                          "--socket", self.control_socket(host), *flags)

    def control_socket(self, host: Host = 0) -> Path:
        return self.folder / f"{host_name(host)}.sock"

    def opensm(self, *flags: Any, host: Host = 0) -> Process:
        """It logs to NAME.opensm.log in the folder."""
        return self.start(host, "opensm", "-F", "/dev/null", "-d2",
                          "-f", self.folder / f"{host_name(host)}.opensm.log", *flags)

    def opa_fm(self, host: Host = 0, edit: Callable[[str], str] = str,
               **settings: Any) -> Process:
        """`settings` replace the values of those XML elements, and `edit` changes the text.

        It logs to NAME.opa-fm.log.
        """
        stem = self.folder / f"{host_name(host)}.opa-fm"
        xml = (PEERS / "etc/opa-fm/opafm.xml").read_text()
        settings = {"CoreDumpLimit": 0, "CoreDumpDir": self.folder, "SubnetSize": 128,
                    "SslSecurityEnable": 0} | settings
        for tag, value in settings.items():
            xml = re.sub(rf"<{tag}>[^<]*", f"<{tag}>{value}", xml)
        xml = re.sub(r"(<ShortTermHistory>.*?<Enable>)1", r"\g<1>0", xml, count=1, flags=re.S)
        xml = xml.replace("<LogLevel>", f"<LogFile>{stem}.log</LogFile><LogLevel>", 1)
        Path(f"{stem}.xml").write_text(edit(xml))
        return self.start(host, PEERS / "usr/lib/opa-fm/runtime/sm", "-e", "sm_0",
                          "-X", f"{stem}.xml")
