"""Runs that get their nodes from a real Slurm."""

import json
import os
import shlex
import sys
from itertools import permutations

import yaml
from support.gpu_node import uuid
from support.hand_overs import assert_hands_over
from support.runs import AROUND_A_FAULT, ROOT, wait_until
from support.ssh_fixtures import TESTBED
from testbed.slurm_hosts import COMMAND_DIR, GPUS, LOGIN, NODES, USER, USER_ID
from testbed.ssh_hosts import CACHE, HOSTS


def facts_of(run, node):
    return json.loads((run / f"nodes/{node}/inspection.json").read_text())["facts"]


def switches_of(run):
    plan = json.loads((run / "plan.json").read_text())
    switches = {node["name"]: node["switches"] for node in plan["nodes"]}
    return [(node, *switches[node]) for node in plan["seats"]]


def gpus_of(run, node):
    return [gpu["uuid"] for gpu in facts_of(run, node)["gpus"]["devices"]]


def steps(login):
    """The user, and the GRES that it holds, of each step by its role and node."""
    listing = "squeue -h --steps --Format=StepName:40,Nodes,UserName,tres-per-node"
    rows = (line.split() for line in login.check_output(listing).splitlines())
    return {(name.split("-")[2:] or ["worker"])[0] + f" {node}": own for name, node, *own in rows}


def test_after_the_queue_each_step_holds_its_gpus_and_all_pairs_are_measured(
    bench, login, users_job
):
    playbook = bench.start("deploy", slurm_nodes=3, slurm_idle_timeout=600)
    wait_until(lambda: "is PENDING: Resources" in bench.output or playbook.poll() is not None)
    asked = login.check_output("squeue -h -t PENDING -o '%j %P %D %l %u'")
    assert asked == f"nixlops-{bench.token} gpu 3 1:00:00 {USER}", bench.output
    login.check_output("scancel %s", users_job)

    assert playbook.wait(300) == 0, bench.output
    running = steps(login)
    bench.passes("cleanup")
    assert "gpu" not in running.pop("etcd a")[1]
    assert running == {f"worker {node}": [USER, f"gres:gpu:{GPUS}"] for node in NODES}
    assert bench.statuses == dict.fromkeys(permutations(NODES, 2), "pass")
    assert login.check_output("squeue -h -t PENDING,RUNNING") == ""
    for node in NODES:
        assert gpus_of(bench.latest, node) == list(map(uuid, range(GPUS)))
        # Not the login node's, which SSH has put into the environment.
        assert facts_of(bench.latest, node)["address"] == HOSTS[node]
    assert switches_of(bench.latest) == [("a", "leaf1"), ("c", "leaf1"), ("b", "leaf2")]
    assert "PASS: 6 pass" in (bench.latest / "report.html").read_text()


def test_a_mixed_partition_is_tested_through_branches_within_its_time_limit(bench, login):
    bench.passes("deploy", slurm_partition="mixed", pairs="ring", slurm_idle_timeout=600)
    running, limit = steps(login), login.check_output("squeue -h -o %l")
    bench.passes("cleanup")
    assert limit == "30:00"
    assert running.keys() == {"branch a", "branch c", "etcd a", *(f"worker {n}" for n in HOSTS)}
    assert list(bench.statuses.values()) == ["pass"] * 4
    gpus = {node: len(gpus_of(bench.latest, node)) for node in HOSTS}
    assert gpus == dict.fromkeys(NODES, GPUS) | {LOGIN: 0}
    assert switches_of(bench.latest)[-1] == (LOGIN, "rail0+rail1")


def test_a_kv_cache_crosses_between_nodes_that_slurm_has_chosen(bench):
    assert assert_hands_over(bench, slurm_nodes="a,c", gpus="none", kv_decode="c") == {("a", "c")}


def test_a_job_that_gets_less_time_and_no_gpus_drains_nobody(bench):
    """Like that of a QOS, the limit of a partition among the options shows only in the queue."""
    job = {"slurm_job_options": "--partition=mixed", "slurm_nodes": "a,c"}
    bench.fails("preflight", slurm_exclusive=False, **job)
    assert "Slurm does not allow 60 min; asking for 30" in bench.output
    assert f"the job holds none of its {GPUS} GPU(s)" in bench.told
    assert bench.results["bad_nodes"] == []


