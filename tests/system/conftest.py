import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

# The rigs are imported as system.NAME, here as in the benchmarks.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
pytest.register_assert_rewrite("system.rig")

from system.rig import Ibsim  # noqa: E402


@pytest.fixture
def folder():
    """A scratch folder whose path is short enough to hold sockets."""
    path = Path(tempfile.mkdtemp(prefix="maism-"))
    yield path
    shutil.rmtree(path)


@pytest.fixture
def ibsim(folder):
    """ibsim(topology) starts a fabric that ends with the test. A failure shows the logs."""
    fabrics = []
    with ExitStack() as stack:
        def start(topology):
            home = folder / str(len(fabrics))
            home.mkdir()
            fabrics.append(stack.enter_context(Ibsim(topology, home)))
            return fabrics[-1]

        yield start
        for fabric in fabrics:
            for manager in fabric.managers:
                # ibsim's links all claim that they could be faster.
                lines = [line for line in manager.output().splitlines() if "runs at" not in line]
                print(manager.process.args, *lines[-40:], sep="\n")
