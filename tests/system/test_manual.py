"""The manual is true: its walk-through and recipes are followed, and its links lead somewhere."""
import re
import subprocess
from contextlib import ExitStack

import pytest
from system.apirig import free_port
from system.event_kinds import kinds_in_source
from system.manualrig import Shell, steps
from system.rig import MAISM, PEERS, ROOT, capture
from system.simrig import Simulator

DOCS = ROOT / "docs"
RECIPES = sorted((DOCS / "recipes").glob("*.md"))
HOSTS = ["head1", "head2", "oss1", "oss2", *(f"gpu{number:02}" for number in range(1, 29))]


def test_the_walk_through_works(folder):
    shell = Shell(folder, "reader", [])
    try:
        for step in steps(DOCS / "walk-through.md"):
            shell.follow(step.commands, step.prints)
    finally:
        shell.close()
        print(shell.log.read_text())


class Site:
    """A cluster with the recipes' host names, on which each host has an /etc of its own."""

    def __init__(self, folder, stack, *flags):
        self.folder, self.stack, self.shells = folder, stack, {}
        plan = capture(MAISM, "topology", "fattree2:8", *flags).stdout
        (folder / "cabling.topo").write_text(
            re.sub(r"node(\d{5})", lambda found: HOSTS[int(found[1])], plan))
        self.fabric = stack.enter_context(Simulator(folder / "cabling.topo", folder, *flags))
        self.port = free_port()

    def shell(self, host):
        if host not in self.shells:
            root = self.folder / host
            for name in ("etc/maism", "etc/opensm", "etc/opa-fm", "etc/slurm", "var/lib"):
                (root / name).mkdir(parents=True)
            (root / "etc/maism/policy.yaml").write_text((ROOT / "config/policy.yaml").read_text())
            shell = self.shells[host] = Shell(
                self.folder, host, self.fabric.command(host), HOST_ROOT=str(root), PEERS=str(PEERS),
                SIM_SOCKET=str(self.fabric.socket), NO_PROXY="*", no_proxy="*")
            self.stack.callback(lambda: print(f"--- {host}\n{shell.log.read_text()}"))
            self.stack.callback(shell.close)
            shell.follow(f". {ROOT}/tests/system/tools/reader.sh")
        return self.shells[host]

    def follow(self, step):
        host = step.host or HOSTS[0]
        commands = step.commands
        for theirs, ours in ((r"(?<![\w/])/(etc|var/lib)/", rf"{self.folder / host}/\1/"),
                             (r"192\.0\.2\.10:\d+", f"127.0.0.1:{self.port}"),
                             (r"sm\.example\.org:\d+", f"127.0.0.1:{self.port}"),
                             (r"DNS:sm\.example\.org", "IP:127.0.0.1")):
            commands = re.sub(theirs, ours, commands)
        assert not re.search(r"://(?!127\.0\.0\.1:)", commands), "only our own listener is called"
        self.shell(host).follow(commands, step.prints)


@pytest.mark.parametrize("page", [DOCS / "running.md", *RECIPES], ids=lambda page: page.stem)
def test_the_recipe_works(page, folder):
    found = steps(page)
    assert sum(bool(step.prints) for step in found), "a recipe shows how to see that it has worked"
    with ExitStack() as stack:
        site = Site(folder, stack, *["--omnipath"] * ("opa-fm" in page.stem))
        for step in found:
            site.follow(step)


def anchors(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", text, re.M)}


def test_links_lead_somewhere_and_every_page_is_linked():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.rglob("*.md")]
    broken, linked = [], set()
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            linked.add(target)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
    assert not broken
    assert not set(pages[1:]) - linked


def test_the_sources_name_pages_that_exist():
    named = subprocess.run(["grep", "-rhoIE", r"docs/[a-z/-]+\.md", "ib", "hw", "mai", "sm", "mk",
                            "config", "tests"], cwd=ROOT, capture_output=True, text=True).stdout
    assert named and not [name for name in set(named.split()) if not (ROOT / name).exists()]


def test_every_kind_of_event_and_problem_is_listed():
    cells = re.findall(r"^\| (.*?) \| [a-z ]+ (?:event|problem) \| .+ \| .+ \|$",
                       (DOCS / "reference/events.md").read_text(), re.M)
    listed, emitted = set(re.findall(r"`(\w+)`", " ".join(cells))), kinds_in_source()
    assert sorted(emitted - listed) == [], "docs/reference/events.md lacks these kinds"
    assert sorted(listed - emitted) == [], "the daemon emits none of these kinds"