def test_a_drained_node_of_the_inventory_is_named_and_the_others_are_tested(bench, admin):
    bench.inventory["nixl_nodes"] = {"hosts": dict.fromkeys(NODES)}
    admin.check_output("scontrol update NodeName=c State=DRAIN Reason='bad cable'")
    try:
        bench.fails()
    finally:
        admin.check_output("scontrol update NodeName=c State=RESUME")
    assert bench.statuses == {("a", "b"): "pass", ("b", "a"): "pass"}
    assert bench.results["bad_nodes"] == []  # the scheduler's word is no evidence
    assert "Slurm lists it as drained (bad cable)" in bench.told


def test_a_node_whose_step_is_killed_is_named_and_its_worker_goes_too(bench, hosts):
    options = {"max_block_size": "4MiB", "num_iter": 16, "warmup_iter": 1}
    playbook = bench.start(
        options=options, suite=AROUND_A_FAULT, slurm_nodes="b,c", pairs=[["b", "c"]]
    )
    bench.await_finished_test()
    [step] = hosts["c"].check_output("scontrol listpids | awk '$4 == 0 {print $1}'").split()
    hosts["c"].check_output("kill -KILL %s", step)

    assert playbook.wait(300) != 0
    assert bench.results["bad_nodes"] == []
    assert "its job step ended: srun: error: c: task 0: Killed" in bench.told
    statuses = [test["status"] for test in bench.results["tests"]]
    assert statuses == ["pass", "failed", "pass", "failed"]  # the third is b's own


def test_a_resumed_run_gets_the_same_nodes_and_settings(bench, admin):
    admin.check_output("scontrol update NodeName=a State=DRAIN Reason=busy")
    try:
        bench.passes(slurm_nodes=2, load="duplex")
    finally:
        admin.check_output("scontrol update NodeName=a State=RESUME")
    bench.variables = {}
    bench.passes(resume="latest")
    assert bench.statuses == {("b", "c"): "pass", ("c", "b"): "pass"}
    assert {flow["status"] for flow in bench.results["load"]["duplex"]["flows"]} == {"pass"}


def test_on_the_login_node_an_image_runs_on_the_gpus_of_the_users_job(bench, login, submit):
    """Pyxis is a stand-in, and the host's Python with NIXL's wheel is that of the image."""
    others_job = submit("--nodelist=c --gres=gpu:1 --mem=100")
    users_job = submit("--nodes=2 --nodelist=a,c --gpus=3 --mem=500")
    folder = TESTBED / "users"
    folder.mkdir()
    os.chown(folder, USER_ID, USER_ID)
    bench.latest, log = folder / "results/latest", folder / "srun.log"
    standin = [sys.executable, ROOT / "tests/support/standin_pyxis.py", f"{COMMAND_DIR}/srun", log]
    (folder / "srun").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, standin))} "$@"\n')
    (folder / "srun").chmod(0o755)
    variables = bench.inventory["all"]["vars"] | bench.variables
    [wheel, *_] = CACHE.glob(f"nixl-cu12-*-py3.{sys.version_info.minor}-*")
    variables["nixlops_env"]["PYTHONPATH"] = str(wheel)
    variables |= {
        "nixlops_slurm_login": "localhost",
        "nixlops_slurm_job_id": users_job,
        "nixlops_rails": [{"gpu": 0, "nic": "eth0"}],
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
    # On c no cgroup hides the other job's GPU, which is the first.
    assert [gpus_of(bench.latest, node) for node in "ac"] == [[uuid(0), uuid(1)], [uuid(1)]]
    assert [c["node"] for c in bench.checks if c["id"] == "partly-tested"] == ["c"]
    ranks = (json.loads(path.read_text()) for path in bench.latest.glob("logs/*/*/rank?.json"))
    pins = {(rank["node"], rank["env"]["CUDA_VISIBLE_DEVICES"]) for rank in ranks}
    assert pins == {("a", uuid(0)), ("c", uuid(1))}
    assert login.check_output("squeue -h -t R -S i -o %i").split() == [others_job, users_job]
    assert "nixlops" not in login.check_output("squeue -h --steps")
    started = [json.loads(line) for line in log.read_text().splitlines()]
    image = [
        "--container-image=registry.example.com#bench/nixl:1",
        "--container-mounts=/data:/data",
    ]
    shown = [[word for word in step if word.startswith("--container")] for step in started]
    assert shown == [image, image, []]  # the last is etcd's
