"""A ticket's two commands, run as printed on the test hosts, before and after a repair."""

import shlex
import sys
import tempfile
import time
from pathlib import Path

from support import tickets
from support.runs import NIXLBENCH, Bench
from testbed import ssh_hosts
from testbed.shaping import LINK_GB_S, Links

import nixlops

from .figures import Figures


def reproduce(testbed, files):
    """From a folder that holds only the archive's files, once the run has left the hosts."""

    def over_ssh(node, command):
        login = ["ssh", "-F", testbed / "ssh_config", ssh_hosts.HOSTS[node]]
        return [*login, f"cd {shlex.quote(str(files))} && {command}"]

    second_starts = time.monotonic() + 2
    text = (files / "ticket.txt").read_text()
    return tickets.reproduce(text, over_ssh, lambda: time.monotonic() > second_starts)[0]


def measure(figures, testbed, folder, engine):
    options = {"max_block_size": "2MiB", "num_iter": 16, "warmup_iter": 1}
    chosen = {"nixlops_engine": engine, "nixlops_options": options, "nixlops_load": "none"}
    bench = Bench(folder, testbed / "hosts.yml", nixlops_nixlbench_path=NIXLBENCH, **chosen)
    links, files = Links(testbed, 4), folder / "vendor"
    links.slow_sending("c")
    bench.fails()
    files.mkdir()
    for name, text in tickets.unpacked(nixlops.ticket(bench.latest, node="c", to=folder)).items():
        (files / Path(name).name).write_text(text)
    found = min(test["speed"]["gb_s"] for test in bench.results["retests"])
    slow = reproduce(testbed, files)
    links.repair()
    repaired = reproduce(testbed, files)
    print(f"{engine}: the run read {found:.4g} GB/s, the commands {slow:.4g}, then {repaired:.4g}")
    figures.at_most(f"{engine}: off the run's figure by", abs(slow / found - 1), 0.1)
    figures.at_least(f"{engine}: share of the link after the repair", repaired / LINK_GB_S, 0.9)


def main():
    figures = Figures()
    with ssh_hosts.running(4) as (testbed, _):
        for engine in ["probe", *["nixlbench"] * figures.has_nixlbench("its ticket")]:
            with tempfile.TemporaryDirectory() as folder:
                measure(figures, testbed, Path(folder), engine)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
