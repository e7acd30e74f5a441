"""Writes the parts of the manual that come from the program itself, so that they stay true.

    manual.py MAISM docs ROOT     commands.md and the end of policy.md in docs/reference/; config/
    manual.py MAISM man FOLDER    the man pages
"""
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

POLICY_PAGE = Path(__file__).resolve().parents[1] / "docs/reference/policy.md"
REFERENCE_HEADING = "## Reference\n"
CONVENTIONS = """\
Results go to standard output, and logs to standard error. The exit status is 0 when the work is
done, 1 when the fabric or the input is at fault, and 2 for wrong usage.

[Names](topologies.md#names) are as in `gpu01`, `gpu[01-64]` or `leaf1[7]`. A `TOPOLOGY` is a file
from `ibnetdiscover`, or a generator such as `fattree3:36`. Commands that ask the daemon use
`--socket`, or else `$MAISM_SOCKET`, or else `/run/maism/maism.sock`.
"""
FILES = """\
| File | Holds |
| --- | --- |
| `/etc/maism/policy.yaml` | The policy; see maism-policy(5). |
| `/var/lib/maism` | State and history. |
| `/run/maism/maism.sock` | The control socket. |
| `/usr/share/doc/maism` | The rest of the manual, and examples. |
"""


@dataclass
class Command:
    name: str
    summary: str
    page: str  # Markdown, without a heading


def output(maism: str, *words: str) -> str:
    """With no right margin, each option and each paragraph of --help is one line."""
    env = os.environ | {"LC_ALL": "C", "ARGP_HELP_FMT": "rmargin=4000,no-dup-args-note"}
    return subprocess.run([maism, *words], check=True, capture_output=True, text=True,
                          env=env).stdout


def cell(text: str) -> str:
    return text.replace("|", "\\|")


def help_as_markdown(text: str) -> str:
    usage = re.findall(r"^(?:Usage:|  or: ) (.*)", text, re.M)
    rest = "\n".join(text.splitlines()[len(usage):])
    blocks = ["```\n" + "\n".join(usage) + "\n```"]
    for paragraph in filter(str.strip, rest.split("\n\n")):
        options = re.findall(r"^  (?:-., |    )(--\S+)\s+(.*)", paragraph, re.M)
        rows = [f"| `{cell(name)}` | {cell(meaning)} |"
                for name, meaning in options if name not in ("--help", "--usage")]
        if rows:
            blocks.append("\n".join(["| Option | Meaning |", "| --- | --- |", *rows]))
        elif not options:
            laid_out = re.search(r"^\s", paragraph, re.M)
            blocks.append(f"```\n{paragraph.strip(chr(10))}\n```" if laid_out else paragraph)
    return "\n\n".join(blocks) + "\n"


def commands(maism: str) -> Iterator[Command]:
    for name, summary in re.findall(r"^  (\w+) +(.*)", output(maism, "--help"), re.M):
        text = output(maism, name, "--help")
        page = help_as_markdown(text)
        for inner in re.findall(rf"^(?:Usage:|  or: ) maism {name} ([a-z]+)\b", text, re.M):
            if (own := output(maism, name, inner, "--help")) != text:
                page += f"\n### {name} {inner}\n\n{help_as_markdown(own)}"
        yield Command(name, summary, page)


def write_docs(maism: str, root: Path) -> None:
    found = list(commands(maism))
    index = "".join(f"| [`{each.name}`](#{each.name}) | {each.summary} |\n" for each in found)
    pages = "".join(f"\n## {each.name}\n\n{each.page}" for each in found)
    opening = POLICY_PAGE.read_text().partition(REFERENCE_HEADING)[0]
    for name, text in {
        "docs/reference/commands.md":
            "# Commands\n\n`make docs` writes this page from each command's `--help`.\n\n"
            f"{CONVENTIONS}\n| Command | Does |\n| --- | --- |\n{index}{pages}",
        "docs/reference/policy.md": opening + output(maism, "check", "--print", "reference"),
        "config/policy.yaml": output(maism, "check", "--print", "defaults"),
        "config/policy.schema.json": output(maism, "check", "--print", "schema"),
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def literal(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-").replace("'", "\\(aq")


def prose(text: str) -> str:
    text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", text.replace("\\|", "|"))
    return re.sub(r"(`|\*\*)(.+?)\1", r"\\fB\2\\fR", literal(text))


def table_as_roff(lines: list[str]) -> Iterator[str]:
    heads, _, *rows = ([cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
                       for line in lines)
    for term, *middle, meaning in rows:
        details = "; ".join(f"{head.lower()}: {cell}"
                            for head, cell in zip(heads[1:], middle) if cell)
        yield from (".TP", prose(f"{term} ({details})" if details else term), prose(meaning))


def as_roff(markdown: str) -> Iterator[str]:
    """Only as much Markdown as the manual uses."""
    for block in re.findall(r"^```.*?^```$|^[^\n]+(?:\n[^\n]+)*", markdown, re.M | re.S):
        lines = block.splitlines()
        if block.startswith("```"):
            yield from (".PP", ".RS 2", ".EX", *map(literal, lines[1:-1]), ".EE", ".RE")
        elif block.startswith("|"):
            yield from table_as_roff(lines)
        elif block.startswith("## "):
            yield f".SH {block[3:].upper()}"
        elif block.startswith("### "):
            yield f".SS {prose(block[4:])}"
        elif not block.startswith("# "):
            for item in re.split(r"\n(?=- |\d+\. )", block):
                mark = re.match(r"(-|\d+\.) ", item)
                yield f'.IP "{mark[1]}" 3' if mark else ".PP"
                yield prose(" ".join(item[mark.end() if mark else 0:].split()))


def write_man(maism: str, folder: Path) -> None:
    found = list(commands(maism))
    version = output(maism, "--version").strip()
    index = "".join(f"| `maism-{each.name}`(8) | {each.summary}. |\n" for each in found)
    pages = [("maism", 8, "subnet manager for InfiniBand and Omni-Path",
              f"`maism` COMMAND [OPTION...]\n\n{CONVENTIONS}\n## Commands\n\n"
              f"| Page | Does |\n| --- | --- |\n{index}\n## Files\n\n{FILES}"),
             ("maism-policy", 5, "settings, partitions and QoS of maism", POLICY_PAGE.read_text())]
    pages += [(f"maism-{each.name}", 8, each.summary[0].lower() + each.summary[1:],
               f"{each.page}\n## See also\n\n`maism`(8)\n") for each in found]
    folder.mkdir(parents=True, exist_ok=True)
    for name, section, summary, markdown in pages:
        lines = [f'.TH {name.upper()} {section} "" "{version}"', ".nh", ".ad l", ".SH NAME",
                 f"{name} \\- {summary}", ".SH DESCRIPTION", *as_roff(markdown)]
        (folder / f"{name}.{section}").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    {"docs": write_docs, "man": write_man}[sys.argv[2]](sys.argv[1], Path(sys.argv[3]))
