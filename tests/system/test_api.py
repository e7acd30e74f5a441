"""The HTTP API of the real program: its description, its guards, and UFM's clients."""
import json
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote, urlencode

import jsonschema
import pytest
import yaml

from system.apirig import ADMIN, VIEWER, Served, basic, free_port, user_line
from system.rig import MAISM, ROOT, capture, eventually
from system.simrig import Simulator, host_name

SPEC = yaml.safe_load((ROOT / "config/openapi.yaml").read_text())
OPERATIONS = {(method.upper(), path): operation for path, methods in SPEC["paths"].items()
              for method, operation in methods.items()}
PKEYS = "/ufmRest/resources/pkeys"
POD = "02000000000000a1"


@pytest.fixture
def fabric(folder):
    with Simulator("fattree2:4", folder) as simulator:
        yield simulator


def guid_of(fabric, host):
    return fabric.ctl("show", host_name(host))["ports"][0]["guid"][2:]


def reaches(fabric, host, other, *pkey):
    return fabric.ctl("send", host_name(host), fabric.lid(other), *pkey)["ok"]


def described_parameters(operation):
    body = operation.get("requestBody", {"content": {"application/json": {"schema": {}}}})
    return ({each["name"]: each["schema"] for each in operation.get("parameters", [])}
            | body["content"]["application/json"]["schema"].get("properties", {}))


def letter_of(schema):
    kinds = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return "l" if "array" in kinds else "n" if len(kinds) > 1 else kinds[0][0]


def call_as_described(served, method, path, expected=200, **given):
    """Puts each parameter where the description says, and holds the answer to it."""
    operation, target, query = OPERATIONS[method, path], path, {}
    for each in operation.get("parameters", []):
        if each["name"] in given and each["in"] == "path":
            target = target.replace(f"{{{each['name']}}}", quote(given.pop(each["name"])))
        elif each["name"] in given:
            query[each["name"]] = given.pop(each["name"])
    if given:
        content = operation["requestBody"]["content"]
        jsonschema.validate(given, content["application/json"]["schema"])
    status, body = served.call(method, f"{target}?{urlencode(query)}", given or None)
    assert status == expected, body
    response = operation["responses"].get(str(status), operation["responses"]["default"])
    if "$ref" in response:
        response = SPEC["components"]["responses"][response["$ref"].split("/")[-1]]
    text_type = "text/html" if path == "/" else "text/plain"
    schema = response["content"][text_type if isinstance(body, str) else "application/json"]
    jsonschema.validate(body, schema["schema"] | {"components": SPEC["components"]})
    return (method, path) if status == 200 else None


