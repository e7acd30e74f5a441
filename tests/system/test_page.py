"""The web page, saved and live, in Chromium. One browser serves all these tests."""
import re
import signal
import time
from collections import defaultdict

import pytest
from selenium.webdriver import Keys

from system.apirig import VIEWER, Served, basic, user_line
from system.browser import PHONE, Browser
from system.rig import MAISM, capture, eventually
from system.simrig import Simulator

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = "</script><img src=x onerror=alert(1)><!--<script>&amp;@SAVED@"
ZONED = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d GMT\+5:30"
FAST_POLLS = "pm: {interval: 1s}\n"
SITE = f"""
sysimgguid=0xb8cef603000a1b00
switchguid=0xb8cef603000a1b2c
Switch 8 "S-b8cef603000a1b2c" # "MF0;Rack7-Leaf:MQM8700/U1" base port 0 lid 17 lmc 0
[1] "H-0002c90300000010"[1](2c90300000011) # "gpu01 mlx5_0" lid 420 4xHDR
[2] "H-0002c90300000020"[1](2c90300000021) # "gpu01 mlx5_1" lid 424 4xHDR
[3] "H-0002c90300000030"[1](2c90300000031) # "gpu02 mlx5_0" lid 428 4xHDR
[7] "S-b8cef603000a1b3c"[5] # "{HOSTILE}" lid 18 4xHDR

switchguid=0xb8cef603000a1b3c
Switch 8 "S-b8cef603000a1b3c" # "{HOSTILE}" base port 0 lid 18 lmc 0
[5] "S-b8cef603000a1b2c"[7] # "MF0;Rack7-Leaf:MQM8700/U1" lid 17 4xHDR
""" + "".join(f"""
caguid=0x2c903000000{n}0
Ca 1 "H-0002c903000000{n}0" # "{name}"
[1](2c903000000{n}1) "S-b8cef603000a1b2c"[{n}] # lid {416 + 4 * n} lmc 2 "leaf" lid 17 4xHDR
""" for n, name in enumerate(("gpu01 mlx5_0", "gpu01 mlx5_1", "gpu02 mlx5_0"), 1))


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    yield chromium
    complaints = chromium.complaints()
    chromium.driver.get("about:blank")
    assert not complaints


def saved(folder, page):
    assert not re.search(r"https?:|src=\"|@import", page)
    (folder / "page.html").write_text(page)
    return (folder / "page.html").as_uri()


def drawn(folder, topology):
    if "\n" in topology:
        (folder / "site.topo").write_text(topology)
        topology = folder / "site.topo"
    done = capture(MAISM, "topology", topology, "--format", "html", check=True)
    return saved(folder, done.stdout)


def url_of(served):
    return f"http://{VIEWER}@127.0.0.1:{served.port}/"


def title(browser):
    return browser.text("h2")


def look_for(browser, text):
    """As if it were pasted."""
    browser.script("const box = document.getElementById('search'); box.focus(); box.select()")
    browser.devtools("Input.insertText", text=text)
    return title(browser)


def names_by_place(browser, key):
    names = defaultdict(list)
    for patch in browser.switches():
        names[key(patch)].append(browser.tip_at(patch.middle).split("\n")[0])
    return list(names.values())


def test_keys_reach_everything(browser, folder):
    browser.open(drawn(folder, "fattree2:8"))
    browser.press(Keys.TAB, Keys.TAB, "leaf")
    assert browser.focused() == "search" and title(browser) == "8 found"
    browser.press(Keys.ARROW_DOWN, Keys.TAB, Keys.ENTER)
    assert title(browser) == "leaf1"
    browser.press(Keys.TAB * 5, Keys.ENTER)
    assert title(browser) == "leaf1[5] ↔ spine0[2]"
    browser.press(Keys.TAB, Keys.TAB, Keys.ENTER)
    assert title(browser) == "spine0"
    browser.press("/", "node00009", Keys.ENTER)
    assert title(browser) == "node00009 mlx5_0"
    browser.press(Keys.ESCAPE)
    assert title(browser) == "Overview" and len(browser.switches()) == 12

    eventually(lambda: browser.press(Keys.TAB) or browser.focused() == "canvas", "the map", step=0)
    browser.press("++")
    middle = names_by_place(browser, lambda patch: patch.top)[1]
    browser.press(Keys.ARROW_LEFT * 3)
    assert len(middle) < 8 and "leaf0" not in middle
    assert "leaf0" in names_by_place(browser, lambda patch: patch.top)[1]
    browser.press("0")
    assert len(browser.switches()) == 12


