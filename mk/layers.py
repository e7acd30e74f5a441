"""layers.py FILE...: fails on an include against the layers of docs/internals/architecture.md."""
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include its own headers and these. The longest prefix that matches a file holds.
SWEEP_BASE = ("ib/", "sm/core/", "sm/policy/", "sm/route/plan.h", "sm/sweep/model/")
SMP = ("sm/pipeline/", "sm/sweep/smp/")
LAYERS = {
    "ib/": (),
    "hw/": ("ib/",),
    "mai/": ("ib/", "hw/"),
    "sm/": ("ib/", "hw/", "mai/"),
    "sm/http/": ("ib/",),
    "sm/api/": ("ib/", "sm/core/", "sm/http/", "sm/page/page.h", "sm/policy/policy.h"),
    "sm/page/": (),
    "sm/route/": ("ib/",),
    "sm/sweep/model/": SWEEP_BASE,
    "sm/sweep/smp/": (*SWEEP_BASE, *SMP),
    "sm/sweep/holds/": SWEEP_BASE,
    "sm/sweep/discover/": (*SWEEP_BASE, *SMP, "sm/sweep/holds/"),
    "sm/sweep/plan/": (*SWEEP_BASE, "sm/sweep/holds/"),
    "sm/sweep/adaptive/": (*SWEEP_BASE, *SMP),
    "sm/sweep/program/": (*SWEEP_BASE, *SMP, "sm/sweep/adaptive/"),
    "sm/sweep/congestion/": (*SWEEP_BASE, "sm/pipeline/"),
    "sm/sweep/virtual/": (*SWEEP_BASE, *SMP),
    "sm/sweep/warm/": (*SWEEP_BASE, *SMP),
    "sm/sweep/dialect/": (*SWEEP_BASE, *SMP),
}
# From outside, these folders are known by one header alone.
FRONTS = {"sm/route/": "sm/route/plan.h", "sm/sweep/": "sm/sweep/sweep.h"}
# The tasks never call each other.
TASKS = ("sm/sweep/", "sm/sa/", "sm/pm/", "sm/ha/", "sm/modules/")


def objection(source: str, header: str) -> str | None:
    layer = max((prefix for prefix in LAYERS if source.startswith(prefix)), key=len, default=None)
    if layer is None:
        return None
    if not header.startswith((layer, *LAYERS[layer])):
        return f"{layer} may include only itself and {', '.join(LAYERS[layer]) or 'libraries'}"
    if Path(header).name == "private.h" and Path(header).parent != Path(source).parent:
        return "it is private to its folder"
    for folder, front in FRONTS.items():
        if header.startswith(folder) and not source.startswith(folder) and header != front:
            return f"outside {folder}, include {front}"
    if len({task for task in TASKS for path in (source, header) if path.startswith(task)}) > 1:
        return "tasks share only what is in sm/core/"
    return None


def faults(source: str) -> Iterator[str]:
    for number, line in enumerate(Path(source).read_text().splitlines(), 1):
        found = re.match(r'\s*#\s*include\s*(?:"(.*)"|<((?:ib|hw|mai|sm)/.*)>)', line)
        if found and (why := objection(source, header := found[1] or found[2])):
            yield f"{source}:{number}: {header} is against the layers: {why}"


if __name__ == "__main__":
    sys.exit("\n".join(fault for source in sys.argv[1:] for fault in faults(source)) or None)
