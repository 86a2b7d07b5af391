"""The forecast against the run that follows, on four shaped hosts: its time, traffic and disk.

Arguments choose among the runs, as in `short probe`.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.runs import NIXLBENCH, Bench
from testbed import ssh_hosts
from testbed.shaping import LINK_GB_S, Links

from .figures import Figures

HOSTS = 4
OPTIONS = {
    "short": {"max_block_size": "2MiB", "num_iter": 4, "warmup_iter": 1},
    "long": {"max_block_size": "16MiB", "num_iter": 18, "warmup_iter": 1},
}
ENGINES = {"probe": {"engine": "probe"}, "nixlbench": {"nixlbench_path": NIXLBENCH}}
MOST_PERCENT = 30


def sent_bytes(testbed):
    """By the counters of the hosts' interfaces."""
    tables = (
        Path(f"/proc/{Links(testbed, HOSTS).process_in(host)}/net/dev").read_text()
        for host in ssh_hosts.addresses(HOSTS)
    )
    rows = (line.partition(":") for table in tables for line in table.splitlines())
    return sum(int(counts.split()[8]) for name, _, counts in rows if "eth" in name)


def compare(figures, what, bench, testbed, settings):
    bench.passes("preflight", run_id=f"plan-{time.time_ns()}", **settings)
    planned = max(bench.folder.glob("results/plan-*"))
    forecast = json.loads((planned / "forecast.json").read_text())
    print(f"{what}; based on {'; '.join(forecast['basis'])}")
    before, started = sent_bytes(testbed), time.perf_counter()
    bench.passes(**settings)
    seconds, sent = time.perf_counter() - started, sent_bytes(testbed) - before
    used = int(subprocess.check_output(["du", "-sB1", bench.latest.resolve()]).split()[0])
    for name, unit, said, real in (
        ("time", "s", forecast["seconds"], seconds),
        ("traffic", "MB", forecast["traffic_bytes"] / 1e6, sent / 1e6),
        ("disk", "MB", forecast["disk_bytes"] / 1e6, used / 1e6),
    ):
        told = f"  {name}, {said:.4g} {unit} forecast and {real:.4g} real, off by percent"
        figures.at_most(told, 100 * abs(said / real - 1), MOST_PERCENT)


def chosen(names):
    return [name for name in names if name in sys.argv] or list(names)


def main():
    figures = Figures()
    engines = [
        name
        for name in chosen(ENGINES)
        if name == "probe" or figures.has_nixlbench("the forecast for nixlbench")
    ]
    with ssh_hosts.running(HOSTS) as (testbed, inventory):
        # No forecast counts the downloads of a first run.
        filling = {"options": OPTIONS["short"], "pairs": [["a", "b"]], "judge_speed": False}
        Bench(testbed, inventory).passes(engine="probe", **filling)
        for engine in engines:
            for length in chosen(OPTIONS):
                bench = Bench(Path(tempfile.mkdtemp(dir=testbed)), inventory)
                settings = {"options": OPTIONS[length], "expected_gb_s": LINK_GB_S}
                for history in ("no earlier run", "an earlier run"):
                    what = f"{length}, {engine}, with {history}"
                    compare(figures, what, bench, testbed, settings | ENGINES[engine])
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