def test_search_takes_any_spelling(browser, folder):
    browser.open(drawn(folder, SITE))
    cable = f"Rack7-Leaf[7] ↔ {HOSTILE}[5]"
    spellings = {
        "Rack7-Leaf": ["rack7-leaf", " MF0;Rack7-Leaf:MQM8700/U1 ", "17", "0x11", "LID 0x0011",
                       "S-b8cef603000a1b2c", "0XB8CEF603000A1B2C", "b8:ce:f6:03:00:0a:1b:2c",
                       "b8-ce-f6-3-0-a-1b-2c", "b8ce f603 000a 1b2c", "0a1b2c",
                       str(0xb8cef603000a1b2c), "Rack7-Leaf (0xb8cef603000a1b2c)",
                       "System image GUID: 0xb8cef603000a1b00", '"S-b8cef603000a1b2c"',
                       "switchguid=0xb8cef603000a1b2c", "Base lid: 17"],
        "gpu01 mlx5_1": ["gpu01   MLX5_1", "mlx5_1 gpu01", "426", "0x1a8", "2c90300000021",
                         "0002:c903:0000:0021", "2:c903:0:21", "fe80::2:c903:0:21",
                         "fe80:0000:0000:0000:0002:c903:0000:0021", "GID: FE80 :: 2:C903:0:21",
                         "0xfe80000000000000 : 0x0002c90300000021",
                         "0xfe800000000000000002c90300000021", "GID[  0]: fe80::2:c903:0:21",
                         "PortGuid:........0x0002c90300000021",
                         "80:00:02:08:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:21"],
        cable: ["rack7-leaf[7]", "Rack7-Leaf [ 7 ]", "rack7-leaf:7", "rack7-leaf/7",
                "rack7-leaf port 7", "rack7-leaf 7", "0xb8cef603000a1b2c[7]", "17[7]",
                "MF0;Rack7-Leaf:MQM8700/U1[7] <-> other[5]", "'0xb8cef603000a1b2c[7]'"],
        "Rack7-Leaf[8]": ["rack7-leaf[8]"],
        HOSTILE: ["onerror"],
        "2 found": ["gpu01"],
        "3 found": ["gpu[01-02]", "gpu01, gpu02"],
        "Nothing found": ["gpu[03-99999999999]", "x,a[0-99999999999][5-1]", "((([",
                          "fe80::2:c903:0:99", "432"],
    }
    assert {text: found for wanted, texts in spellings.items() for text in texts
            if (found := look_for(browser, text)) != wanted} == {}


def test_names_stay_text_and_the_page_says_what_it_shows(browser, folder):
    browser.open(drawn(folder, SITE))
    assert re.search(f"InfiniBand fabric site.topo\n.*{ZONED}", browser.text("#identity"))
    assert names_by_place(browser, lambda patch: patch.top) == [[HOSTILE], ["Rack7-Leaf"]]
    browser.click(browser.switches()[0].middle)
    assert title(browser) == HOSTILE and browser.script("return document.images.length") == 0

    browser.open(drawn(folder, 'Switch 4 "s"\n[1] "a"[1]\n[2] "s"[3]\n[3] "s"[2]\nHca 1 "a"\n'
                       '[1] "s"[1]\nSwitch 4 "alone"\nHca 1 "b"\n[1] "c"[1]\nHca 1 "c"\n'
                       '[1] "b"[1]\n'))
    assert [look_for(browser, port) for port in ("s[3]", "b[1]")] == ["s[3] ↔ s[2]", "b[1] ↔ c[1]"]
    browser.settle()


def test_following_a_port_and_going_back(browser, folder):
    def scroll():
        return browser.script("return document.getElementById('panel').scrollTop")

    browser.open(drawn(folder, "fattree3:8") + "#colour=Speed", (1400, 400))
    look_for(browser, "leaf5-1")
    assert sorted(sum(names_by_place(browser, lambda patch: 0), [])) == [
        "leaf5-1", "spine5-0", "spine5-1", "spine5-2", "spine5-3"]
    browser.mouse("mouseWheel", (900, 200), deltaX=0, deltaY=100)
    browser.script("document.getElementById('panel').scrollTop = 1000")
    before = browser.switches(), scroll()
    browser.follow("spine5-3[")
    assert title(browser).startswith("leaf5-1[8] ↔ spine5-3") and before[1] and not scroll()
    browser.follow("spine5-3[")
    assert title(browser) == "spine5-3" and len(browser.switches()) == 9

    browser.driver.back()
    browser.driver.back()
    assert title(browser) == "leaf5-1" and (browser.switches(), scroll()) == before
    browser.driver.refresh()
    assert title(browser) == "leaf5-1" and (browser.switches(), scroll()) == before
    assert browser.text("#legend").startswith("Speed")
    assert browser.find("#search").get_property("value") == "leaf5-1"