def test_the_openapi_file_describes_every_route_and_answer(fabric):
    served = Served(fabric, 0, "--priority", 9, policy="pm: {interval: 1s}\n")
    standby = Served(fabric, 7, policy="pm: {interval: 1s}\n")
    routes = served.call("GET", "/api/v1")[1]["routes"]
    assert {(route["method"], route["path"]): set(route["parameters"].split())
            for route in routes} == {
        key: {f"{name}:{letter_of(schema)}" for name, schema in described_parameters(each).items()}
        for key, each in OPERATIONS.items()}

    fabric.ctl("grow-counter", "leaf0[1]", "symbol_errors", 1000)
    eventually(lambda: served.call("GET", "/api/v1/findings")[1], "a finding")
    eventually(lambda: served.status()["replication"]["standbys"], "the copy")
    one, members = "/api/v1/partitions/{partition}", "/api/v1/partitions/{partition}/members"
    calls = [("GET", f"/api/v1{view}", {}) for view in (
        "", "/status", "/leader", "/events", "/policy", "/topology", "/top", "/findings",
        "/metrics", "/inventory", "/map")] + [
        ("GET", "/", {}),
        ("GET", "/api/v1/topology", {"format": "dot"}),
        ("GET", "/api/v1/trace", {"from": "node00001", "to": "node00006"}),
        ("GET", "/api/v1/history", {"port": "leaf0[1]"}),
        ("GET", "/api/v1/report", {"hosts": "node0000[0-3]", "since": 0}),
        ("POST", "/api/v1/ack", {"port": "leaf0[1]"}),
        ("POST", "/api/v1/reload", {}),
        ("POST", "/api/v1/drain", {"target": "spine0"}),
        ("POST", "/api/v1/undrain", {"target": "spine0"}),
        ("POST", "/api/v1/port", {"target": "node00004", "action": "enable"}),
        ("POST", "/api/v1/accept", {"all": True}),
        ("POST", "/api/v1/rebalance", {"dry_run": True}),
        ("POST", "/api/v1/partitions", {"name": "red", "mtu": 4096, "rate": "100G"}),
        ("POST", "/api/v1/partitions", {"name": "red", "pkey": 5, "expected": 409}),
        ("POST", members, {"partition": "red", "members": ["node0000[1-3]"], "limited": [POD]}),
        ("PUT", members, {"partition": "red", "members": ["node0000[2-3]", POD]}),
        ("GET", "/api/v1/partitions", {"members": "true"}),
        ("GET", one, {"partition": "red"}),
        ("GET", one, {"partition": "default"}),
        ("GET", one, {"partition": "blue", "expected": 404}),
        ("DELETE", members + "/{members}", {"partition": "red", "members": "node0000[2,3]"}),
        ("DELETE", one, {"partition": "red"}),
        ("GET", "/ufmRest/app/ufm_version", {}),
        ("POST", PKEYS + "/add", {"pkey": "0x20", "mtu_limit": 4, "rate_limit": 2.5}),
        ("POST", PKEYS, {"pkey": "0x20", "guids": [POD], "memberships": ["limited"]}),
        ("PUT", PKEYS, {"pkey": "0x20", "guids": [POD]}),
        ("POST", PKEYS + "/hosts", {"pkey": "0x20", "hosts_names": "node00001"}),
        ("GET", PKEYS, {}),
        ("GET", PKEYS, {"guids_data": "true"}),
        ("GET", PKEYS + "/{pkey}", {"pkey": "0x20", "guids_data": "true"}),
        ("DELETE", PKEYS + "/{pkey}/guids/{guids}", {"pkey": "0x20", "guids": POD}),
        ("DELETE", PKEYS + "/{pkey}/hosts/{hosts_names}", {"pkey": "20", "hosts_names": "a,b"}),
        ("POST", "/ufmRest/actions/remove_guids_from_pkey", {"pkey": "0x20", "guids": [POD]}),
        ("DELETE", PKEYS + "/{pkey}", {"pkey": "0x20"}),
        ("POST", "/api/v1/handover", {}),
        ("GET", "/api/v1/leader", {"expected": 503})]
    done = {call_as_described(served, method, path, **given) for method, path, given in calls}
    assert done - {None} == set(OPERATIONS)
    assert standby.call("GET", "/api/v1/leader")[0] == 200
    assert 'drain {"target": "spine0"}, by robot at 127.0.0.1' in served.command("events").stdout


def test_no_call_works_without_credentials_or_beyond_its_role(fabric):
    served = Served(fabric)
    body = {"pkey": "0x10", "guids": [POD]}
    for method, path in OPERATIONS:
        target = re.sub(r"{\w+}", "0x10", path)
        for headers in {}, {"Authorization": "Basic"}, {"Authorization": "Bearer " + ADMIN}:
            assert served.call(method, target, body, None, headers)[0] == 401
        if method != "GET":
            assert served.call(method, target, body, VIEWER)[0] == 403
            for mark in {"Origin": "https://example.org"}, {"Sec-Fetch-Site": "same-site"}:
                assert served.call(method, target, body, headers=mark)[0] == 403
        if method == "POST":
            form = {"Content-Type": "text/plain"}
            assert served.call(method, target, body, headers=form)[0] == 415
    assert served.call("GET", "/nowhere", login=None)[0] == 401
    assert served.call("GET", "/api/v1/export")[0] == 404
    assert served.call("GET", PKEYS, login=VIEWER) == (200, [])
    assert "password_hash" not in json.dumps(served.call("GET", "/api/v1/policy"))
    own = {"Origin": f"http://127.0.0.1:{served.port}", "Sec-Fetch-Site": "same-origin"}
    assert served.call("POST", PKEYS, body, headers=own)[0] == 200

    wrong = [served.call("GET", PKEYS, login="reader:robot-password")[0] for _ in range(11)]
    assert wrong == [401] * 10 + [429]
    assert served.call("GET", PKEYS, login=VIEWER)[0] == 429
    assert served.call("GET", PKEYS, login="nobody:robot-password")[0] == 401
    assert "a login as reader from 127.0.0.1 has failed" in served.command("events").stdout

    kept = served.connect()
    assert served.call("GET", PKEYS, over=kept)[0] == 200
    served.keys.write_text("api_users:\n" + user_line("robot:another-password", "viewer"))
    assert served.command("reload").returncode == 0
    assert served.call("GET", PKEYS, over=kept)[0] == 401
    assert served.call("DELETE", PKEYS + "/0x10", login="robot:another-password")[0] == 403


