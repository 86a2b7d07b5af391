import os

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.module_utils.facts import stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.module_utils.worker import engines
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import rails
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan.fabric import NodeFabric
from support import stored_runs
from support.gpu_node import GpuNode, uuid
from support.plans import fabric, node, pair_plan, plan_for, settings

from nixlops import NixlopsError


def refuse(name, problem):
    raise NixlopsError(problem)


@pytest.fixture
def rails_of(tmp_path):
    def rails_of(written, **traits):
        machine = Machine({"PATH": str(GpuNode(**traits).install(tmp_path))}, tmp_path)
        facts = stack.survey(machine, traits.get("gpus") != 0, 30, [])
        inspection = node("a") | {"facts": facts, "fabric": fabric(rails=written)}
        return rails.of_nodes({"a": NodeFabric(inspection)}, refuse)["a"]

    return rails_of


def test_each_gpu_gets_a_near_nic_of_its_own(rails_of):
    expected = [{"gpu": uuid(n), "nic": f"mlx5_{n}:1", "cpus": "0-55"} for n in range(8)]
    assert rails_of("ALL") == expected


@pytest.mark.parametrize(
    ("written", "traits", "expected"),
    [
        ("all", {"gpus": 2, "rates": {0: 0}}, [(0, None), (1, "mlx5_1:1")]),
        ("all", {"gpus": 0, "nics": 2}, [(None, "mlx5_0:1"), (None, "mlx5_1:1")]),
        ("mlx5_4, mlx5_5:1", {}, [(4, "mlx5_4:1"), (5, "mlx5_5:1")]),
        ('[{gpu: 7}, {GPU: "0", nic: mlx5_3}]', {}, [(7, "mlx5_6:1"), (0, "mlx5_3:1")]),
    ],
)
def test_other_layouts(rails_of, written, traits, expected):
    found = [(rail["gpu"], rail["nic"]) for rail in rails_of(written, **traits)]
    assert found == [(None if gpu is None else uuid(gpu), nic) for gpu, nic in expected]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("mxl5_0:1", r"lacks \(did you mean mlx5_0:1"),
        ("mlx5_2", "which is down"),
        ([{"gpu": 8}], "names GPU 8"),
        ([{"port": 1}], "use one of gpu, nic"),
        (["a,b"], "use a NIC"),
    ],
)
def test_a_rail_that_cannot_be_had_is_named(rails_of, written, message):
    with pytest.raises(NixlopsError, match=message):
        rails_of(written, rates={2: 0})


def test_rails_exclude_tests_that_choose_their_own_devices():
    with pytest.raises(NixlopsError, match="no test can set device_list"):
        settings(rails="all", options={"device_list": "mlx5_0"})


def test_every_pair_runs_on_every_rail_that_both_nodes_have():
    nodes = stored_runs.nodes("ab", rails="all") | stored_runs.nodes("c", nics=1, rails="all")
    excluded = {}
    plan = plan_for(nodes | stored_runs.nodes("d"), excluded, suite=[{}])
    tests = list(schedule.all_tests(plan))
    assert len({test.id for test in tests}) == 12
    assert [test.skip for test in tests if test.skip] == ["c has no rail 1"] * 4
    assert "not for this one" in excluded["d"]


def test_a_process_is_pinned_to_its_rail():
    cpu = min(os.sched_getaffinity(0))
    rail = {"gpu": "GPU-7", "nic": "mlx5_7:1", "cpus": f"{cpu},9000-9001"}
    launch = engines.Launch(pair_plan()["cases"][0], "asio", "g", None, None, {}, 60, False, False)
    stage = {"env": {"UCX_NET_DEVICES": "all"}, "secrets": {}, "install_dir": None}
    env = engines._environment(stage, launch, rail)[1]
    assert (env["CUDA_VISIBLE_DEVICES"], env["UCX_NET_DEVICES"]) == ("GPU-7", "mlx5_7:1")
    assert engines._cpus(rail) == {cpu}
    assert engines._cpus({**rail, "cpus": "9000"}) == os.sched_getaffinity(0)