def test_a_torus_is_a_grid_and_a_dragonfly_has_groups(browser, folder):
    browser.open(drawn(folder, "torus:4x5:1,shuffle"))
    assert names_by_place(browser, lambda patch: patch.top) == [
        [f"sw{row}-{column}" for column in range(5)] for row in range(4)]

    browser.open(drawn(folder, "dragonfly:4:1:1"))
    places = {browser.tip_at(patch.middle).split("\n")[0]: complex(*patch.middle)
              for patch in browser.switches()}
    assert len(places) == 20
    for name, place in places.items():
        nearest = sorted(places, key=lambda other: abs(places[other] - place))[:3]
        assert {other[:2] for other in nearest} == {name[:2]}


def test_a_phone_zooms_and_taps(browser, folder):
    browser.open(drawn(folder, "fattree2:8"), PHONE)
    assert browser.script("return document.documentElement.scrollWidth") == PHONE[0]
    _, y = browser.switches()[5].middle
    browser.touch(*([(195 - gap, y), (195 + gap, y)] for gap in (30, 50, 70, 90)))
    zoomed = browser.switches()
    assert len(zoomed) < 7 and title(browser) == "Overview"
    browser.touch([(100, y)], [(150, y)], [(250, y)])
    assert browser.switches() != zoomed
    browser.touch([browser.switches()[-2].middle])
    assert title(browser).startswith("leaf")
    browser.find("#fit").click()
    browser.follow("Overview")
    assert len(browser.switches()) == 12


def test_the_page_is_behind_the_login_and_a_strict_policy(folder):
    with Simulator("fattree2:4", folder) as fabric:
        served = Served(fabric, policy="pm: {enabled: false}\n")
        connection = served.connect()
        connection.request("GET", "/", headers=basic(VIEWER))
        answer = connection.getresponse()
        policy = answer.getheader("Content-Security-Policy")
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert not re.search(r"unsafe|\*|http", policy) and b"leaf0" not in answer.read()
        for path, login in ("/", ""), ("/none", VIEWER), ("/api/v1/topology?format=html", VIEWER):
            connection.request("GET", path, headers=basic(login) if login else {})
            answer = connection.getresponse()
            assert answer.read() and "html" not in answer.getheader("Content-Type")
            assert "default-src 'none'" in answer.getheader("Content-Security-Policy", "")
        assert [served.call("GET", path, headers={"Sec-Fetch-Site": site})[0]
                for path in ("/", "/api/v1/inventory?refresh=true")
                for site in ("none", "same-site", "cross-site")] == [200, 200, 200, 200, 403, 403]

        about = served.call("GET", "/api/v1/map")[1]["about"]
        again = f"/api/v1/map?cabling={about['cabling']}&poll={about['poll']}"
        assert list(served.call("GET", again)[1]) == ["about"]
        fabric.ctl("cut", "leaf0[3]")
        eventually(lambda: "fabric" in served.call("GET", again)[1], "the new cabling")