def test_limits_and_slow_clients(fabric):
    served = Served(fabric)
    assert served.call("POST", PKEYS, b" " * (2**20 + 1))[0] == 413
    assert "nest at most 8" in served.call("POST", PKEYS, b"[" * 100000)[1]["error"]
    assert "65,536" in served.call("POST", PKEYS + "/hosts", {
        "pkey": "0x10", "hosts_names": "a[0-999999999][0-999999999]"})[1]["error"]
    assert served.call("PATCH", PKEYS)[0] == 405
    head = (f"POST {PKEYS} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
            f"Authorization: {basic(ADMIN)['Authorization']}\r\nContent-Length: 99\r\n\r\n{{")
    with ExitStack() as stack:
        def stall(text):
            slow = stack.enter_context(socket.create_connection(("127.0.0.1", served.port), 60))
            slow.sendall(text.encode())
            return slow

        known = served.connect()
        assert served.call("GET", PKEYS, over=known)[0] == 200
        crowd = [stall("GET /api") for _ in range(300)] + [stall(head)]
        assert served.call("GET", PKEYS)[0] == served.call("GET", PKEYS, over=known)[0] == 200
        assert crowd[0].recv(1) == crowd[-1].recv(1) == b""


def make_certificate(folder):
    done = capture("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                   "ec_paramgen_curve:prime256v1", "-nodes", "-subj", "/CN=maism", "-addext",
                   "subjectAltName=IP:127.0.0.1", "-keyout", "api.key", "-out", "api.pem",
                   cwd=folder)
    assert done.returncode == 0, done.stderr
    return ssl.create_default_context(cafile=folder / "api.pem")


def test_tls_and_a_renewed_certificate(fabric, folder):
    def check(api):
        (folder / "open.yaml").write_text(f"api: {{listen: '0.0.0.0:8443'{api}}}\n")
        return capture(MAISM, "check", folder / "open.yaml")

    trust = make_certificate(folder)
    files = ", certificate: api.pem, private_key: api.key"
    assert "in clear" in check("").stderr and check("").returncode == 1
    assert "no certificate and its key" in check(files.replace("api.pem", "api.key")).stderr
    assert "refuse every call" in check(files).stderr and check(files).returncode == 0

    served = Served(fabric, api=files)
    with pytest.raises(OSError):
        served.call("GET", PKEYS)
    served.tls = trust
    assert served.call("GET", PKEYS) == (200, [])
    renewed = make_certificate(folder)
    assert served.call("POST", "/api/v1/reload")[0] == 200
    served.tls = renewed

    def is_served():
        try:
            return served.call("GET", PKEYS)[0] == 200
        except OSError:
            return False

    eventually(is_served, "the new certificate", 8)


def test_an_address_that_is_taken_is_a_problem(fabric):
    served = Served(fabric)
    with socket.create_server(("127.0.0.1", port := free_port())):
        served.policy.write_text(served.policy.read_text().replace(str(served.port), str(port)))
        assert served.command("reload").returncode == 0
        eventually(lambda: "change api.listen" in served.command("status").stdout, "the problem")


