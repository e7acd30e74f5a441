"""A simulated fabric, some of whose hosts are adapters in the guest.

Hosts are known here by the number of their adapter, and each is on a leaf of its own. The manager
on MASTER is maism.service, and the one on STANDBY is maism@standby.service.
"""
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from kernel.qemu import BUILD, PATIENCE, Guest
from system.rig import eventually
from system.simrig import Simulator, host_name

MASTER, STANDBY, CLIENT, SERVER = range(4)
UNITS = {MASTER: "maism", STANDBY: "maism@standby"}
POLICIES = {MASTER: "/etc/maism/policy.yaml", STANDBY: "/etc/maism/standby.yaml"}
SOCKETS = {MASTER: "/run/maism/maism.sock", STANDBY: "/run/maism-standby/maism.sock"}
# Two hosts on each of four leaves, whose ports 3 and 4 lead to the two spines.
TOPOLOGY, NODES = "fattree2:4", 14
IPV4, IPV6 = "10.0.0.", "fd00::"
VIRTUAL_GUID = 0x02aa000000000001


def node(host: int) -> str:
    return host_name(2 * host)


class Cabled(Simulator):
    def __init__(self, guest: Guest, dialect: str, folder: Path, hosts: int,
                 functions: Sequence[int]) -> None:
        """After the hosts' own adapters comes a virtual function on each host in `functions`."""
        self.guest, self.dialect, self.hosts = guest, dialect, range(hosts + len(functions))
        virtual = [VIRTUAL_GUID + index for index in range(len(functions))]
        super().__init__(TOPOLOGY, folder, *map(node, range(hosts)),
                         *(f"{node(host)}+{guid:#x}" for host, guid in zip(functions, virtual)))
        self.guids = [int(self.ctl("show", node(host))["ports"][0]["guid"], 16)
                      for host in range(hosts)] + virtual

    def server_command(self, topology: str | Path, *flags: Any) -> list[Any]:
        return [BUILD / "kernel/bridge", self.socket, self.dialect, topology,
                self.guest.folder / "fabric", *flags]

    def packets(self, pattern: str) -> list[Any]:
        """What matches in the bridge's log."""
        return re.findall(pattern, self.output(self.server))

    def device(self, host: int) -> str:
        return f"{'hfi1' if self.dialect == 'omnipath' else 'hca'}_{host}"

    def await_adapters(self) -> None:
        """They are registered in order."""
        self.guest.wait(f"test -e /sys/class/infiniband/{self.device(self.hosts[-1])}/ports/1")

    def write_policy(self, text: str = "", manager: str = "") -> None:
        """For both managers. `manager` has more settings of that section."""
        for host, priority in (MASTER, 9), (STANDBY, 5):
            self.guest.write(POLICIES[host], f"manager: {{device: {self.device(host)}, "
                                             f"priority: {priority}, {manager}}}\n{text}")

    def write_keys(self, text: str) -> None:
        self.guest.write("/etc/maism/keys.yaml", text)
        self.guest.run("chgrp maism /etc/maism/keys.yaml; chmod 640 /etc/maism/keys.yaml")

    def ask(self, host: int, command: str) -> Any:
        """Empty while the daemon does not answer."""
        return self.guest.report(f"maism {command} --socket {SOCKETS[host]}")

    def await_role(self, host: int, role: str) -> None:
        def is_well() -> bool:
            status = self.ask(host, "status")
            return bool(status.get("role") == role and status["healthy"])

        eventually(is_well, f"{UNITS[host]} to be a healthy {role}", PATIENCE, 0.5)
        self.await_active(PATIENCE)

    def await_problem(self, host: int, kind: str, text: str = "") -> None:
        eventually(lambda: any(problem["kind"] == kind and text in problem["text"]
                               for problem in self.ask(host, "status").get("problems", [])),
                   f"{UNITS[host]} to report {kind} {text}", PATIENCE, 0.5)

    def start_unit(self, host: int, role: str) -> None:
        self.guest.run(f"systemctl start {UNITS[host]}")
        self.await_role(host, role)

    def property(self, host: int, name: str) -> str:
        return self.guest.run(f"systemctl show --value -p {name} {UNITS[host]}")

    def start_ipoib(self, *hosts: int) -> None:
        """Each interface gets a network namespace, so that a ping must cross the fabric."""
        self.guest.run("modprobe ib_ipoib")
        for host in hosts:
            # Interfaces are numbered in no fixed order, but their addresses end with the GUID.
            guid = self.guids[host].to_bytes(8, "big").hex(":")
            name = self.guest.wait(f"ip -brief link | grep {guid}").split()[0]
            self.guest.run(f"ip netns add {host}; ip link set {name} netns {host} name net{host}")
            self.reconnect(host)

    def reconnect(self, host: int) -> None:
        """It forgets its groups, paths and neighbours, and must ask the SA for them again."""
        self.guest.run(f"""ip -n {host} -batch - <<END
            link set net{host} down
            link set net{host} up
            address replace {IPV4}{host + 1}/24 dev net{host}
            address replace {IPV6}{host + 1}/64 dev net{host} nodad\nEND""")

    def await_ping(self, source: int, target: int, networks: Sequence[str] = (IPV4, IPV6)) -> None:
        for network in networks:
            self.guest.wait(f"ip netns exec {source} ping -c 1 -W 2 {network}{target + 1}")

    def await_new_ping(self, source: int, target: int) -> None:
        """Over the connection that there is, and then over a new one."""
        self.await_ping(source, target)
        self.reconnect(source)
        self.await_ping(source, target)

    def assert_apart(self, source: int, target: int) -> None:
        """Neither by broadcast, nor when the source is given the target's hardware address."""
        def is_lost(network: str) -> bool:
            return "100% packet loss" in self.guest.attempt(
                f"ip netns exec {source} ping -c 1 -W 1 {network}{target + 1}").output

        assert is_lost(IPV4) and is_lost(IPV6)
        address = self.guest.run(f"ip -n {target} -brief link show net{target}").split()[2]
        self.guest.run(f"ip -n {source} neigh replace {IPV4}{target + 1} lladdr {address} "
                       f"dev net{source}")
        assert is_lost(IPV4)
        assert not self.guest.run(f"ip -n {target} neigh show to {IPV4}{source + 1}")


class Cable(Protocol):
    def __call__(self, hosts: int, functions: Sequence[int] = ()) -> Cabled:
        """Gives the guest those adapters, on a fabric that ends with the test."""