def test_faults_show_as_they_happen(browser, folder):
    with Simulator("fattree2:8", folder) as fabric:
        fabric.ctl("rename", "spine3", HOSTILE)
        served = Served(fabric, policy=FAST_POLLS)
        browser.open(url_of(served))
        browser.await_text("Live, as of", "#identity")
        assert "fabric of node00000 mlx5_0" in browser.text("#identity")
        assert title(browser) == "No open problems" and not browser.patches("error")

        fabric.ctl("grow-counter", "leaf1[8]", "symbol_errors", 1000)
        browser.await_text("symbol errors")
        browser.click(max(browser.patches("error"), key=lambda it: it.bottom - it.top).middle)
        assert title(browser) == f"leaf1[8] ↔ {HOSTILE}[2]"
        browser.follow("6 hours")
        browser.await_text("Simulated")
        browser.await_text("Waiting to send")
        assert re.search(r"leaf1\[8\]\n[\d,]+ symbol errors", browser.text())
        assert browser.find(".bars").size["height"] > 10

        browser.follow("Overview")
        look_for(browser, "leaf")
        fabric.ctl("cut", "leaf2[5]")
        fabric.ctl("cut", "node00013")
        fabric.ctl("power", "leaf7", "off")
        assert served.command("drain", "spine1").returncode == 0
        browser.await_text("out of reach")
        assert browser.focused() == "search"
        browser.follow("Overview")
        for text in "switch spine1 is drained", "leaf2[5] ↔ spine0[3]\nno link", "node00013":
            browser.await_text(text)
        dead = max(browser.patches("error"), key=lambda it: it.right - it.left)
        drained = max(browser.patches("held"), key=lambda it: it.right - it.left)
        assert browser.tip_at(dead.middle).startswith("leaf7\nout of reach")
        assert abs(dead.top - browser.switches()[-1].top) < 3
        assert browser.tip_at(drained.middle).startswith("spine1\ndrained")
        browser.find(".entry code").click()
        assert browser.script("return String(getSelection())").startswith("maism ack")
        browser.driver.find_element("partial link text", "the cable ").send_keys(Keys.ENTER)
        assert "It has no link" in browser.text() and "maism ack" in browser.text()

        page = served.command("topology", "--format", "html").stdout
        fabric.ctl("restore", "leaf2[5]")
        eventually(lambda: "It has no link" not in browser.text(), "the cable's return", step=0.3)
        browser.open(saved(folder, re.sub(r'"polled":[\d.]+', '"polled":86400', page)))
        assert "stale: load and health are from 1970-01-02 05:30:00" in browser.text("#notices")
        assert re.search(f"Saved at {ZONED}", browser.text("#identity"))
        assert "leaf7 is out of reach" in browser.text() and "spine1 is drained" in browser.text()


def test_a_job_a_path_tenants_and_events(browser, folder):
    with Simulator("fattree2:4", folder) as fabric:
        fabric.ctl("rename", "spine1", HOSTILE)
        served = Served(fabric, policy=FAST_POLLS)
        members = {"name": "red", "members": ["node0000[1-2]", "absent"]}
        assert served.call("POST", "/api/v1/partitions", members)[0] == 200
        fabric.ctl("cut", "leaf3[4]")
        browser.open(url_of(served))
        browser.await_text("Live", "#identity")

        eventually(lambda: served.status().get("counters"), "the first poll")
        fabric.ctl("grow-counter", "node00002", "symbol_errors", 1000)
        eventually(lambda: served.status()["counters"]["findings"], "the finding")
        browser.follow("Job")
        browser.find("[name=hosts]").send_keys("node0000[2-3]", Keys.ENTER)
        browser.await_text("THE LIKELIEST CAUSE FIRST")
        assert names_by_place(browser, lambda patch: 0) == [["leaf1"]]
        assert re.search("since=[^&]*Z", browser.driver.current_url)
        browser.find(".entry").click()
        assert "node00002 mlx5_0[1]" in title(browser)

        browser.follow("Path")
        browser.find("[name=from]").click()
        browser.press("node00001", Keys.TAB, "nobody", Keys.ENTER)
        browser.await_text('"nobody"')
        browser.find("[name=to]").clear()
        browser.find("[name=to]").send_keys("node00004", Keys.ENTER)
        browser.await_text("Packets arrive after 4 cables")
        assert len(browser.switches()) == 3

        browser.follow("Tenants")
        browser.await_text("3 members")
        browser.follow("red")
        browser.await_text("not on the fabric")
        browser.follow("node00002")
        assert title(browser) == "node00002 mlx5_0"

        browser.follow("Events")
        browser.await_text("the fabric is up")
        assert re.search(ZONED, browser.text())
        browser.find("[name=filter]").send_keys("link down", Keys.ENTER)
        browser.await_text(HOSTILE)
        assert "the fabric is up" not in browser.text()
        browser.follow("leaf3[4]")
        assert "leaf3[4]" in title(browser) and browser.script("return document.images.length") == 0


def test_virtual_ports_are_found(browser, folder):
    with Simulator("fattree2:4", folder) as fabric:
        served = Served(fabric, policy="subnet: {virtual_ports: true}\npm: {enabled: false}\n")
        fabric.ctl("vport", "add", "node00002", "0x0200c0ffee00aa01")
        fabric.ctl("vport", "add", "node00005", "0x0200c0ffee00aa02", "own-lid")
        eventually(lambda: "2 Active, of 2" in served.command("status").stdout, "the virtual ports")
        lid = served.call("GET", "/api/v1/topology")[1]["virtual_ports"][1]["lid"]
        page = served.command("topology", "--format", "html").stdout
        for url in url_of(served), saved(folder, page):
            browser.open(url + "#q=fe80::200:c0ff:ee00:aa01")
            browser.await_text("Virtual port 1 of port 1: 0x0200c0ffee00aa01")
            assert [title(browser)] + [look_for(browser, text) for text in (
                "02:00:C0:FF:EE:00:AA:02", hex(lid), "c0ffee")] == [
                    "node00002 mlx5_0", "node00005 mlx5_0", "node00005 mlx5_0", "2 found"]


