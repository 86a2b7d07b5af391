"""The whole of full.yml on shaped hosts: against one pair after another, and against the wire."""

import itertools
import shlex
import statistics
import subprocess
import sys
import time

from ansible_collections.nixlops.bench.plugins.module_utils.etcd import binary
from support.runs import NIXLBENCH, Bench
from testbed import ssh_hosts
from testbed.shaping import LINK_GB_S

from .figures import Figures

REPEATS = 3
BLOCK = 4 << 20
TEST = {
    "op_type": "WRITE",
    "start_block_size": BLOCK,
    "max_block_size": BLOCK,
    "total_buffer_size": 16 * BLOCK,
    "num_iter": 8,
    "warmup_iter": 1,
    "large_blk_iter_ftr": 1,
}
WIRE_SECONDS = (TEST["num_iter"] + TEST["warmup_iter"]) * BLOCK / (LINK_GB_S * 1e9)
PAUSE_SECONDS = 5  # of NIXL's CI, between the starts of a test's two processes


def full_run_seconds(testbed, inventory, **settings):
    """With no setting of Ansible's, so with 5 forks."""
    bench, hosts = Bench(testbed, inventory), len(inventory["nixl_nodes"]["hosts"])
    timings = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        bench.passes(suite=[TEST], options={}, load="none", **settings)
        timings.append(time.perf_counter() - started)
        tests = bench.results["tests"]
        assert len(tests) == hosts * (hosts - 1)
        shares = [test["rows"][0]["bandwidth_gb_s"] / LINK_GB_S for test in tests]
        print(f"  {timings[-1]:.1f} s; {min(shares):.1%} to {max(shares):.1%} of the link")
    return statistics.median(timings)


def one_pair_after_another(testbed):
    def start(address, *command):
        ssh = ["ssh", "-F", testbed / "ssh_config", address, shlex.join(map(str, command))]
        return subprocess.Popen(ssh, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    addresses = list(ssh_hosts.HOSTS.values())
    url = f"http://{addresses[0]}:2379"
    urls = [f"--{kind}-client-urls={url}" for kind in ("listen", "advertise")]
    etcd = start(addresses[0], binary.obtain(ssh_hosts.CACHE), "--data-dir=/run/etcd", *urls)
    time.sleep(3)
    command = ["env", "UCX_TLS=tcp,self", "UCX_NET_DEVICES=eth0", NIXLBENCH]
    command += [f"--etcd_endpoints={url}", *(f"--{flag}={TEST[flag]}" for flag in TEST)]
    started = time.perf_counter()
    for number, (initiator, target) in enumerate(itertools.permutations(addresses, 2)):
        first = start(initiator, *command, f"--benchmark_group=pair{number}")
        time.sleep(PAUSE_SECONDS)
        second = start(target, *command, f"--benchmark_group=pair{number}")
        assert (first.wait(600), second.wait(600)) == (0, 0)
    etcd.kill()  # the server ends with the testbed
    return time.perf_counter() - started


def main():
    figures = Figures()
    if figures.has_nixlbench("4 hosts against one pair after another"):
        with ssh_hosts.running(4) as (testbed, inventory):
            ours = full_run_seconds(testbed, inventory, nixlbench_path=NIXLBENCH)
            theirs = one_pair_after_another(testbed)
        what = f"4 hosts, one pair after another ({theirs:.1f} s) against full.yml ({ours:.1f} s)"
        figures.at_least(what, theirs / ours, 15)
    with ssh_hosts.running(16) as (testbed, inventory):
        ours, wire = full_run_seconds(testbed, inventory, engine="probe"), 30 * WIRE_SECONDS
    figures.at_most(
        f"16 hosts, full.yml ({ours:.1f} s) against the wire ({wire:.1f} s)", ours / wire, 1.35
    )
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
