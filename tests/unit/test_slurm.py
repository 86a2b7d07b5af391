"""What the launcher slurm asks for, and what it refuses."""

import contextlib

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.slurm import client
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import (
    commands,
    preflight,
)
from support.plans import settings

FOUND = {
    "user_id": 1000,
    "job": None,
    "nodes": {
        "gpu1": {"state": "allocated", "reason": "none", "partitions": ["gpu", "all"]},
        "gpu2": {"state": "down*", "reason": "Not responding", "partitions": ["gpu", "all"]},
        "gpu3": {"state": "idle~", "reason": "none", "partitions": ["gpu"]},
        "cpu1": {"state": "idle", "reason": "none", "partitions": ["all"]},
    },
}


def options(**given):
    return settings(**{f"slurm_{name}": value for name, value in given.items()}).slurm


def pyxis_name(image):
    return settings(image=image).slurm.image


def test_the_job_asks_for_all_that_was_set():
    asked = options(partition="gpu", account="hpc", nodes="4", gpus=8, job_options="--qos=high")
    assert commands.salloc(asked, []) == [
        *("--partition=gpu", "--account=hpc", "--nodes=4", "--gpus-per-node=8", "--time=60"),
        *("--exclusive", "--mem=0", "--no-kill", "--qos=high"),
    ]
    shared = commands.salloc(options(exclusive="no"), ["a", "b"])
    assert shared == ["--nodes=2", "--nodelist=a,b", "--time=60", "--no-kill"]


@pytest.mark.parametrize(
    ("written", "minutes"),
    [
        *(("90m", 90), ("2 H", 120), ("61s", 2), ("30:00", 30), ("1-12", 2160)),
        *(("1:30:00", 90), (5400, 90), ("1-00:01:01", 1442)),  # YAML reads the first as the second
    ],
)
def test_a_time_limit_is_read_as_it_is_meant(written, minutes):
    assert options(time_limit=written).minutes == minutes


@pytest.mark.parametrize("written", ["gpu[01,03],x", "gpu[01, 03] x", ["gpu[01,03]", "x"]])
def test_nodes_are_read_in_any_form(written):
    assert options(nodes=written).node_list == "gpu[01,03],x"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"time_limit": 60}, "would be seconds"),
        ({"time_limit": "0m"}, "no limit"),
        ({"time_limit": "UNLIMITED"}, "a time such as"),
        ({"nodes": 0}, "a whole number from 1"),
        ({"nodes": "/etc/hosts"}, "nodes such as"),
        ({"job_id": "12; scancel 13"}, "a whole number"),
        ({"job_options": "--job-n=mine"}, "must set itself"),
        ({"job_options": ["--qos", "high"]}, "use long options"),
        ({"step_options": "-l"}, "use long options"),
    ],
)
def test_bad_variables_are_refused(given, cause):
    with pytest.raises(NixlopsError, match=cause):
        options(**given)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("nvcr.io/nvidia/ai-dynamo/vllm-runtime:0.6", "nvcr.io#nvidia/ai-dynamo/vllm-runtime:0.6"),
        ("docker://nvcr.io#nvidia/pytorch:25.01", "nvcr.io#nvidia/pytorch:25.01"),
        ("vllm/vllm-openai", "vllm/vllm-openai"),
        ("/shared/my images/NIXL.sqsh", "/shared/my images/NIXL.sqsh"),
    ],
)
def test_an_image_is_named_as_pyxis_takes_it(image, expected):
    assert pyxis_name(image) == expected


def test_a_login_in_an_image_name_is_not_shown():
    with pytest.raises(NixlopsError, match=r"^nixlops_image holds a login$"):
        pyxis_name("me:secret@nvcr.io#nvidia/pytorch")


def test_a_partition_gives_its_nodes_and_only_those_out_of_service_are_left_out():
    nodes = preflight.choose_nodes(options(partition="gpu"), [], FOUND)
    assert {name: preflight.why_out_of_service(FOUND["nodes"][name]) for name in nodes} == {
        "gpu1": None,
        "gpu2": "Slurm lists it as down, not responding (Not responding)",
        "gpu3": None,
    }


@pytest.mark.parametrize(
    ("given", "named", "job", "cause"),
    [
        ({}, ["gpu11"], None, r"knows no node gpu11 \(did you mean gpu1"),
        ({"partition": "gpu"}, ["gpu1", "cpu1"], None, "partition gpu does not hold cpu1"),
        ({"partition": "gpu", "nodes": 3}, [], None, r"has 2 node\(s\) in service"),
        ({"job_id": 7}, [], None, "knows no job 7"),
        ({"job_id": 7}, [], {"user_id": 0, "state": "RUNNING"}, "belongs to another user"),
        ({"job_id": 7}, [], {"user_id": 1000, "state": "TIMEOUT"}, "is TIMEOUT"),
    ],
)
def test_nodes_that_cannot_be_had_are_refused_before_the_queue(given, named, job, cause):
    with pytest.raises(NixlopsError, match=cause):
        preflight.choose_nodes(options(**given), named, FOUND | {"job": job})


@pytest.mark.parametrize(
    ("seen", "given", "picks_gpus", "held"),
    [
        (8, None, False, 0),
        (8, "2,3", True, 2),
        (8, "2,3", False, None),
        (2, "0,1", True, None),  # a cgroup hides the others
        (0, None, True, None),
    ],
)
def test_no_run_uses_the_gpus_of_another_job(seen, given, picks_gpus, held):
    state = {"whole_nodes": False, "manages_gpus": True}
    refusal = pytest.raises(NixlopsError, match=f"holds {held} of its 8")
    with contextlib.nullcontext() if held is None else refusal:
        preflight.check_gpu_share(state, seen, given, picks_gpus)
    preflight.check_gpu_share(state | {"manages_gpus": False}, seen, given, picks_gpus)


def test_the_nodes_are_given_once():
    with pytest.raises(NixlopsError, match="no nodes to test"):
        preflight.check_request(options(), [], None)
    with pytest.raises(NixlopsError, match="keep one"):
        preflight.check_request(options(nodes=2), ["login"], None)
    with pytest.raises(NixlopsError, match=r"expects 8 GPU\(s\) a node"):
        preflight.check_request(options(gpus=4), ["a"], 8)


def test_slurms_commands_inherit_nothing_of_another_job(monkeypatch):
    kept, dropped = {"SLURM_CONF", "SALLOC_ACCOUNT"}, {"SLURM_JOB_ID", "SCANCEL_STATE"}
    for name in kept | dropped:
        monkeypatch.setenv(name, "1")
    assert client.environment().keys() & (kept | dropped) == kept
