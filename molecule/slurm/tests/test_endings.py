"""However a run ends, it says why and blames no node for it. conftest.py checks the queue."""

import os
import signal
import threading

import pytest
from support.runs import AROUND_A_FAULT, wait_until

import nixlops

BRIEF, ENDLESS, _ = AROUND_A_FAULT
LARGE = {"max_block_size": "4MiB", "num_iter": 16, "warmup_iter": 1}


def test_a_cancel_releases_the_job(bench, login):
    cancel = threading.Event()
    run = nixlops.run(
        bench.inventory,
        variables=bench.variables,
        options=LARGE,
        suite=[BRIEF, ENDLESS],
        slurm_nodes="a,b",
        output_dir=bench.folder / "results",
        on_progress=lambda _: cancel.set(),
        cancel=cancel,
    )
    assert login.check_output("squeue -h -t PENDING,RUNNING") == ""
    assert (run.status, run.bad_nodes) == ("error", [])
    assert "the run was stopped before it had finished" in bench.told
    assert run.tests[0].passed


def test_ctrl_c_in_the_queue_releases_the_job_without_any_clean_up(bench, login, users_job):
    playbook = bench.start(slurm_idle_timeout=10)
    wait_until(lambda: "is PENDING" in bench.output)
    os.killpg(playbook.pid, signal.SIGINT)
    playbook.wait(60)
    wait_until(lambda: login.check_output("squeue -h -o %i") == users_job, 60)

    bench.passes("cleanup")
    assert login.check_output("squeue -h -o '%i %T'") == f"{users_job} RUNNING"
    assert (
        "stopped while it waited in Slurm's queue"
        in nixlops.analyze(bench.latest).findings[0].message
    )


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        # Slurm's shortest limit is a minute, so the end is brought forward.
        ("scontrol update JobId=%s EndTime=now+1", "hit its time limit"),
        ("scancel %s", "was cancelled"),
    ],
)
def test_a_job_that_slurm_ends_is_named(bench, login, admin, ending, cause):
    playbook = bench.start(slurm_nodes="a,b", options=LARGE, suite=[ENDLESS])
    bench.await_test()
    job_id = login.check_output("squeue -h -o %i")
    admin.check_output(ending, job_id)

    assert playbook.wait(200) != 0
    assert f"Slurm job {job_id} {cause}" in bench.output
    results = bench.results
    assert (results["status"], results["bad_nodes"]) == ("error", [])
    assert [finding["kind"] for finding in results["findings"]] == ["inconclusive"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            {"slurm_partition": "gpus"},
            "no partition 'gpus' (nixlops_slurm_partition) (did you mean",
        ),
        ({"slurm_partition": "closed"}, "Slurm refused the job: salloc: error:"),
        (
            {"slurm_partition": "mixed", "slurm_time_limit": "2h"},
            "Slurm does not allow the job's time limit: PartitionTimeLimit",
        ),
    ],
)
def test_a_job_that_cannot_be_had_is_named(bench, login, settings, cause):
    bench.fails(**settings)
    assert cause in bench.told
    assert bench.results["status"] == "error"
    assert login.check_output("squeue -h -t PENDING,RUNNING") == ""
