"""etcd's load under 256 workers, the size of their ConfigMap, and planning for 4,096 nodes."""

import json
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import yaml
from ansible_collections.nixlops.bench.plugins.module_utils.facts import stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.phases import preflight
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.task import Task
from support import fleet, plans
from support.gpu_node import GpuNode
from support.in_process import FakePlay
from support.runs import Bench

from .figures import Figures

FEW, MANY, PLANNED = 32, 256, 4096
MAX_GROWTH = 1.1


def names(count):
    return [f"gpu-{number:04d}.cluster.example.com" for number in range(count)]


def load_per_test(folder, size):
    folder.mkdir()
    started = time.monotonic()
    tests, load = fleet.simulate(folder, size)
    counts = ", ".join(f"{count:,.0f} {kind}" for kind, count in load.items())
    print(f"{size} workers, {tests} tests in {time.monotonic() - started:.0f} s: {counts}")
    return {kind: load[kind] / tests for kind in ("requests", "bytes")}


def config_map_kib(folder):
    """Of a rendered file, which unlike a run's also holds the plans."""
    bench = Bench(folder, {"nixl_nodes": {"hosts": dict.fromkeys(names(MANY))}})
    offline = {"kubeconfig": "/nowhere", "registry": "127.0.0.1:1/team", "steps": "render"}
    bench.passes("full", "--tags=render", launcher="kubernetes", pairs="sample", **offline)
    with next(bench.latest.glob("manifests/*.yaml")).open() as file:
        return len(json.dumps(next(yaml.safe_load_all(file)))) / 1024


def inspected_run(folder):
    """As preflight leaves it, for nodes with nixlbench, eight GPUs and eight NICs."""
    root = folder / "node"
    unlimited = {"proc/self/status": "CapEff:\t0000000000004000\n"}
    machine = Machine({"PATH": str(GpuNode(files=unlimited).install(root))}, root)
    survey = json.dumps(stack.survey(machine, True, 30, []))
    expected = {"gpus": None, "cuda": None, "levels": {}, "repairs": []}
    run = plans.new_run(folder, "run", names(PLANNED))
    for number, name in enumerate(run.info["nodes"]):
        own = json.loads(survey.replace("GPU-0000", f"GPU-{number:04d}"))
        inspection = plans.node(name, plans.CURRENT)
        inspection["facts"] |= own
        inspection["facts"]["nixlbench"]["cuda"] = "13"
        inspection |= {"expected": expected, "fabric": plans.fabric(rails="all")}
        write_json(run.node_dir(name) / "inspection.json", inspection)
    return run


def plan(run, answer):
    given = {"nixlops_pairs": "sample", "nixlops_rails": "all"}
    opened = {"_nixlops_run": {"path": run.path}, "groups": {}}
    preflight.plan(Task(FakePlay({}, "localhost", given, opened, run.path), TRAITS))
    assert len(run.plan["nodes"]) == PLANNED
    answer.put(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))


def planning_mb(folder):
    """The whole step: every check of every node, the rails, the plan and its table."""
    fresh = multiprocessing.get_context("spawn")
    answer = fresh.SimpleQueue()
    planner = fresh.Process(target=plan, args=(inspected_run(folder), answer))
    started = time.monotonic()
    planner.start()
    planner.join()
    assert planner.exitcode == 0
    print(f"planned in {time.monotonic() - started:.0f} s")
    return answer.get() * 1024 / 1e6


def main():
    figures = Figures()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        few, many = (load_per_test(folder / str(size), size) for size in (FEW, MANY))
        for kind in few:
            what = f"etcd's {kind} a test, {MANY} workers ({many[kind]:.1f}) against {FEW}"
            figures.at_most(what, many[kind] / few[kind], MAX_GROWTH)
        figures.at_most(f"ConfigMap for {MANY} nodes, KiB", config_map_kib(folder), 1024)
        figures.at_most(f"planning {PLANNED} nodes, MB", planning_mb(folder), 200)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
