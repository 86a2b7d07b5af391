"""What the probe reads, against nixlbench on the same path."""

import statistics
import sys
from collections import defaultdict

from support.runs import NIXLBENCH, Bench
from testbed import ssh_hosts
from testbed.shaping import Links

from .cluster_time import TEST
from .figures import Figures

REPEATS = 5
OPERATIONS = ("READ", "WRITE")
SIZES = [1 << power for power in range(20, 27)]
TCP = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth1"}
SHARED_MEMORY = {"UCX_TLS": "sm,tcp,self"}  # NIXL needs TCP to notice a dead peer


def sweep(env):
    """512 MiB for each size."""
    shape = {"large_blk_iter_ftr": 1, "warmup_iter": 2, "env": env}
    sizes = [{"start_block_size": s, "max_block_size": s, "num_iter": 2**29 // s} for s in SIZES]
    return [{"op_type": operation, **shape, **size} for operation in OPERATIONS for size in sizes]


def ratios(bench, **settings):
    """Of the medians, for each operation and block size."""
    readings = defaultdict(lambda: defaultdict(list))
    for _ in range(REPEATS):
        for engine in ("nixlbench", "probe"):
            bench.passes(engine=engine, nixlbench_path=NIXLBENCH, options={}, **settings)
            for test in bench.results["tests"]:
                [row] = test["rows"]
                point = f"{test['op_type']} {row['block_size'] >> 20} MiB"
                readings[point][engine].append(row["bandwidth_gb_s"])
    for point, by_engine in readings.items():
        theirs, ours = map(statistics.median, by_engine.values())
        yield f"{point}: probe {ours:.4g} GB/s against {theirs:.4g}", ours / theirs


def main():
    figures = Figures()
    if not figures.has_nixlbench("the probe against nixlbench"):
        return False
    with ssh_hosts.running(2) as (testbed, inventory):
        bench = Bench(testbed, inventory, nixlops_judge_speed=False, ansible_pipelining=True)
        pair = [["a", "b"]]
        shaped = [TEST | {"op_type": operation} for operation in OPERATIONS]
        for point, ratio in ratios(bench, suite=shaped, pairs=pair):
            figures.at_most(f"shaped, {point}, difference in %", abs(ratio - 1) * 100, 3)
        for host in "ab":
            Links(testbed, 2).unshape(host, TCP["UCX_NET_DEVICES"])
        for point, ratio in ratios(bench, suite=sweep(TCP), pairs=pair):
            figures.at_least(f"TCP, {point}", ratio, 0.9)
        del inventory["nixl_nodes"]["hosts"]["b"]
        for point, ratio in ratios(bench, suite=sweep(SHARED_MEMORY)):
            figures.at_least(f"shared memory, {point}", ratio, 0.9)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
