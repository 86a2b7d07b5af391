"""What the launcher slurm asks for, and what it refuses."""

import re

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.slurm import client
from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.slurm import (
    commands,
    preflight,
    spread,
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
    assert commands.salloc(asked, [], 60, 8) == [
        *("--partition=gpu", "--account=hpc", "--nodes=4", "--gpus-per-node=8", "--time=60"),
        *("--exclusive", "--mem=0", "--no-kill", "--qos=high"),
    ]
    shared = commands.salloc(options(exclusive="no"), ["a", "b"], 90, 8)
    assert shared == ["--nodes=2", "--nodelist=a,b", "--time=90", "--no-kill"]


@pytest.mark.parametrize(
    ("given", "listed", "named"),
    [
        ({}, 8, ["--gres=gpu:8"]),
        ({}, 0, []),
        ({"job_options": "--gpus=h100:16"}, 8, ["--gpus=h100:16"]),
    ],
)
def test_the_job_names_its_gpus_once(given, listed, named):
    asked = commands.salloc(options(**given), ["a", "b"], 60, listed)
    assert [option for option in asked if "gpu" in option] == named


@pytest.mark.parametrize(
    ("listing", "held"),
    [
        ("gpu:h100:8(IDX:0-7)", {"gpu": 8}),
        ("gpu:2(IDX:0,3),nic:mlx5:4(IDX:0-3),bandwidth:lustre(CNT:400)", {"gpu": 2, "nic": 4}),
        ("gpu:1g.10gb:7(IDX:0-6),gpu:4090:1(IDX:7)", {"gpu": 8}),
        ("gpu:4090(CNT:2)", {"gpu": 2}),
        ("gpu:h100:4(S:0),gpu:h100:4(S:1),gpumem:no_consume:80G,shard:16", {"gpu": 8}),  # sinfo's
        *(("(null)", {}), ("", {})),
    ],
)
def test_gres_are_read_in_every_form(listing, held):
    assert client.read_gres(listing) == held


def step_options(node, role=None, **given):
    held = {"a": {"gpu": 8, "nic": 8}, "b": {"gpu": 2}, "c": {}}
    steps, own = commands.Steps("7", "nixlops-x", held, True), settings(**given)
    command = steps.of_helper(own, node, role) if role else steps.of_worker(own, node)
    return [word for word in command[:-1] if re.search("gres|gpus|exclude|NVIDIA|CUDA", word)]


def test_a_step_claims_what_the_job_holds_on_its_node():
    assert step_options("a") == ["--gres=gpu:8,nic:8", "--exclude=b,c"]
    assert step_options("b") == ["--gres=gpu:2", "--exclude=c"]
    assert step_options("c") == []
    assert step_options("a", slurm_step_options="--gpus=1") == ["--gpus=1"]
    assert step_options("a", "etcd", slurm_step_options="--gpus=1") == ["--gres=none"]


def test_an_image_gets_the_driver_only_where_the_step_holds_gpus():
    assert step_options("b", image="nixl") == [
        *("NVIDIA_VISIBLE_DEVICES=all", "NVIDIA_DRIVER_CAPABILITIES=compute,utility"),
        *("--gres=gpu:2", "--exclude=c", "--container-env=CUDA_VISIBLE_DEVICES"),
    ]
    assert step_options("c", image="nixl") == []


@pytest.mark.parametrize(
    ("nodes", "ports", "on_login"),
    [(64, None, 64), (65, None, 33), (512, 3000, 64), (16_384, None, 64), (512, 200, 12)],
)
def test_no_host_runs_out_of_ports_or_file_descriptors(nodes, ports, on_login):
    groups = spread.groups(list(map(str, range(nodes))), ports)
    assert len(groups) + nodes - sum(map(len, groups)) == on_login
    most = max([on_login, *map(len, groups)])
    assert 3 * most < 1000 and 4 * most <= (ports or 20_000)


def test_a_port_range_that_cannot_serve_the_nodes_is_refused():
    with pytest.raises(NixlopsError, match="100 ports, which serve 150 of the 512 nodes"):
        spread.group_size(512, 100)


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
