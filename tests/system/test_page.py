"""The HTML view, in headless Chromium."""
import html
import json
import os
import re

from system.rig import MAISM, capture

# Runs after the page's own script, and leaves what it saw in the title.
PROBE = """<script>
const seen = {};
const panel = () => document.getElementById("panel").innerText;
const type = text => {
  const box = document.getElementById("search");
  box.value = text;
  box.dispatchEvent(new Event("input"));
  draw();
  return panel();
};
const painted = () => new Set(new Uint32Array(
  pen.getImageData(0, 0, canvas.width, canvas.height).data.buffer)).size;
const pointAt = ({ box }) => {
  const frame = canvas.getBoundingClientRect();
  return { clientX: frame.x + box.x, clientY: frame.y + box.y, cancelable: true };
};
%s
document.title = JSON.stringify(seen);
</script>"""


def browse(folder, topology, steps):
    page = capture(MAISM, "topology", topology, "--format", "html").stdout
    assert not re.search(r"https?:|src=\"|@import", page)
    (folder / "page.html").write_text(page + PROBE % steps)
    done = capture("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                   "--disable-background-networking", "--disable-component-update",
                   "--disable-sync", "--enable-logging=stderr", "--window-size=1400,800",
                   *(["--no-sandbox"] if os.geteuid() == 0 else []),
                   f"--user-data-dir={folder}/profile", "--dump-dom",
                   (folder / "page.html").as_uri())
    assert not re.search(r"CONSOLE.*page\.html", done.stderr), done.stderr
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", done.stdout)[1]))


def test_page_is_usable_with_ten_thousand_hosts(folder):
    seen = browse(folder, "fattree3:36", """
      seen.summary = document.getElementById("summary").innerText;
      seen.overview = panel();
      seen.colours = painted();
      seen.many = type("leaf35-");
      seen.one = type("NODE11000");
      seen.centred = Math.abs(view.selected.box.x - view.width / 2) < 50;
      canvas.dispatchEvent(new PointerEvent("pointerup", pointAt(view.selected.home)));
      seen.clicked = panel();
      const zoom = view.zoom;
      canvas.dispatchEvent(new WheelEvent("wheel", { ...pointAt(view.selected), deltaY: 300 }));
      seen.zoomed_out = view.zoom < zoom;
      seen.by_guid = type("0x0002c90300000010");
      document.querySelector("#modes button:last-child").click();
      seen.legend = document.getElementById("legend").innerText;
      seen.elements = document.querySelectorAll("*").length;""")
    assert seen["summary"] == "1,620 switches · 11,664 hosts · 34,992 cables"
    assert "Level 3: 324 switches" in seen["overview"] and seen["colours"] > 50
    assert seen["many"].startswith("18 found")
    assert seen["one"].startswith("node11000 mlx5_0") and seen["centred"] and seen["zoomed_out"]
    assert seen["clicked"].startswith("leaf33-17") and seen["by_guid"].startswith("leaf0-0")
    assert "4xEDR" in seen["legend"] and seen["elements"] < 500


def test_page_shows_markup_as_text(folder):
    name = "</script><img src=x onerror=alert(1)><!--<script>&amp;"
    topology = folder / "odd.net"
    topology.write_text(f'Switch 4 "{name}"\n[1] "a"[1]\n[2] "{name}"[3]\n[3] "{name}"[2]\n'
                        f'Hca 1 "a"\n[1] "{name}"[1]\nSwitch 4 "alone"\n'
                        'Hca 1 "b"\n[1] "c"[1]\nHca 1 "c"\n[1] "b"[1]\n')
    seen = browse(folder, topology, """
      seen.found = type("onerror");
      canvas.dispatchEvent(new PointerEvent("pointermove", pointAt(view.selected)));
      seen.tip = document.getElementById("tip").textContent;
      seen.pair = type("0x0000000000100004");
      seen.images = document.images.length;""")
    assert seen["found"].startswith(name) and seen["tip"].startswith(name)
    assert "b[1]" in seen["pair"] and seen["images"] == 0
