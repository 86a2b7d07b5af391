"""Whole runs through a real relay and real branches, on a stand-in Slurm."""

import os
import signal
import time

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import link
from ansible_collections.nixlops.bench.plugins.plugin_utils.phases import benchmark, retests
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import standin_slurm
from support.in_process import InProcess
from support.simulated_nodes import SimulatedNodes


@pytest.fixture
def bench(tmp_path):
    """Six nodes, and ports for two branches."""
    nodes = SimulatedNodes(tmp_path, 6)
    bench = InProcess(tmp_path, nodes.names, nixlops_pairs="ring", nixlops_rails=["mlx5_0"])
    bench.variables |= {"nixlops_gpus": "auto", "nixlops_retests": 0}
    with standin_slurm.cluster(bench, nodes, ports=32) as bench.login:
        yield bench
        assert not list(bench.login.folder.glob("nixlops-*"))


def left_out(bench):
    run = RunFolder(bench.latest)
    return {node[-1]: run.problems(node)[0] for node in bench.hosts if run.problems(node)}


def test_a_node_that_cannot_be_a_branch_stops_no_other(bench):
    (bench.login.folder / "broken-gpu-0003").touch()
    bench.fails()
    assert left_out(bench) == {"3": "its job step ended: srun: error: Task launch failed"}
    assert list(bench.statuses.values()).count("pass") == 5
    assert bench.results["bad_nodes"] == []


def test_a_branch_that_dies_takes_only_its_group_out_and_drains_nobody(bench, monkeypatch):
    await_workers = benchmark.await_workers

    def without_a_branch(launcher):
        os.kill(int((bench.login.folder / "branch-gpu-0003").read_text()), signal.SIGKILL)
        await_workers(launcher)

    monkeypatch.setattr(benchmark, "await_workers", without_a_branch)
    bench.fails()
    assert left_out(bench).keys() == set("345")
    assert "it went with the branch on gpu-0003" in bench.told
    assert bench.results["bad_nodes"] == []


def test_the_relay_hears_from_a_controller_that_judges(bench, monkeypatch):
    pings, call, plan = [], link.Link.call, retests.plan

    def noted(self, operation, **arguments):
        answer = call(self, operation, **arguments)
        pings.append(operation == "ping")
        return answer

    def plan_slowly(task):
        pings.clear()
        while sum(pings) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        plan(task)

    deadline = time.monotonic() + 300
    monkeypatch.setattr(link, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(link.Link, "call", noted)
    monkeypatch.setattr(retests, "plan", plan_slowly)
    bench.passes()
    assert set(bench.statuses.values()) == {"pass"}


@pytest.mark.parametrize(("left", "starts_steps"), [("0:00", False), ("0:02", True)])
def test_a_job_that_cannot_hold_the_plan_starts_no_worker(bench, left, starts_steps):
    """Before the steps, the engine is taken for the fastest."""
    job = bench.login.folder / "job"
    job.write_text(job.read_text().replace("UNLIMITED|UNLIMITED", f"1:00|{left}"))
    assert "Slurm job 7 has" in bench.fails(slurm_job_id=7) + bench.told
    assert (bench.login.folder / "sruns").exists() == starts_steps
    assert not RunFolder(bench.latest).stage.is_launched
    assert job.exists()
