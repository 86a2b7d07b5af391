"""What a default run would take on eight rails of 400 Gbit/s, from the CPU time of its parts."""

import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from support.in_process import InProcess
from support.runs import Bench, processes_of
from support.simulated_nodes import SimulatedHost, SimulatedNodes
from testbed import ssh_hosts

from . import rounds
from .figures import Figures

HOSTS, MANY_HOSTS, RAILS = 4, 24, 8
FEW_CASES, MANY_CASES = 2, 14
BLOCK = 64 << 10  # fits into a shaped link's burst
TEST = {"start_block_size": BLOCK, "max_block_size": BLOCK, "num_iter": 1, "warmup_iter": 0}
WIRE_SECONDS = 34 * (64 << 20) / (0.95 * 50e9)
FLOW_ROUNDS = 4  # a round under load takes as long as so many others
# Assumed. A node's own seconds are those of SSH, nvidia-smi and the start of its processes.
CONTROLLER_CORES, ETCD_CORES, FORKS, NODE_SECONDS = 2, 8, 32, 5


class Cpu(NamedTuple):
    """In seconds."""

    controller: float
    workers: float
    etcd: float


def _cpu_of(label):
    """Without the probes, whose work is part of a round."""
    ticks = 0
    for process in (Path(f"/proc/{pid}") for pid in processes_of(label)):
        if not (process / "cmdline").read_text().endswith("probe\0"):
            ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _controller_cpu(playbook, bench):
    _, status, usage = os.wait4(playbook.pid, 0)
    assert status == 0, bench.output
    return usage.ru_utime + usage.ru_stime


def run(bench, cases, hosts):
    """Returns the number of tests too."""
    suite = [TEST | {"op_type": ("WRITE", "READ")[number % 2]} for number in range(cases)]
    limit = f"--limit={','.join(ssh_hosts.addresses(hosts))}"
    settings = {"engine": "probe", "options": {}, "load": "none", "judge_speed": False}
    controller = _controller_cpu(bench.start("deploy", limit, suite=suite, **settings), bench)
    workers, etcd = (_cpu_of(f"{bench.token}-{part}") for part in ("node", "etcd"))
    controller += _controller_cpu(bench.start("cleanup", limit), bench)
    return len(bench.results["tests"]), Cpu(controller, workers, etcd)


def of_a_test():
    """From the difference between a short and a long run."""
    with ssh_hosts.running(HOSTS, RAILS) as (testbed, inventory):
        bench = Bench(testbed, inventory, nixlops_rails=[f"eth{rail}" for rail in range(RAILS)])
        (few, less), (many, more) = (run(bench, n, HOSTS) for n in (FEW_CASES, MANY_CASES))
    return Cpu(*((high - low) / (many - few) for low, high in zip(less, more, strict=True)))


def of_a_node():
    """The controller's, with a test for each."""
    with ssh_hosts.running(MANY_HOSTS) as (testbed, inventory):
        bench = Bench(testbed, inventory, nixlops_pairs="ring")
        (_, less), (_, more) = (run(bench, 1, hosts) for hosts in (HOSTS, MANY_HOSTS))
    return (more.controller - less.controller) / (MANY_HOSTS - HOSTS)


def planned(size, pairs):
    """The planner's own forecast for simulated nodes."""
    with tempfile.TemporaryDirectory() as name:
        nodes = SimulatedNodes(Path(name), size)
        bench = InProcess(Path(name), nodes.names, nixlops_gpus="auto")
        bench.connect = lambda host: SimulatedHost(nodes, host)
        bench.passes("preflight", pairs=pairs, run_id="plan")
        return json.loads(Path(name, "results/plan/forecast.json").read_text())


def project(size, pairs, a_test, a_node, beyond):
    """Nothing is taken to overlap, though the controller files the logs during the rounds."""
    plan = planned(size, pairs)
    of_load = sum(stretch["rounds"] for stretch in plan["stretches"] if stretch["is_load"])
    at_once = math.ceil(plan["tests"] / plan["rounds"])
    # A worker serves its rails in one Python process, and a test has two workers.
    meeting = RAILS * a_test.workers / 2 + at_once * a_test.etcd / ETCD_CORES
    a_round = WIRE_SECONDS + beyond + meeting
    testing = (plan["rounds"] + FLOW_ROUNDS * of_load) * a_round
    tests = plan["tests"] + of_load * size * RAILS
    controller = (size * a_node + tests * a_test.controller) / CONTROLLER_CORES
    on_nodes = math.ceil(size / FORKS) * NODE_SECONDS
    print(f"{size} nodes, pairs {pairs}: {plan['tests']:,} tests in {plan['rounds']} rounds")
    print(f"  of {1e3 * a_round:.0f} ms, and {of_load} under load: {testing:.0f} s")
    print(f"  the controller {controller:.0f} s, and the nodes' set-up {on_nodes} s")
    return testing + controller + on_nodes


def main():
    figures = Figures()
    a_test, a_node = of_a_test(), of_a_node()
    print("CPU of a test:", ", ".join(f"{n} {1e3 * s:.2f} ms" for n, s in a_test._asdict().items()))
    beyond = rounds.measure()[0] / 1e3
    print(f"The controller's for a node: {a_node:.2f} s. A round's latency: {1e3 * beyond:.0f} ms")
    measured = (a_test, a_node, beyond)
    figures.at_most("projected for 64 nodes, s", project(64, "all", *measured), 180)
    print(f"projected for 512 nodes, s: {project(512, 'sample', *measured):.0f}")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
