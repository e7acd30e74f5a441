"""Debian in QEMU, in software emulation and with no network device.

    with Guest(folder) as guest:
        assert "systemd" in guest.run("cat /proc/1/comm")

It sees build/ as /build, read-only. What it writes to its disk is lost when it ends.
"""
import json
import os
import select
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from system.rig import ROOT, eventually

BUILD = ROOT / "build"
IMAGE = BUILD / "kernel/guest"
# Every wait is for an outcome, so these can be long enough for a busy machine.
PATIENCE, BOOT_PATIENCE = 180, 600
KERNEL_FLAGS = ("console=ttyS0 quiet oops=panic systemd.default_timeout_start_sec=600 "
                "mitigations=off cryptomgr.notests no_timer_check nowatchdog")
PREPARE = """
mkdir -p /build
mount -t 9p -o ro build /build
modprobe ib_core
insmod /build/kernel/simhca.ko
systemd-run --quiet --unit=cable --nice=-20 --property=DefaultDependencies=no bash -c \\
    'exec 3<>/dev/virtio-ports/fabric 4<>/dev/simhca; cat <&3 >&4 & exec cat <&4 >&3'
"""


@dataclass
class Outcome:
    status: int
    output: str  # of both streams


class Guest:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.console = folder / "console"
        self.failure = self.cursor = ""
        argv = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64,+rdrand", "-m", "1G",
                "-nodefaults", "-nic", "none", "-display", "none",
                "-serial", f"file:{self.console}", "-kernel", "vmlinuz", "-initrd", "initramfs",
                "-append", KERNEL_FLAGS, "-device", "virtio-serial",
                "-drive", "file=root.img,format=raw,if=virtio,snapshot=on",
                "-virtfs", "local,path=../..,mount_tag=build,security_model=none,readonly=on"]
        for name in "commands", "fabric":
            os.mkfifo(folder / f"{name}.in")
            os.mkfifo(folder / f"{name}.out")
            argv += ["-chardev", f"pipe,id={name},path={folder / name}",
                     "-device", f"virtserialport,chardev={name},name={name}"]
        self.commands = os.open(folder / "commands.in", os.O_RDWR)
        self.answers = os.open(folder / "commands.out", os.O_RDWR)
        # A worker that is cut short must not leave its guest running.
        self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *argv], cwd=IMAGE,
                                        stdin=subprocess.DEVNULL)

    def __enter__(self) -> "Guest":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def answer(self, what: str, seconds: int = PATIENCE) -> Outcome:
        """Once one is overdue, the later ones would be out of step."""
        deadline, received = time.monotonic() + seconds, b""
        while not self.failure and received.count(0) < 2:
            if select.select([self.answers], [], [], 1)[0]:
                received += os.read(self.answers, 1 << 16)
                continue
            console = self.console.read_text(errors="replace") if self.console.exists() else ""
            if "panic" in console or self.process.poll() is not None or time.monotonic() > deadline:
                self.failure = f"the guest never finished {what}\n{console}"
                self.process.kill()
        assert not self.failure, self.failure
        status, output, _ = received.decode(errors="replace").split("\0")
        return Outcome(int(status), output)

    def await_boot(self) -> None:
        self.answer("booting", BOOT_PATIENCE)
        self.run(PREPARE)

    def reboot(self) -> None:
        """The next answer is that of the new boot."""
        os.write(self.commands, b"systemctl reboot; sleep infinity\0")
        self.await_boot()

    def attempt(self, script: str) -> Outcome:
        """Runs it in bash as root, up to the first command that fails."""
        assert not self.failure, self.failure
        os.write(self.commands, script.encode() + b"\0")
        return self.answer(script)

    def run(self, script: str) -> str:
        done = self.attempt(script)
        assert done.status == 0, f"{script}\nexited {done.status}:\n{done.output}"
        return done.output

    def report(self, command: str) -> Any:
        """Its JSON, whatever its status. Empty if it prints none."""
        return json.loads(self.attempt(f"{command} --json 2>/run/errors").output or "{}")

    def wait(self, script: str) -> str:
        """Runs it until it succeeds."""
        outcomes: list[Outcome] = []

        def succeeds() -> bool:
            outcomes.append(self.attempt(script))
            return outcomes[-1].status == 0

        try:
            eventually(succeeds, f"success of {script}", PATIENCE, 0.3)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{outcomes[-1].output if outcomes else ''}") from None
        return outcomes[-1].output

    def write(self, path: str, text: str) -> None:
        self.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} >{path}")

    def mark_journal(self) -> None:
        self.cursor = self.run("journalctl --quiet --lines=0 --show-cursor").split()[-1]

    def journal(self, flags: str) -> str:
        """From the line that was the last when it was marked."""
        return self.run(f"journalctl --sync; journalctl --quiet --cursor='{self.cursor}' "
                        f"--output=short-monotonic --no-hostname {flags}")