def test_the_calls_of_ufms_clients(fabric):
    """Each request is as that client's source makes it."""
    served = Served(fabric)
    first, second = guid_of(fabric, 2), guid_of(fabric, 5)
    typed = {"Content-Type": "application/json; charset=utf-8"}

    # ib-kubernetes
    assert served.call("GET", "/ufmRest/app/ufm_version", headers=typed)[0] == 200
    assert served.call("POST", PKEYS, {"pkey": "0x000A", "index0": True, "ip_over_ib": True,
                                       "membership": "full", "guids": [first, second, POD]},
                       headers=typed)[0] == 200
    assert reaches(fabric, 2, 5, "0x800a")
    listed = served.call("GET", PKEYS + "/?guids_data=true")[1]
    assert {key: sorted(each["guid"] for each in value["guids"])
            for key, value in listed.items()} == {"0xa": sorted([first, second, POD])}
    for _ in range(2):
        assert served.call("POST", "/ufmRest/actions/remove_guids_from_pkey",
                           {"pkey": "0x000A", "guids": [first, second, POD]})[0] == 200
    assert not reaches(fabric, 2, 5, "0x800a") and not reaches(fabric, 2, 5)

    # The Slurm prolog passes its settings on as text, and may use a token.
    assert served.call("POST", "/ufmRestV3/resources/pkeys/hosts", {
        "hosts_names": "node0000[2-3,5]", "pkey": "0x4d2", "ip_over_ib": "True", "index0": "false"},
        headers=typed)[0] == 200
    assert reaches(fabric, 3, 5, "0x84d2") and not reaches(fabric, 4, 5, "0x84d2")
    assert served.call("DELETE", PKEYS + "/0x4d2/hosts/node0000%5B2-3,5%5D")[0] == 200
    assert not reaches(fabric, 3, 5, "0x84d2")

    # networking-mlnx-baremetal
    assert served.call("POST", PKEYS + "/", {
        "guids": [first, second], "ip_over_ib": True, "index0": True, "membership": "limited",
        "pkey": "0x64"})[0] == 200
    assert not reaches(fabric, 2, 5, "0x64")
    shown = served.call("GET", PKEYS + "/0x64?guids_data=True")[1]
    assert [each["membership"] for each in shown["guids"]] == ["limited"] * 2
    assert served.call("DELETE", f"{PKEYS}/0x64/guids/{first},{second}")[0] == 200
    assert served.call("DELETE", PKEYS + "/0x64")[0] == 200
    assert served.call("GET", PKEYS + "?guids_data=False") == (200, [])


def test_callers_side_by_side_and_a_failover(fabric):
    master, standby = Served(fabric, 0, "--priority", 9), Served(fabric, 7)
    eventually(lambda: master.status()["replication"]["standbys"], "the copy")

    def add(number):
        return master.call("POST", PKEYS, {"pkey": "0x10", "guids": [f"{POD[:-2]}{number:02x}"]})[0]

    with ThreadPoolExecutor(16) as callers:
        assert set(callers.map(add, range(250))) == {200}
    events = master.call("GET", "/api/v1/events")[1]["events"]
    assert sum(event["kind"] == "tenant_changed" for event in events) == 250
    status, refusal = standby.call("DELETE", PKEYS + "/0x10")
    assert status == 503 and refusal["master"].startswith("node00000")

    done = master.command("partition", "add", "0x10", "node0000[2,5]", "gpu7")
    assert "added gpu7, node[00002,00005]. Not on the fabric yet: gpu7" in done.stdout
    master.process.kill()
    assert standby.call("GET", "/api/v1/partitions/0x10")[1]["member_count"] == 253
    eventually(lambda: standby.status()["role"] == "master", "the takeover")
    assert standby.command("partition", "create", "red", "node00002", "--limited").returncode == 0
    assert reaches(fabric, 2, 5, "0x8010")
    assert re.search(r"red +0x1000 +yes +1 +tenant", standby.command("partition", "list").stdout)
    assert re.search(r"gpu7 +full +no +absent", standby.command("partition", "show", "0x10").stdout)
    assert standby.command("partition", "delete", "default").returncode == 1
    assert standby.command("partition", "add", "red").returncode == 2
