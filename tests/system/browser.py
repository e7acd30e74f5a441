"""Headless Chromium, used as a person would: by keys, clicks and fingers, and by what it shows."""
import os
import shutil
from dataclasses import dataclass
from typing import Any

from selenium.webdriver import ActionChains, Chrome, ChromeOptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from system.rig import eventually

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
DESKTOP, PHONE = (1400, 800), (390, 800)

# The patches of the map that have exactly a tone's colour, each as [left, top, right, bottom].
PATCHES = """
const canvas = document.getElementById("canvas"), { width, height } = canvas;
const frame = canvas.getBoundingClientRect(), scale = frame.width / width;
const copy = new OffscreenCanvas(width, height).getContext("2d");
copy.drawImage(canvas, 0, 0);
const pixels = new Uint32Array(copy.getImageData(0, 0, width, height).data.buffer), patches = [];
const rgb = getComputedStyle(canvas).getPropertyValue(`--${arguments[0]}`).match(/\\w\\w/g);
const wanted = parseInt(`ff${rgb.reverse().join("")}`, 16);
for (let start = 0; (start = pixels.indexOf(wanted, start)) >= 0;) {
  const xs = [], ys = [];
  for (const stack = [start]; stack.length;) {
    const at = stack.pop();
    if (pixels[at] !== wanted) continue;
    pixels[at] = 0;
    xs.push(frame.x + at % width * scale);
    ys.push(frame.y + Math.floor(at / width) * scale);
    stack.push(at - 1, at + 1, at - width, at + width);
  }
  patches.push([Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]);
}
return patches;
"""


@dataclass
class Patch:
    left: float
    top: float
    right: float
    bottom: float

    @property
    def middle(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


class Browser:
    def __init__(self) -> None:
        options: Any = ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        driver = shutil.which("chromedriver")
        assert driver and options.binary_location, "Chromium is missing; run `make deps`"
        self.driver: Any = Chrome(service=Service(driver), options=options)
        self.devtools("Emulation.setTimezoneOverride", timezoneId="Asia/Kolkata")

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.quit()

    def devtools(self, command: str, **parameters: Any) -> Any:
        return self.driver.execute_cdp_cmd(command, parameters)

    def script(self, text: str, *arguments: Any) -> Any:
        return self.driver.execute_script(text, *arguments)

    def open(self, url: str, size: tuple[int, int] = DESKTOP) -> None:
        self.driver.get("about:blank")
        self.devtools("Emulation.setDeviceMetricsOverride", width=size[0], height=size[1],
                      deviceScaleFactor=1, mobile=size == PHONE)
        self.devtools("Emulation.setTouchEmulationEnabled", enabled=size == PHONE)
        self.driver.get(url)

    def complaints(self) -> list[str]:
        """Script errors and breaches of the content security policy, since the last call."""
        return [line["message"] for line in self.driver.get_log("browser")
                if line["source"] != "network"]

    def settle(self) -> None:
        """Returns once what is due has been drawn."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def text(self, selector: str = "#panel") -> str:
        return str(self.script("return document.querySelector(arguments[0]).innerText", selector))

    def await_text(self, text: str, selector: str = "#panel") -> None:
        try:
            eventually(lambda: text in self.text(selector), f"{text!r} in {selector}", 60, 0.2)
        except AssertionError as failure:
            raise AssertionError(self.text(selector), self.complaints()) from failure

    def find(self, selector: str) -> Any:
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def follow(self, text: str) -> None:
        self.driver.find_element(By.PARTIAL_LINK_TEXT, text).click()

    def press(self, *keys: str) -> None:
        """To whatever has the focus."""
        chain: Any = ActionChains
        chain(self.driver).send_keys(*keys).perform()

    def focused(self) -> str:
        return str(self.script("const it = document.activeElement; return it.id || it.innerText"))

    def mouse(self, kind: str, point: tuple[float, float], **more: Any) -> None:
        self.devtools("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **more)

    def click(self, point: tuple[float, float]) -> None:
        for kind in "mousePressed", "mouseReleased":
            self.mouse(kind, point, button="left", clickCount=1)

    def touch(self, *steps: list[tuple[float, float]]) -> None:
        """Each step has a point for each finger."""
        kinds = ["touchStart"] + ["touchMove"] * (len(steps) - 1) + ["touchEnd"]
        for kind, points in zip(kinds, list(steps) + [[]]):
            self.devtools("Input.dispatchTouchEvent", type=kind,
                          touchPoints=[{"x": x, "y": y} for x, y in points])

    def tip_at(self, point: tuple[float, float]) -> str:
        self.mouse("mouseMoved", point)
        return self.text("#tip") if self.find("#tip").is_displayed() else ""

    def patches(self, tone: str) -> list[Patch]:
        self.settle()
        return [Patch(*edges) for edges in self.script(PATCHES, tone)]

    def switches(self) -> list[Patch]:
        """Those that are not dimmed, from the top left."""
        return [patch for patch in self.patches("switch")
                if patch.right - patch.left > 6 and patch.bottom - patch.top > 4]
