"""The time to save the twin of 11,664 hosts, and to start the simulator from it."""
import tempfile
import time
from pathlib import Path

from system.rig import MAISM
from system.simrig import Simulator


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Simulator("fattree3:36", folder) as fabric:
            up = fabric.run(0, MAISM, "run", "--once", "--state-dir", "state",
                            "--socket", "sm.sock", seconds=600)
            assert up.returncode == 0, up.stderr
            began = time.monotonic()
            done = fabric.run(0, MAISM, "doctor", "--out", "site.twin", seconds=600)
            saving = time.monotonic() - began
            assert "saved them" in done.stderr, done.stderr
        began = time.monotonic()
        with Simulator(folder / "site.twin", folder) as twin:
            loading = time.monotonic() - began
            assert twin.all_active()
        size = (folder / "site.twin").stat().st_size
    print(f"A twin of 11,664 hosts: read and saved in {saving:.1f} s, loaded in {loading:.1f} s, "
          f"{size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
