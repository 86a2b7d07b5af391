"""What a further round costs beside its transfer, where the links are as fast as they can be."""

import json
import statistics
import sys

from support.runs import Bench
from testbed import ssh_hosts
from testbed.shaping import Links

from .figures import Figures

HOSTS = "abc"  # so that one pair runs at a time, and each round has other peers than the last
REPEATS, CASES, WARM_ROUNDS = 3, 20, 6
BLOCK = 64 << 20
TEST = {
    "start_block_size": BLOCK,
    "max_block_size": BLOCK,
    "total_buffer_size": BLOCK,
    "num_iter": 1,
    "warmup_iter": 0,
    "large_blk_iter_ftr": 1,
    "check_consistency": True,
    "env": {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth1"},
}


def milliseconds(bench):
    """Of the mean round, from one's end to the next's, and of the mean transfer."""
    suite = [TEST | {"op_type": ("WRITE", "READ")[number % 2]} for number in range(CASES)]
    bench.passes(engine="probe", suite=suite, options={}, load="none")
    rounds = []
    for test in bench.results["tests"]:
        rank = json.loads((bench.latest / "logs" / test["id"] / "attempt1/rank0.json").read_text())
        rounds.append((rank["started"] + rank["seconds"], test["rows"][0]["avg_tx_us"]))
    ends, transfers = zip(*sorted(rounds)[WARM_ROUNDS:], strict=True)
    return (ends[-1] - ends[0]) / (len(ends) - 1) * 1e3, statistics.mean(transfers[1:]) / 1e3


def measure():
    """The median milliseconds beyond the transfer, and of the transfer."""
    with ssh_hosts.running(len(HOSTS)) as (testbed, inventory):
        for host in HOSTS:
            Links(testbed, len(HOSTS)).unshape(host, TEST["env"]["UCX_NET_DEVICES"])
        bench = Bench(testbed, inventory, nixlops_judge_speed=False)
        runs = [milliseconds(bench) for _ in range(REPEATS)]
    beyond = statistics.median(whole - transfer for whole, transfer in runs)
    return beyond, statistics.median(transfer for _, transfer in runs)


def main():
    figures = Figures()
    beyond, transfer = measure()
    what = f"a round beyond its transfer ({beyond:.1f} ms) against that ({transfer:.1f} ms)"
    figures.at_most(what, beyond / transfer, 1)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
