"""SMPs a second: the simulator in process beside ibsim, driven by the same loop."""
import tempfile
from pathlib import Path

from system.rig import ROOT, Ibsim, capture

PROGRAM = ROOT / "build/bench/simulator"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Ibsim("fattree2:16", Path(folder)) as fabric:
        theirs = int(fabric.run(0, PROGRAM, "umad").stdout.split()[-1])
    ours = int(capture(PROGRAM, "sim", check=True).stdout)
    print(f"SMPs a second: {ours:,} in process, {theirs:,} on ibsim: {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