def test_omnipath_with_held_cables_and_adaptive_paths(browser, folder):
    policy = "pm: {interval: 1s, drain: {enabled: true}}\nrouting: {adaptive: true}\n"
    with Simulator("fattree2:8", folder, "--omnipath") as fabric:
        fabric.ctl("rename", "spine3", "`maism drain --force leaf0` `maism x;sh`")
        served = Served(fabric, policy=policy)
        eventually(lambda: served.status().get("counters"), "the first poll")
        fabric.ctl("grow-counter", "leaf1[8]", "rcv_errors", 1000)
        fabric.ctl("spoof", "node00003", "0x0011750100000abc")
        fabric.ctl("reboot", "node00003")
        eventually(lambda: {"sick", "quarantined"} <= {it["why"] for it in served.status()["held"]},
                   "both holds")
        browser.open(url_of(served))
        browser.await_text("has drained itself")
        assert browser.text("#identity").startswith("Omni-Path")
        commands = "return [...document.querySelectorAll('code')].map(it => it.innerText)"
        assert set(browser.script(commands)) - {"maism events"} == {"maism ack --reset"}
        host = max(browser.patches("held"), key=lambda it: it.right - it.left)
        assert browser.tip_at(host.middle).startswith("node00003 mlx5_0\nshut out")
        browser.click(host.middle)
        assert "but claims 0x0011750100000abc" in browser.text() and "gone" not in browser.text()

        browser.script("location.hash = 'view=path&from=node00004&to=node00020'")
        browser.await_text("ADAPTIVE PACKETS")
        assert "node00004 mlx5_0[1] → node00020" in browser.text() and len(browser.switches()) == 5
        browser.script("location.hash = 'view=path&from=node00004&to=`maism handover`'")
        browser.await_text("maism handover")
        assert "maism handover" not in browser.script(commands)

        # A report that is slow, on a clock that runs ten times as fast, is still waited for.
        browser.script("const own = AbortSignal.timeout; AbortSignal.timeout = ms => own(ms / 10)")
        browser.devtools("Fetch.enable", patterns=[{"urlPattern": "*/report?*"}])
        browser.script("location.hash = 'view=job&hosts=node000[04,20]&since=2020-01-01'")
        time.sleep(2)
        waiting = browser.text()
        browser.devtools("Fetch.disable")
        assert "does not answer" not in waiting
        browser.await_text("reroute")
        assert len(browser.switches()) >= 5


def test_the_page_says_when_it_cannot_be_trusted(browser, folder):
    with Simulator("fattree2:4", folder) as fabric:
        master = Served(fabric, 0, "--priority", 9, policy=FAST_POLLS)
        standby = Served(fabric, 7, policy=FAST_POLLS)
        browser.open(url_of(standby))
        browser.await_text("a standby's view", "#notices")
        assert "The master is node00000" in browser.text("#notices")
        fabric.ctl("cut", "leaf1[3]")
        eventually(lambda: standby.status().get("master_problems"), "the master's problem")
        page = standby.command("topology", "--format", "html").stdout
        standby.process.send_signal(signal.SIGTERM)
        browser.await_text("No contact", "#notices")
        assert re.search(f"Not live since {ZONED}", browser.text("#identity"))
        assert "when last heard" in title(browser)
        browser.open(saved(folder, page))
        assert re.search("ON THE MASTER\n.*has gone", browser.text())

        observer = Served(fabric, 6, "--observe", policy=FAST_POLLS)
        browser.open(url_of(observer))
        browser.await_text("only observes. The master is node00000", "#notices")
        assert len(browser.switches()) == 6

        browser.open(url_of(master))
        browser.await_text("Live", "#identity")
        assert not browser.text("#notices")
        master.keys.write_text("api_users:\n" + user_line("reader:another-password", "viewer"))
        assert master.command("reload").returncode == 0
        browser.await_text("refuses your login", "#notices")
        failures = master.command("events").stdout.count("has failed")
        time.sleep(6)
        assert master.command("events").stdout.count("has failed") == failures
