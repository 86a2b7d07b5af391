"""Time and memory of `nixlops history` over 30 runs of all pairs of 64 nodes with 8 rails."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import write_all
from support.nights import name, open_run, troubled

from .figures import Figures

# A child's own rusage starts from its parent's size.
COMMAND = """
import sys
from nixlops.cli import main
assert main(["history", sys.argv[1]]) < 2
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def cost(folder):
    """Seconds, and the most MB."""
    start = time.monotonic()
    command = [sys.executable, "-c", COMMAND, folder]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "30 run(s) of 64 node(s)" in output
    return time.monotonic() - start, int(output.split()[-1]) / 1e3


def main():
    figures = Figures()
    with tempfile.TemporaryDirectory() as temporary:
        one, folder = Path(temporary, "one"), Path(temporary, "results")
        write_all(one, next(troubled(peers=63).results()), None)
        for night in range(30):  # all have one run's files, which spares 4 GB
            open_run(folder / name(night), night)
            for file in ("results.json", "rails.json"):
                (folder / name(night) / file).hardlink_to(one / file)
        megabytes, start = (one / "results.json").stat().st_size / 1e6, time.monotonic()
        json.loads((one / "results.json").read_text())
        loading = time.monotonic() - start
        print(f"one results.json: {megabytes:.0f} MB, which json.loads reads in {loading:.1f} s")
        for source, limit in (("rails.json", 3), ("results.json", 60)):
            seconds, most = cost(folder)
            told = f"from {source}, {seconds:.1f} s and {most:.0f} MB"
            figures.at_most(f"{told}: time, of loading one file", seconds / loading, limit)
            figures.at_most(f"{told}: memory, of one file's size", most / megabytes, 2)
            for file in folder.glob("*/rails.json"):
                file.unlink()
    return not figures.missed


if __name__ == "__main__":
    sys.exit(not main())
