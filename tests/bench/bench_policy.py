"""How long `maism check` takes over 1,000 partitions on 11,664 hosts, from start to exit."""
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from system.rig import MAISM, capture

TOPOLOGY, HOSTS, PARTITIONS = "fattree3:36", 11664, 1000
FIRST_HOST_GUID = 0x0002c90300006551


def share(number: int) -> range:
    return range(number * HOSTS // PARTITIONS, (number + 1) * HOSTS // PARTITIONS)


def by_guid(number: int) -> str:
    return f"port_guids: [{', '.join(hex(FIRST_HOST_GUID + 16 * host) for host in share(number))}]"


def by_range(number: int) -> str:
    return f"descriptions: 'node[{share(number)[0]:05d}-{share(number)[-1]:05d}]'"


def by_glob(number: int) -> str:
    return f"descriptions: '*[{share(number)[0]:05d}-{share(number)[-1]:05d}] mlx5_?'"


def measure(label: str, group: Callable[[int], str], more: str = "") -> None:
    lines = ["groups:", *(f"  g{n}: {{{group(n)}}}" for n in range(PARTITIONS)), "partitions:",
             *(f"  p{n}: {{pkey: {n + 1}, full: g{n}, ipoib: true{more}}}"
               for n in range(PARTITIONS))]
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder) / "policy.yaml"
        policy.write_text("\n".join(lines))
        start = time.monotonic()
        done = capture(MAISM, "check", policy, "--topology", TOPOLOGY)
        seconds = time.monotonic() - start
    assert done.returncode == 0 and "matches no" not in done.stderr, done.stderr[:1000]
    print(f"check {PARTITIONS} partitions on {HOSTS} hosts, {label}: {seconds:.2f} s")


measure("by GUID", by_guid)
measure("by host range", by_range)
measure("by patterns that start with *", by_glob)
measure("with every host in every partition", by_range, ", limited: hosts")
