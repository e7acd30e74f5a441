"""The check of includes that `make lint` runs."""
import subprocess
import sys

import pytest

from system.rig import ROOT


@pytest.mark.parametrize("source, header, allowed", [
    ("sm/sweep/program/a.c", "sm/sweep/smp/smp.h", True),
    ("sm/daemon/a.c", "sm/sweep/sweep.h", True),
    ("ib/a.c", "hw/hw.h", False),
    ("sm/sweep/program/a.c", "sm/sweep/plan/plan.h", False),
    ("sm/sweep/model/a.c", "sm/sweep/private.h", False),
    ("sm/sweep/a.c", "sm/sweep/smp/private.h", False),
    ("sm/view/a.c", "sm/route/graph/graph.h", False),
    ("sm/sa/a.c", "sm/ha/ha.h", False),
])
def test_an_include_against_the_layers_fails(tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include <stdio.h>\n#include "{header}"\n')
    done = subprocess.run([sys.executable, ROOT / "mk/layers.py", source], cwd=tmp_path,
                          capture_output=True, text=True)
    assert (done.returncode == 0) == allowed
    assert (f"{source}:2: {header}" in done.stderr) != allowed
