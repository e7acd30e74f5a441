"""Counters, findings and metrics, from the real program, as Prometheus and a terminal see them."""
import json
import os
import re
import socket
import sqlite3
import subprocess
import time
import urllib.parse
import urllib.request

import pytest

from system.rig import MAISM, PEERS, ROOT, capture, eventually
from system.simrig import Simulator
from system.terminal import Terminal

PROMTOOL = PEERS / "usr/bin/promtool"
RULES = ROOT / "config/prometheus-rules.yml"
HOSTILE = os.fsdecode(b"a\"} 1\n<b>'; DROP--\\\x1b[2J\xff%s")
HOSTILE_SHOWN = "a\"} 1?<b>'; DROP--\\?[2J?%s"


def free_address():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{holder.getsockname()[1]}"


def fetch(url):
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(url, timeout=30).read().decode()
    except OSError:
        return ""


class Watched:
    """A daemon that polls five times a second, on a fabric with errors at leaf1[3]."""

    def __init__(self, fabric):
        self.fabric = fabric
        self.address = free_address()
        (fabric.folder / "names").write_text("")
        policy = fabric.folder / "policy.yaml"
        policy.write_text(f"pm: {{interval: 200ms}}\nmetrics: {{listen: '{self.address}'}}\n"
                          "manager: {node_name_map: names}\n")
        fabric.maism("--policy", policy)
        eventually(lambda: self.command("top").returncode == 0, "the first poll")
        fabric.ctl("set-counter", "leaf1[3]", "rcv_errors", 500)
        fabric.ctl("grow-counter", "leaf2[1]", "xmit_data", 10**8)
        eventually(lambda: "receive_errors" in self.says("ack"), "a finding")

    def command(self, *words):
        return capture(MAISM, *words, "--socket", self.fabric.control_socket())

    def says(self, *words):
        done = self.command(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def watched(folder, request):
    with Simulator("fattree2:4", folder, *getattr(request, "param", ())) as fabric:
        yield Watched(fabric)


def check_metrics(text):
    done = subprocess.run([PROMTOOL, "check", "metrics"], input=text, text=True,
                          capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_monitoring_reads_the_counters_of_ibsim(ibsim, folder):
    fabric = ibsim("fattree2:4")
    (folder / "policy.yaml").write_text("pm: {interval: 200ms}\n")
    master = fabric.maism("--policy", folder / "policy.yaml")
    eventually(lambda: master.command("top").returncode == 0, "the first poll")
    assert master.command("ack").stdout == "No findings.\n"
    for count, total in (500, 500), (65535, 65535), (7, 65542):
        fabric.console(f'PerformanceSet "{fabric.switches[1]}"[3] '
                       f"PortCounters.SymbolErrorCounter={count}")
        line = rf'^maism_port_symbol_errors_total{{.*port="3",name="leaf1"}} {total}$'
        eventually(lambda: re.search(line, master.command("metrics").stdout, re.M), line, 30)
    assert "\nmaism_pm_clears_total 1\n" in master.command("metrics").stdout


@pytest.mark.parametrize("watched", [(), ("--omnipath",)], indirect=True, ids=["ib", "opa"])
def test_monitoring_commands(watched):
    check_metrics(watched.says("metrics"))
    eventually(lambda: re.search(r"Busiest.*\n.*\n.* \d{3}M .* leaf2\[1\]", watched.says("top")),
               "the busy cable to lead")
    assert re.search(r"bad +500 +leaf1\[3\] +spine\d\[2\] +receive_errors", watched.says("top"))
    assert len(json.loads(watched.says("top", "--json", "-n", 3))["busiest"]) == 3
    assert re.search(r"leaf1\[3\] <-> spine\d\[2\]: 500 receive errors", watched.says("status"))
    assert "rcv_errors 500" in watched.says("history", "leaf1[3]")

    silenced, = json.loads(watched.says("ack", "leaf1[3]", "--json"))
    assert (silenced["open"], silenced["acknowledged"]) == ([], ["receive_errors"])
    assert "receive errors" not in watched.says("status")
    watched.says("ack", "--undo", "leaf1[3]")
    assert "receive errors" in watched.says("status")
    watched.says("ack", "--reset", "leaf1[3]")
    assert watched.says("ack") == "No findings.\n"

    assert watched.command("ack", "nowhere").returncode == 1
    for wrong in (["ack", "--reset"], ["top", "-n", 0], ["history"], ["metrics", "--json"],
                  ["history", "leaf1[3]", "--by", "week"]):
        assert watched.command(*wrong).returncode == 2


def test_monitoring_reports_on_a_job_in_the_local_zone(watched, monkeypatch):
    monkeypatch.setenv("TZ", "IST-5:30")
    job = "--hosts", "node0000[0-3]"
    text = watched.says("report", *job, "--since", "1h")
    assert re.search(r" 1\. leaf1\[3\] <-> spine0\[2\]\n +500 rcv_errors at leaf1\[3\]", text), text
    assert "leaf1[3]" not in watched.says("report", "--hosts", "node0000[4-7]", "--since", "1h")
    assert "leaf1[3]" not in watched.says("report", *job, "--since", "2h", "--until", "1h")
    for words in (["report", *job, "--since", "1h"], ["top", *job], ["top", "--since", "1h"],
                  ["history", *job, "--since", "1h"]):
        times = re.findall(r"\d\d:\d\d:\d\d(.{0,7})", watched.says(*words))
        assert set(times) == {" +05:30"}, words

    def since(when):
        return json.loads(watched.says("report", *job, "--since", when, "--json"))["since"]

    for when in ("2026-03-01 05:30", "2026-03-01 05:30:00 +05:30", "2026-03-01T00:00Z",
                 "2026-03-01T01:00:00+01:00", "20260301T053000"):
        assert since(when) == 1772323200, when
    assert since("2026-03-01") == 1772323200 - 19800
    assert 0 <= time.time() - since("5:30") < 86500 and since("5:30") % 86400 == 0

    def hours(start, end):
        when = "--since", start, "--until", end
        report = json.loads(watched.says("report", *job, *when, "--json"))
        return (report["until"] - report["since"]) / 3600

    # Whatever the time is now, it lies within one of the first two.
    assert (hours("22:00", "06:00"), hours("06:00", "22:00")) == (8, 16)
    assert hours("2026-03-01 22:00", "06:00") == hours("22:00", "2026-03-02 06:00") == 8

    event, = json.loads(watched.says("events", *job, "--json"))
    assert (event["kind"], event["port"], event["peer_port"]) == ("port_receive_errors", 3, 2)
    assert watched.command("report", "--hosts", "gpu[1-2]", "--since", "1h").returncode == 1
    for wrong in ([*job], ["--since", "1h"], [*job, "--since", "1h", "--until", "2h"],
                  [*job, "--since", "25:00"], [*job, "--since", ""]):
        assert watched.command("report", *wrong).returncode == 2, wrong


def test_monitoring_top_on_a_terminal(watched):
    with Terminal(MAISM, "top", "--socket", watched.fabric.control_socket()) as terminal:
        terminal.await_text("receive_errors")
        terminal.await_text("Busiest cables")
        terminal.type("bsaq")
        assert terminal.process.wait(30) == 0


def test_monitoring_takes_names_from_a_map(watched):
    guid = json.loads(watched.says("ack", "--json"))[0]["from"]["guid"]
    (watched.fabric.folder / "names").write_bytes(f'\ufeff{guid} "rack 7"\r\n'.encode())
    watched.says("reload")
    eventually(lambda: "rack 7[3]" in watched.says("ack"), "the new name")


def test_monitoring_keeps_a_hostile_name_as_text(watched):
    watched.fabric.ctl("rename", "leaf1", HOSTILE)
    eventually(lambda: HOSTILE_SHOWN in watched.says("ack"), "the new name")
    guid = json.loads(watched.says("ack", "--json"))[0]["from"]["guid"]
    for words in ["top"], ["status"], ["history", f"{guid}[3]"]:
        text = watched.says(*words)
        assert HOSTILE_SHOWN in text and not re.search("[\x1b\ufffd]", text)
    assert json.loads(watched.says("top", "--json"))["sickest"][0]["from"]["name"] == HOSTILE_SHOWN
    check_metrics(watched.says("metrics"))
    check_metrics(fetch(f"http://{watched.address}/metrics"))
    with Terminal(MAISM, "top", "--socket", watched.fabric.control_socket()) as terminal:
        terminal.await_text(HOSTILE_SHOWN)
    history = sqlite3.connect(watched.fabric.folder / "node00000.state/history.db")
    errors, = history.execute("SELECT sum(count) FROM port_errors WHERE span = 60").fetchone()
    history.close()
    assert errors == 500


def test_monitoring_by_a_real_prometheus(watched, folder):
    address = free_address()
    watched.fabric.ctl("rename", "leaf1", HOSTILE)
    (folder / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "maism",
                            "static_configs": [{"targets": [watched.address]}]}]}))
    watched.fabric.spawn(["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb",
                          f"--web.listen-address={address}"])

    def query(expression):
        answer = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
        return json.loads(answer)["data"]["result"] if answer else None

    def hostile_alerts():
        return [alert["metric"] for alert in query('ALERTS{alertstate="firing"}') or []
                if alert["metric"].get("name") == HOSTILE_SHOWN]

    alert, = eventually(hostile_alerts, "an alert", step=0.3)
    assert (alert["alertname"], alert["port"]) == ("MaismCableErrors", "3")
    assert query("max(maism_port_rcv_errors_total)")[0]["value"][1] == "500"
    assert not query('ALERTS{alertname!="MaismCableErrors"}')

    dashboard = (ROOT / "config/grafana-dashboard.json").read_text()
    for variable, value in ("$job", "maism"), ("$node", ".*"), ("$__rate_interval", "1m"):
        dashboard = dashboard.replace(variable, value)
    for panel in json.loads(dashboard)["panels"]:
        for target in panel["targets"]:
            assert query(target["expr"]) is not None, target["expr"]
    served = set(re.findall(r"# TYPE (\w+)", watched.says("metrics")))
    assert set(re.findall(r"maism_\w+", dashboard + RULES.read_text())) <= served


def test_monitoring_rules_notice_a_missing_and_a_second_master(folder):
    def case(masters, firing):
        series = [{"series": f'{name}{{job="maism",instance="{host}"{labels}}}',
                   "values": f"{value}x5"}
                  for host, master in enumerate(masters)
                  for name, labels, value in (("up", "", 1),
                                              ("maism_role", ',role="master"', master))]
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        return {"interval": "1m", "input_series": series, "promql_expr_test": [
            {"expr": "count by (alertname) (ALERTS)", "eval_time": "4m", "exp_samples": samples}]}

    behind = case([1, 0], ["MaismStandbyOutOfStep"])
    behind["input_series"].append(
        {"series": 'maism_standbys_out_of_step{job="maism",instance="0"}', "values": "1x5"})
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [
        case([1, 0], []), case([0, 0], ["MaismNoMaster"]), case([1, 1], ["MaismTwoMasters"]),
        behind]}))
    for argv in ["check", "rules", RULES], ["test", "rules", folder / "test.yml"]:
        done = capture(PROMTOOL, *argv)
        assert done.returncode == 0, done.stdout + done.stderr
