"""maism on a simulated Omni-Path fabric, judged by the stock tools and beside stock opa-fm."""
import re
import time

from system.rig import MAISM, ROOT, eventually
from system.simrig import Simulator

HOSTS, LEAVES, SPINES, RADIX = 8, 4, 2, 4
TOPOLOGY = f"fattree2:{RADIX}"
NODES = [f"node{i:05d}" for i in range(HOSTS)] + [f"leaf{i}" for i in range(LEAVES)] + \
    [f"spine{i}" for i in range(SPINES)]
LIMITED_HOST = "node00005"
ONE = 1 << 24

# By name: the attribute, the modifier without its port, the size, and what has one.
TABLES = {
    "SL-SC": (0x17, 0, 32, "end"),
    "SC-SL": (0x82, 0, 32, "end"),
    "switch congestion setting": (0x8D, 0, 76, "switch"),
    "HFI congestion setting": (0x90, 0, 198, "host"),
    "SC-VLt": (0x84, 0, 32, "port"),
    "SC-VLnt": (0x85, 0, 32, "port"),
    "SC-VLr": (0x83, ONE, 32, "switch"),
    "low arbitration": (0x18, 0 << 16, 256, "port"),
    "high arbitration": (0x18, 1 << 16, 256, "port"),
    "preempting arbitration": (0x18, 2 << 16, 256, "port"),
    "preemption matrix": (0x18, 3 << 16, 256, "port"),
    "buffer control": (0x8A, 0, 132, "port"),
    "LED": (0x31, 0, 8, "port"),
}


def named_fields(prefix):
    """The layouts are ours, which a unit test holds to those of libopamgt-dev."""
    pattern = rf"OPA_{prefix}_(\w+) = FIELD\((\d+), (\d+), (\d+)\)"
    return {name: (8 * int(byte) + int(bit), int(bits)) for name, byte, bit, bits
            in re.findall(pattern, (ROOT / "ib/attr_opa.h").read_text())}


def split(attribute, text, fields, lids):
    """Every bit of an attribute: in named fields, with LIDs as their owners, and the rest."""
    size, whole = 4 * len(text), int(text, 16)
    rest, parts = whole, {}
    for name, (start, bits) in fields.items():
        shift, mask = size - start - bits, (1 << bits) - 1
        value = whole >> shift & mask
        parts[f"{attribute}.{name}"] = lids.get(value, value) if name.endswith("LID") else value
        rest &= ~(mask << shift)
    return parts | {f"{attribute} (unnamed bits)": rest}


def read(fabric, port, attribute, modifier):
    return fabric.ctl("attribute", port, attribute, modifier)["data"]


def tables_of(fabric, node, numbers):
    """Yields each table's name, port and content."""
    first, is_switch = f"{node}[{numbers[0]}]", numbers[0] == 0
    for name, (attribute, modifier, size, holder) in TABLES.items():
        if holder == "port":
            text = read(fabric, first, attribute, len(numbers) * ONE | modifier | numbers[0])
            stride = (size + 7) // 8 * 16
            for place, number in enumerate(numbers):
                yield name, number, text[place * stride:][:2 * size]
        elif holder in ("end", "switch" if is_switch else "host"):
            yield name, numbers[0], read(fabric, first, attribute, modifier)
    for number in numbers:
        yield "P_Keys", number, read(fabric, first, 0x16, ONE | number << 16)
        if is_switch and number:
            yield "SC-SC", number, read(fabric, first, 0x81, RADIX * ONE | number << 8 | 1)
    if is_switch:
        yield "multicast table", 0, read(fabric, first, 0x1B, 4 * ONE)


def holdings(fabric):
    """All that the devices hold, by what, node and port."""
    nodes = {name: fabric.ctl("show", name) for name in NODES}
    lids = {node["ports"][0]["lid"]: name for name, node in nodes.items()}
    port_fields, held = named_fields("PORT"), {}
    for name, node in nodes.items():
        for port in node["ports"]:
            for what, value in split("PortInfo", port["port_info"], port_fields, lids).items():
                held[what, name, port["port"]] = value
        for what, number, text in tables_of(fabric, name, [port["port"] for port in node["ports"]]):
            held[what, name, number] = text
        if node.get("switch_info"):
            fields = split("SwitchInfo", node["switch_info"], named_fields("SWITCH"), lids)
            held |= {(what, name, 0): value for what, value in fields.items()}
            table = bytes.fromhex(read(fabric, f"{name}[0]", 0x19, ONE))
            held["forwarding table", name, 0] = {lids.get(lid, lid): out
                                                 for lid, out in enumerate(table) if out != 0xFF}
    return held


def settle(fabric):
    def quiet():
        before = fabric.ctl("stats")["sets"]
        time.sleep(1)
        return fabric.ctl("stats")["sets"] == before

    fabric.await_active()
    eventually(quiet, "the Sets to end")


def left_by(start, folder):
    folder.mkdir()
    with Simulator(TOPOLOGY, folder, "--omnipath") as fabric:
        fabric.ctl("management", LIMITED_HOST, "off")
        start(fabric)
        settle(fabric)
        assert fabric.ctl("refusals")["refused"] == 0
        return holdings(fabric)


