import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
pytest.register_assert_rewrite("kernel.cabled")

from kernel.cabled import Cable, Cabled  # noqa: E402
from kernel.qemu import Guest  # noqa: E402

# Debian's OpenSM keeps its port for a while after it is told to stop. It may also hang then.
SLOW_EXIT = "[Service]\nExecStop=/bin/sleep 3\nTimeoutStopSec=20\n"
CLEAN_UP = """
systemctl stop 'maism*' 'opensm*'
rm -rf /var/lib/maism* /var/cache/opensm/* /etc/maism/{standby,keys}.yaml
cp /usr/share/maism/policy.yaml /etc/maism
ip -all netns delete
"""


@pytest.fixture(scope="session")
def booted() -> Iterator[Guest]:
    with tempfile.TemporaryDirectory(prefix="maism-") as folder, Guest(Path(folder)) as guest:
        guest.await_boot()
        guest.write("/etc/systemd/system/opensm@.service.d/slow.conf", SLOW_EXIT)
        guest.run("dpkg -i /build/maism_*.deb")
        yield guest


@pytest.fixture
def guest(booted: Guest) -> Iterator[Guest]:
    """With the package installed, and nothing left of other tests. A failure shows the journal."""
    booted.mark_journal()
    yield booted
    print(booted.journal("| tail -n 150"))
    booted.run(CLEAN_UP)
    booted.wait("test -z \"$(ls /sys/class/infiniband)\"")


@pytest.fixture(params=["infiniband", "omnipath"])
def dialect(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def cable(guest: Guest, dialect: str) -> Iterator[Cable]:
    with ExitStack() as stack:
        def start(hosts: int, functions: Sequence[int] = ()) -> Cabled:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="maism-"))
            fabric = Cabled(guest, dialect, Path(folder), hosts, functions)
            stack.enter_context(fabric)
            stack.callback(lambda: print(*fabric.packets(".+")[-20:], sep="\n"))
            fabric.await_adapters()
            return fabric

        yield start
