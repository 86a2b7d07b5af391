"""Runs that get their nodes from a real Slurm."""

import json
import shlex
import sys
from itertools import permutations

import yaml
from support.runs import AROUND_A_FAULT, ROOT, wait_until
from testbed.slurm_hosts import COMMAND_DIR, NODES
from testbed.ssh_hosts import CACHE, HOSTS


def test_all_pairs_are_measured_once_the_queue_has_said_why_it_waits(bench, login, users_job):
    playbook = bench.start(slurm_nodes=3, slurm_time_limit="1:30:00")
    wait_until(lambda: "is PENDING: Resources" in bench.output or playbook.poll() is not None)
    asked = login.check_output("squeue -h -t PENDING -o '%j %P %D %l'")
    assert asked == f"nixlops-{bench.token} gpu 3 1:30:00", bench.output
    login.check_output("scancel %s", users_job)

    assert playbook.wait(300) == 0, bench.output
    assert bench.statuses == dict.fromkeys(permutations(NODES, 2), "pass")
    assert login.check_output("squeue -h -t PENDING,RUNNING") == ""
    for node in NODES:  # not the login node's, which SSH has put into the environment
        inspection = json.loads((bench.latest / f"nodes/{node}/inspection.json").read_text())
        assert inspection["facts"]["address"] == HOSTS[node]
    assert "PASS: 6 pass" in (bench.latest / "report.html").read_text()


def test_a_drained_node_of_the_inventory_is_named_and_the_others_are_tested(bench, login):
    bench.inventory["nixl_nodes"] = {"hosts": dict.fromkeys(NODES)}
    login.check_output("scontrol update NodeName=c State=DRAIN Reason='bad cable'")
    try:
        bench.fails()
    finally:
        login.check_output("scontrol update NodeName=c State=RESUME")
    assert bench.statuses == {("a", "b"): "pass", ("b", "a"): "pass"}
    assert bench.results["bad_nodes"] == []  # the scheduler's word is no evidence
    assert "Slurm lists it as drained (bad cable)" in bench.told


def test_a_node_whose_step_is_killed_is_named_and_its_worker_goes_too(bench, hosts):
    options = {"max_block_size": "4MiB", "num_iter": 16, "warmup_iter": 1}
    playbook = bench.start(
        options=options, suite=AROUND_A_FAULT, slurm_nodes="b,c", pairs=[["b", "c"]]
    )
    bench.await_round(1)
    [step] = hosts["c"].check_output("scontrol listpids | awk '$4 == 0 {print $1}'").split()
    hosts["c"].check_output("kill -KILL %s", step)

    assert playbook.wait(300) != 0
    assert bench.results["bad_nodes"] == []
    assert "its job step ended: srun: error: c: task 0: Killed" in bench.told
    statuses = [test["status"] for test in bench.results["tests"]]
    assert statuses == ["pass", "failed", "pass", "failed"]  # the third is b's own


def test_a_resumed_run_gets_the_same_nodes_and_settings(bench, login):
    login.check_output("scontrol update NodeName=a State=DRAIN Reason=busy")
    try:
        bench.passes(slurm_nodes=2)
    finally:
        login.check_output("scontrol update NodeName=a State=RESUME")
    bench.variables = {}
    bench.passes(resume="latest")
    assert bench.statuses == {("b", "c"): "pass", ("c", "b"): "pass"}


def test_on_the_login_node_an_image_runs_in_the_users_job_which_stays(bench, login, users_job):
    """Pyxis is a stand-in, and the host's Python with NIXL's wheel is that of the image."""
    log, folder = bench.folder / "srun.log", bench.folder
    standin = [sys.executable, ROOT / "tests/support/standin_pyxis.py", f"{COMMAND_DIR}/srun", log]
    (folder / "srun").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, standin))} "$@"\n')
    (folder / "srun").chmod(0o755)
    variables = bench.inventory["all"]["vars"] | bench.variables
    [wheel, *_] = CACHE.glob(f"nixl-cu12-*-py3.{sys.version_info.minor}-*")
    variables["nixlops_env"]["PYTHONPATH"] = str(wheel)
    variables |= {
        "nixlops_slurm_login": "localhost",
        "nixlops_slurm_job_id": users_job,
        "nixlops_slurm_nodes": "a,c",
        "nixlops_slurm_step_options": "--container-mounts=/data:/data",
        "nixlops_image": "registry.example.com/bench/nixl:1",
        "nixlops_image_python": sys.executable,
    }
    (folder / "local.yml").write_text(yaml.safe_dump({"all": {"vars": variables}}))
    playbook = [
        f"{sys.prefix}/bin/ansible-playbook",
        "-i",
        "local.yml",
        ROOT / "playbooks/full.yml",
    ]
    command = "cd %s && PATH=$PWD:$PATH LANG=C.UTF-8 %s %s %s %s </dev/null"
    played = login.run(command, *map(str, (folder, *playbook)))

    assert played.rc == 0, played.stdout + played.stderr
    assert bench.statuses == {("a", "c"): "pass", ("c", "a"): "pass"}
    assert login.check_output("squeue -h -o '%i %T'") == f"{users_job} RUNNING"
    assert "nixlops" not in login.check_output("squeue -h --steps")
    steps = [json.loads(line) for line in log.read_text().splitlines()]
    image = [
        "--container-image=registry.example.com#bench/nixl:1",
        "--container-mounts=/data:/data",
    ]
    shown = [[word for word in step if word.startswith("--container")] for step in steps]
    assert shown == [image, image, []]  # the last is etcd's