def test_every_difference_from_opa_fm_has_its_reason_in_the_docs(folder):
    theirs = left_by(Simulator.opa_fm, folder / "theirs")
    ours = left_by(Simulator.maism, folder / "ours")
    assert ours.keys() == theirs.keys()
    differences = {key[0]: (key, ours[key], theirs[key])
                   for key in ours if ours[key] != theirs[key]}
    page = (ROOT / "docs/reference/omnipath.md").read_text()
    section = page.split("## Differences from opa-fm")[1]
    explained = {name for row in re.findall(r"^\| (`.*?) \|", section.split("\n## ")[0], re.M)
                 for name in re.findall("`(.*?)`", row)}
    assert {name: found for name, found in differences.items() if name not in explained} == {}
    assert explained == differences.keys()


def test_stock_tools_validate_lanes_and_multicast(folder):
    with Simulator("fattree2:8", folder, "--omnipath", "--ipoib", "--watch") as fabric:
        fabric.maism()
        fabric.await_active()
        for source in [], ["-m"]:  # from the SA, and from the devices
            report = ["opareport", *source, "-o"]
            fabric.await_text("1892 Analyzed Routes\n0 Incomplete", 31, *report, "validatevlroutes")
            fabric.await_text("992 analyzed routes, 0 incomplete routes\nRoutes are deadlock free",
                              31, *report, "validatevlcreditloops")
        # Each of 8 leaves is an entry switch for the broadcast group, and leads to 31 hosts.
        fabric.await_text("1 Multicast groups\n Total Analyzed MC Routes from Entry Switch to HFI: "
                          "248\n MC Bad Paths 0", 31, "opareport", "-o", "validatemcroutes")
        assert fabric.ctl("refusals")["refused"] == 0
        assert fabric.ctl("verdict")["ok"]


def lids_of(fabric):
    return [fabric.lid(name) for name in NODES]


def await_master(fabric, host, lids):
    """Every port names it as the SM, and no LID has moved, no link bounced and no Set failed."""
    eventually(lambda: all(fabric.ctl("show", name)["ports"][0]["sm_lid"] == lids[host]
                           for name in NODES), f"the takeover by host {host}", step=0.5)
    settle(fabric)
    assert lids_of(fabric) == lids
    assert fabric.ctl("refusals")["latest"] == []
    assert not any(fabric.ctl("counters", f"leaf{leaf}[{port + 1}]")["link_downed"]
                   for leaf in range(LEAVES) for port in range(RADIX))
    assert fabric.ctl("send", "node00002", lids[7], 1)["ok"]


def await_log(fabric, host, pattern):
    log = fabric.folder / f"node{host:05d}.opa-fm.log"
    return eventually(lambda: log.exists() and re.search(pattern, log.read_text()), pattern)


def hand_over(fabric, host):
    fabric.await_text("Handed", host, MAISM, "handover", "--socket", fabric.control_socket(host))


def test_a_worse_maism_leaves_opa_fm_in_peace_and_succeeds_it(folder):
    with Simulator(TOPOLOGY, folder, "--omnipath") as fabric:
        stock = fabric.opa_fm()
        settle(fabric)
        lids = lids_of(fabric)
        fabric.maism("--priority", 0, host=1)
        # The second would make it sweep again, and so on for ever.
        assert await_log(fabric, 0, "sync status unavailable|Removing standby")[0][0] == "s"
        fabric.await_text("standby", 1, MAISM, "status", "--socket", fabric.control_socket(1))
        stock.kill()
        stock.wait()
        await_master(fabric, 1, lids)


def test_a_better_maism_takes_over_from_a_running_opa_fm_and_hands_back(folder):
    with Simulator(TOPOLOGY, folder, "--omnipath", "--ipoib") as fabric:
        fabric.opa_fm()
        settle(fabric)
        lids = lids_of(fabric)
        fabric.maism("--priority", 9, host=7)
        await_master(fabric, 7, lids)
        await_log(fabric, 0, "from MASTER to STANDBY")
        hand_over(fabric, 7)
        await_master(fabric, 0, lids)


def test_opa_fm_stands_by_under_a_better_maism_and_can_be_given_its_fabric(folder):
    with Simulator(TOPOLOGY, folder, "--omnipath") as fabric:
        fabric.maism("--priority", 5)
        fabric.await_active()
        lids = lids_of(fabric)
        fabric.opa_fm(host=2)
        assert await_log(fabric, 2, r"from DISCOVERING to (\w+)")[1] == "STANDBY"
        hand_over(fabric, 0)
        await_master(fabric, 2, lids)


def test_stock_tools_read_the_same_records_as_from_opa_fm(folder):
    """Both manage one fabric in turn, so the LIDs are the same."""
    queries = [["swcost"], ["swcost", "-l", 2], ["dtree"], ["trace", "-l", 2],
               ["dgmember", "-D", "AllFIs"], ["quarantine"]]

    def read_all():
        return [sorted(fabric.run(7, "opasaquery", "-o", *query).stdout.splitlines())
                for query in queries]

    with Simulator(TOPOLOGY, folder, "--omnipath") as fabric:
        fabric.opa_fm()
        settle(fabric)
        theirs, lids = read_all(), lids_of(fabric)
        fabric.maism("--priority", 9, host=1)
        await_master(fabric, 1, lids)
        assert all(theirs) and read_all() == theirs
