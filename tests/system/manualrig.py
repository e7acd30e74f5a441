"""Follows a page of the manual, as a reader would.

| On the page | Is |
| --- | --- |
| An sh block | Typed into a shell. Each command must succeed, or end in `# exits 1` |
| A text block after it | What it prints, soon. `...` is any text, and any number matches |
| A block that starts with `# PATH` or `# Add to PATH` | Written to that file |
| `# On HOST` as the first line of a block | Done on that host |
| `<!-- COMMANDS -->` | What the reader has, or does by hand: run unseen |
| `<!-- follow PAGE -->` | The reader has followed that page first |
"""
import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from system.rig import MAISM, SEARCH_PATH, eventually

PIECE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$|<!--(.*?)-->", re.M | re.S)


@dataclass
class Step:
    commands: str
    host: str = ""
    prints: str = ""


def steps(page: Path) -> list[Step]:
    found: list[Step] = []
    for language, block, unseen in PIECE.findall(page.read_text()):
        block = re.sub(rf"^ {{{len(block) - len(block.lstrip(' '))}}}", "", block, flags=re.M)
        text = block or unseen.strip() + "\n"
        if before := re.fullmatch(r"follow (\S+)\n", text):
            found += steps(page.with_name(before[1]))
            continue
        host = re.match(r"# On (\w+)\n", text)
        text = text[host.end():] if host else text
        if file := re.match(r"# (Add to )?([\w/.-]+[./][\w.-]+)\n", text):
            text = f"cat {'>>' if file[1] else '>'}{file[2]} <<'END'\n{text[file.end():]}END\n"
        elif language == "text":
            found[-1].prints = block
            continue
        elif language != "sh" and not unseen:
            continue
        found.append(Step(text, host[1] if host else ""))
    return found


def patterns(prints: str) -> Iterator[str]:
    for line in filter(str.strip, prints.splitlines()):
        words = (re.sub(r"0x[0-9a-f]+|\d+", r"[0-9a-fx]+", re.escape(word))
                 for word in line.split())
        yield " +".join(words).replace(re.escape("..."), ".*")


class Shell:
    """One terminal. All that is started in it ends with it."""

    def __init__(self, folder: Path, name: str, wrapper: list[str], **variables: str) -> None:
        self.script, self.log, self.verdict = (folder / f".{name}.{kind}"
                                               for kind in ("sh", "log", "failed"))
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*wrapper, "bash", "--norc"], cwd=folder, text=True, start_new_session=True,
                stdin=subprocess.PIPE, stdout=log, stderr=log,
                env=os.environ | {"PATH": f"{MAISM.parent}:{SEARCH_PATH}"} | variables)

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def type(self, commands: str) -> str:
        """Returns the commands that failed."""
        assert self.process.stdin
        self.script.write_text(re.sub(r" +# exits 1\b.*", " && (exit 9) || [ $? = 1 ]", commands))
        self.verdict.unlink(missing_ok=True)
        self.process.stdin.write(f"failed=; trap 'failed+=$BASH_COMMAND' ERR; . {self.script} <&-\n"
                                 f'echo "$failed" >{self.verdict}\n')
        self.process.stdin.flush()
        return str(eventually(lambda: self.verdict.exists() and self.verdict.read_text(),
                              commands, step=0.01)).strip()

    def follow(self, commands: str, prints: str = "") -> None:
        """A reader who does not see it yet waits, and looks again."""
        start = self.log.stat().st_size
        failed = self.type(commands)

        def is_shown() -> bool:
            nonlocal start, failed
            said = self.log.read_bytes()[start:].decode(errors="replace")
            if not failed and all(re.search(line, said) for line in patterns(prints)):
                return True
            if not re.search(r"&$", commands, re.M):
                start = self.log.stat().st_size
                failed = self.type(commands)
            return False

        if prints:
            eventually(is_shown, f"{commands}to print\n{prints}", step=0.3)
        assert not failed, failed
