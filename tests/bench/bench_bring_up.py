"""A cold fabric to Active on ibsim, beside OpenSM. An argument names another topology."""
import sys
import tempfile
from pathlib import Path

from system.rig import Ibsim


def bring_up(topology: str, ours: bool) -> tuple[float, float, int]:
    """Seconds to the last SMP, peak megabytes and MADs."""
    with tempfile.TemporaryDirectory() as folder, Ibsim(topology, Path(folder)) as fabric:
        manager = fabric.maism("--once") if ours else fabric.opensm("-o", "-R", "ftree,updn")
        assert manager.wait(900) == 0 and fabric.all_active(), manager.output()
        tally = manager.tally()
        return tally.last_smp - manager.started, manager.peak_memory() / 1e6, tally.mads


def main() -> None:
    topology = sys.argv[1] if sys.argv[1:] else "fattree3:36"
    theirs, ours = bring_up(topology, False), bring_up(topology, True)
    for name, (seconds, megabytes, mads) in (("OpenSM", theirs), ("maism", ours)):
        print(f"{topology} {name}: {seconds:.1f} s, {megabytes:.0f} MB, {mads:,} MADs")
    time, memory, count = (a / b for a, b in zip(theirs, ours))
    print(f"{time:.1f}x faster, {memory:.1f}x less memory, {count:.2f}x fewer MADs")


if __name__ == "__main__":
    main()
