"""A manager that serves the API, on the project's own simulator, and a client for it."""
import base64
import http.client
import json
import socket
import ssl
from typing import Any

from system.rig import MAISM, Completed, capture, eventually
from system.simrig import Host, Simulator, host_name

ADMIN, VIEWER = "robot:robot-password", "reader:reader-password"
CLOSED = "partitions: {default: {limited: [all]}}\n"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def user_line(login: str, role: str) -> str:
    name, password = login.split(":")
    digest = capture("openssl", "passwd", "-6", password).stdout.strip()
    return f"  {name}: {{role: {role}, password_hash: '{digest}'}}\n"


def basic(login: str) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}


class Served:
    def __init__(self, fabric: Simulator, host: Host = 0, *flags: Any, policy: str = CLOSED,
                 api: str = "") -> None:
        self.fabric, self.host, self.port = fabric, host, free_port()
        self.tls: ssl.SSLContext | None = None
        self.keys = fabric.folder / f"{host_name(host)}.keys"
        self.keys.touch(0o600)
        self.keys.write_text("api_users:\n" + user_line(ADMIN, "admin")
                             + user_line(VIEWER, "viewer"))
        self.policy = fabric.folder / f"{host_name(host)}.yaml"
        self.policy.write_text(f"keys: {{file: {self.keys}}}\n"
                               f"api: {{listen: '127.0.0.1:{self.port}'{api}}}\n{policy}")
        self.process = fabric.maism("--policy", self.policy, *flags, host=host)
        eventually(lambda: self.status().get("healthy") or self.process.poll() is not None,
                   "a healthy manager", 600, 0.2)
        assert self.process.poll() is None, fabric.output(self.process)

    def command(self, *words: Any) -> Completed:
        return capture(MAISM, *words, "--socket", self.fabric.control_socket(self.host))

    def status(self) -> Any:
        return json.loads(self.command("status", "--json").stdout or "{}")

    def connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def call(self, method: str, path: str, body: Any = None, login: str | None = ADMIN,
             headers: dict[str, str] | None = None,
             over: http.client.HTTPConnection | None = None) -> tuple[int, Any]:
        """The status and the body. Bytes are sent as they are."""
        connection = over or self.connect()
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, sent, {"Content-Type": "application/json"}
                           | (basic(login) if login else {}) | (headers or {}))
        answer = connection.getresponse()
        text = answer.read().decode()
        if not over:
            connection.close()
        is_json = answer.getheader("Content-Type") == "application/json"
        return answer.status, json.loads(text) if is_json else text
