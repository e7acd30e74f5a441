"""How soon the web page can be used, and what an open one costs the daemon.

It has 11,664 hosts, unless an argument replaces the fabric. The browser draws without a GPU.
"""
import statistics
import sys
import tempfile
import time
from pathlib import Path

from system.apirig import VIEWER, Served
from system.browser import Browser
from system.rig import eventually
from system.simrig import Simulator

RUNS, OPEN_SECONDS = 5, 60

# From the start of the navigation to the frame after the one that has the map.
NOTE_READINESS = """
new MutationObserver((_, observer) => {
  if (!document.querySelector("#legend span")) return;
  observer.disconnect();
  requestAnimationFrame(() => requestAnimationFrame(() => { window.readyAt = performance.now(); }));
}).observe(document, { childList: true, subtree: true });
"""


def view_seconds(served: Served) -> float:
    """Of the threads that serve the API."""
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for task in Path(f"/proc/{served.process.pid}/task").iterdir()
               if (task / "comm").read_text().startswith(("views", "commands", "MHD")))


def measure(browser: Browser, label: str, url: str) -> None:
    loads, searches = [], []
    for run in range(RUNS):
        browser.open(url)
        loads.append(eventually(lambda: browser.script("return window.readyAt"), "the map",
                                step=0.3))
        browser.find("#search").click()
        began = time.monotonic()
        browser.devtools("Input.insertText", text=f"node0000{run}")
        browser.settle()
        searches.append(time.monotonic() - began)
        assert browser.text("h2").startswith(f"node0000{run}")
    print(f"{label}: usable after {statistics.median(loads) / 1e3:.2f} s, at worst "
          f"{max(loads) / 1e3:.2f} s; a search is drawn in {statistics.median(searches):.2f} s",
          flush=True)


def main() -> None:
    topology = sys.argv[1] if sys.argv[1:] else "fattree3:36"
    with tempfile.TemporaryDirectory() as folder, Simulator(topology, Path(folder)) as fabric, \
            Browser() as browser:
        served = Served(fabric, policy="")
        eventually(lambda: served.status().get("counters"), "the first poll", 600, 1)
        hosts, page = served.status()["fabric"]["host_ports"], Path(folder) / "page.html"
        page.write_text(served.command("topology", "--format", "html").stdout)
        browser.devtools("Page.addScriptToEvaluateOnNewDocument", source=NOTE_READINESS)
        measure(browser, f"saved page, {hosts} hosts, {page.stat().st_size / 1e6:.1f} MB",
                page.as_uri())
        measure(browser, f"live page, {hosts} hosts", f"http://{VIEWER}@127.0.0.1:{served.port}/")
        browser.follow("Overview")
        before = view_seconds(served)
        time.sleep(OPEN_SECONDS)
        share = (view_seconds(served) - before) / OPEN_SECONDS
        assert "Live" in browser.text("#identity") and not browser.complaints()
        print(f"an open page costs the daemon {share:.2%} of a core")


if __name__ == "__main__":
    main()
