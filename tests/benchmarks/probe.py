"""What the probe reads, against nixlbench on the same path and the same build of NIXL and UCX."""

import argparse
import os
import subprocess
import sys
from collections import defaultdict
from math import log, sqrt
from statistics import geometric_mean, stdev

from ansible_collections.nixlops.bench.plugins.module_utils.probe import install
from support.runs import NIXLBENCH, Bench
from testbed import ssh_hosts
from testbed.shaping import Links

from .cluster_time import TEST
from .figures import Figures

WHEEL = "nixl-cu12"
OPERATIONS = ("READ", "WRITE")
SIZES = [1 << power for power in range(20, 27)]
TCP = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth1"}
SHARED_MEMORY = {"UCX_TLS": "sm,tcp,self"}  # NIXL needs TCP to notice a dead peer
SERIES = ("nixlbench", "probe", "nixlbench again")


def libraries_of(version):
    """The setting with which nixlbench takes NIXL, and with it UCX, from the probe's wheel."""
    entry = install.cache_entry(ssh_hosts.CACHE, sys.version_info[:2], WHEEL, version)
    install.install(entry, sys.executable, WHEEL, version, [])
    [folder] = entry.glob(".*.libs")
    env = {"LD_LIBRARY_PATH": str(folder), "NIXL_PLUGIN_DIR": str(folder / "plugins")}
    linked = subprocess.check_output(["ldd", NIXLBENCH], env=os.environ | env, text=True)
    assert f"libnixl.so => {folder}/" in linked, f"nixlbench ignores LD_LIBRARY_PATH:\n{linked}"
    return env


def sweep(env, bytes_per_size):
    shape = {"large_blk_iter_ftr": 1, "warmup_iter": 2, "env": env}
    sizes = [
        {"start_block_size": size, "max_block_size": size, "num_iter": bytes_per_size // size}
        for size in SIZES
    ]
    return [{"op_type": operation, **shape, **size} for operation in OPERATIONS for size in sizes]


def readings(bench, turns, suite, libraries, **settings):
    """By operation, series and block size. Each turn begins with another series."""
    found = {name: {series: defaultdict(list) for series in SERIES} for name in OPERATIONS}
    for turn in range(turns):
        for series in SERIES[turn % 3 :] + SERIES[: turn % 3]:
            engine = series.split()[0]
            own = libraries if engine == "nixlbench" else {}
            tests = [test | {"env": test.get("env", {}) | own} for test in suite]
            bench.passes(engine=engine, suite=tests, options={}, load="none", **settings)
            for test in bench.results["tests"]:
                [row] = test["rows"]
                found[test["op_type"]][series][row["block_size"]].append(row["bandwidth_gb_s"])
    return found


def standard_error(by_series):
    """Of the probe's ratio, from its scatter between turns: a turn's tests drift together."""
    turns = ([*map(geometric_mean, zip(*own.values(), strict=True))] for own in by_series.values())
    logs = [log(ours / sqrt(first * second)) for first, ours, second in zip(*turns, strict=True)]
    return stdev(logs) / sqrt(len(logs))


def ratios(path, found):
    for operation, by_series in found.items():
        first, ours, second = ([*map(geometric_mean, own.values())] for own in by_series.values())
        sizes = zip(ours, first, second, strict=True)
        by_size = [own / geometric_mean(both) for own, *both in sizes]
        print(f"{path}, {operation}, by size:", *(f"{ratio:.2f}" for ratio in by_size))
        itself = geometric_mean(second) / geometric_mean(first)
        what = f"the probe ({geometric_mean(ours):.3g} GB/s) against nixlbench"
        noise = f"itself: {itself:.3f}; standard error: {standard_error(by_series):.1%}"
        yield f"{path}, {operation}: {what} ({noise})", geometric_mean(by_size)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--wheel", default="1.4.0", help="the version of NIXL that nixlbench has")
    parser.add_argument("--turns", type=int, default=15, help="three times that in shared memory")
    given, figures = parser.parse_args(), Figures()
    if not figures.has_nixlbench("the probe against nixlbench"):
        return False
    libraries = libraries_of(given.wheel)
    with ssh_hosts.running(2) as (testbed, inventory):
        engines = {"nixlops_nixlbench_path": NIXLBENCH, "nixlops_probe_version": given.wheel}
        bench = Bench(testbed, inventory, nixlops_judge_speed=False, **engines)
        pair = [["a", "b"]]
        shaped = [TEST | {"op_type": operation} for operation in OPERATIONS]
        for what, ratio in ratios("shaped", readings(bench, 2, shaped, libraries, pairs=pair)):
            figures.at_most(f"{what}, difference in %", abs(ratio - 1) * 100, 3)
        for host in "ab":
            Links(testbed, 2).unshape(host, TCP["UCX_NET_DEVICES"])
        over_tcp = readings(bench, given.turns, sweep(TCP, 2**28), libraries, pairs=pair)
        del inventory["nixl_nodes"]["hosts"]["b"]
        # One turn scatters by 15% here, and the limit leaves 5%.
        in_memory = readings(bench, 3 * given.turns, sweep(SHARED_MEMORY, 2**30), libraries)
    for what, ratio in (*ratios("TCP", over_tcp), *ratios("shared memory", in_memory)):
        figures.at_least(what, ratio, 0.95)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
