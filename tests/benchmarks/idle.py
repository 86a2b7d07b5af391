"""What a node's processes use while it waits for a busy peer."""

import os
import sys
import time
from pathlib import Path

from support.runs import Bench, processes_of
from testbed import ssh_hosts

from .cluster_time import TEST
from .figures import Figures

SECONDS = 20
LONG = TEST | {"num_iter": 160}  # 27 s on the wire


def cpu_seconds(pids):
    tasks = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def on_node(token, node):
    """The worker and the probe's resting process, by the last word of their commands."""
    found = {}
    for pid in processes_of(f"{token}-node-{node}"):
        found[Path(f"/proc/{pid}/cmdline").read_text().split("\0")[-2]] = pid
    return found


def main():
    figures = Figures()
    with ssh_hosts.running(3) as (testbed, inventory):
        bench, pairs = Bench(testbed, inventory), [["c", "a"], ["a", "b"], ["a", "c"]]
        playbook = bench.start(engine="probe", suite=[LONG], options={}, pairs=pairs)
        bench.await_round(1)
        time.sleep(1)
        pids = on_node(bench.token, "c")
        before = cpu_seconds(pids.values())
        time.sleep(SECONDS)
        used = cpu_seconds(pids.values()) - before
        worker, probe = resident_mb(pids["worker"]), resident_mb(pids["probe"])
        assert "round 2 of" not in bench.output
        assert playbook.wait(300) == 0, bench.output
    figures.at_most("idle worker and probe, % of a core", used / SECONDS * 100, 2)
    figures.at_most(f"idle worker, MB (the probe with NIXL: {probe:.0f})", worker, 100)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
