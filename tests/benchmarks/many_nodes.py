"""Take simulated nodes through one launcher's controller code, with few file descriptors.

A module `many_on_LAUNCHER` gives `main` a context manager, `cluster(bench, nodes)`, which sets the
bench's variables and connections, and provides whatever else stands between it and the nodes.
"""

import argparse
import cProfile
import multiprocessing
import resource
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import read_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.task import action
from support.in_process import InProcess
from support.simulated_nodes import SimulatedNodes, simulating

from .figures import Figures

FEW, MANY, RAILS = 64, 512, 8
OPEN_FILES = 1024
MAX_GROWTH = 1.5


class TimedBench(InProcess):
    """`seconds` has the controller's CPU time for each step, the kernel's part too."""

    def __init__(self, folder, hosts):
        super().__init__(folder, hosts, nixlops_pairs="sample")
        del self.variables["nixlops_gpus"]
        self.seconds = Counter()
        self.cpu_elsewhere = lambda: 0  # so far, by the product's processes beside this one

    def _clock(self):
        return time.process_time() - simulating.seconds + self.cpu_elsewhere()

    def _step(self, step, common):
        """A step may take others, which count for themselves."""
        before = self._clock() - self.seconds.total()
        try:
            super()._step(step, common)
        finally:
            self.seconds[step] += self._clock() - self.seconds.total() - before


def _count_tests(bench, nodes):
    """Every node must have passed on every rail, and be clean."""
    run, results = RunFolder(bench.latest), read_json(bench.latest / "results.json")
    assert {name: run.problems(name) for name in nodes.names if run.problems(name)} == {}
    assert (results["findings"], (run.path / "bad-nodes.txt").read_text()) == ([], "")
    assert {(t["status"], t["target_seg_type"]) for t in results["tests"]} == {("pass", "VRAM")}
    measured = {(test["initiator"], test["rail"]) for test in results["tests"]}
    assert measured == {(name, rail) for name in nodes.names for rail in range(RAILS)}
    assert run.leftovers() + run.elsewhere() == []
    return len(results["tests"])


def _run(cluster, size, profile):
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    with tempfile.TemporaryDirectory() as name:
        nodes = SimulatedNodes(Path(name), size)
        bench = TimedBench(Path(name), nodes.names)
        with cluster(bench, nodes):
            action._collect_garbage_rarely()  # as in each of Ansible's forks
            if profile:
                cProfile.runctx("bench.passes()", {}, {"bench": bench}, profile)
            else:
                bench.passes()
        return _count_tests(bench, nodes), bench.seconds


def ms_per_test(cluster, size, profile=None):
    """In a process of its own, since a hard limit cannot be raised again."""
    started = time.monotonic()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        tests, seconds = pool.submit(_run, cluster, size, profile).result()
    steps = ", ".join(f"{step} {1e3 * own / tests:.2f}" for step, own in seconds.most_common(7))
    each = 1e3 * seconds.total() / tests
    print(f"{size} nodes, {tests:,} tests passed in {time.monotonic() - started:.0f} s")
    print(f"  {each:.2f} ms of CPU a test: {steps}", flush=True)
    return each


def main(launcher, cluster):
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, help="run only this size")
    parser.add_argument("--profile", help="with --nodes: a file for the main thread's profile")
    given, figures = parser.parse_args(), Figures()
    if given.nodes:
        ms_per_test(cluster, given.nodes, given.profile)
    else:
        few, many = (ms_per_test(cluster, size) for size in (FEW, MANY))
        what = f"{launcher}: the controller's CPU time a test, {MANY} nodes against {FEW}"
        figures.at_most(what, many / few, MAX_GROWTH)
    return figures.missed
