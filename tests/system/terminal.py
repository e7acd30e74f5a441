"""Runs a full-screen program on a terminal of its own."""
import fcntl
import os
import pty
import subprocess
import termios
import time
from typing import Any

from system.rig import SEARCH_PATH, eventually


class Terminal:
    def __init__(self, *argv: Any) -> None:
        self.screen, line = pty.openpty()
        os.set_blocking(self.screen, False)
        self.shown = b""
        # This kind of terminal has no codes that shorten text, so words arrive whole.
        env = os.environ | {"TERM": "vt100", "LINES": "40", "COLUMNS": "120", "PATH": SEARCH_PATH}
        self.process = subprocess.Popen(list(map(str, argv)), stdin=line, stdout=line, stderr=line,
                                        env=env, start_new_session=True)
        self.line = line

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.screen)
        os.close(self.line)
        if kind:
            print(self.shown[-3000:].decode(errors="replace"))

    def type(self, keys: str) -> None:
        """Forgets what has been shown so far. Some programs lose keys that come together."""
        self.shown = b""
        for key in keys:
            os.write(self.screen, key.encode())
            time.sleep(0.05)
            eventually(lambda: not any(fcntl.ioctl(self.line, termios.FIONREAD, bytes(4))),
                       "a key to be read", 30)

    def await_text(self, text: str) -> None:
        def shows() -> bool:
            try:
                self.shown += os.read(self.screen, 1 << 16)
            except BlockingIOError:
                pass
            return text.encode() in self.shown

        eventually(shows, f"the screen to show {text!r}", 30)
