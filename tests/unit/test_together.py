"""Which rails run at once, and what each of their tests may take as proof of its path."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import analyze_run
from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.demand import Demand
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import together
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support import layouts, plans, stored_runs

ALL, APART = [list(range(8))], [[rail] for rail in range(8)]
EVERY_OTHER = [[0, 2, 4, 6], [1, 3, 5, 7]]
DRAM = {"initiator_seg_type": "DRAM", "target_seg_type": "DRAM"}
GPU = "nvidia.com/gpu"


@pytest.fixture
def nodes(tmp_path_factory):
    def of(design, memory_bytes=2 << 40):
        facts = layouts.survey(getattr(layouts, design)(), tmp_path_factory)
        cluster = {name: plans.node(name, plans.CURRENT) for name in "abcd"}
        for inspection in cluster.values():
            inspection["facts"] |= facts | {"memory_bytes": memory_bytes}
            inspection["fabric"] = plans.fabric()
        return cluster

    return of


def groups(nodes, **given):
    plan = plans.plan_for(nodes, pairs="ring", **given)
    return [schedule.rail_groups(plan, case) for case in (plan["cases"][0], plan["load"]["case"])]


@pytest.mark.parametrize(
    ("design", "options", "expected"),
    [
        ("infiniband", {}, ALL),
        ("infiniband", DRAM, ALL),
        ("infiniband", {"backend": "Mooncake"}, APART),
        ("roce_16", {}, [list(range(0, 16, 2)), list(range(1, 16, 2))]),  # two share a GPU
        ("bonded", {}, ALL),
        ("bonded", DRAM, EVERY_OTHER),  # two share their switch's link to the CPU
        ("efa", {}, ALL),
        ("efa", DRAM, APART),  # libfabric then picks among all devices
        ("gb200", {}, [[0, 1, 2, 3]]),
        ("l40s", {}, EVERY_OTHER),  # two share a NIC
    ],
)
def test_rails_that_would_slow_each_other_by_design_take_turns(nodes, design, options, expected):
    assert groups(nodes(design), options=options) == [expected] * 2


def test_the_user_can_keep_them_apart(nodes):
    assert groups(nodes("infiniband"), rails_at_once=False) == [APART] * 2


def test_one_nodes_shared_nic_splits_the_rails_of_all(nodes):
    cluster = nodes("infiniband")
    for name, inspection in cluster.items():
        nics = ["mlx5_1", "mlx5_1" if name == "c" else "mlx5_2", "mlx5_3"]
        inspection["fabric"] = plans.fabric(
            rails=[{"gpu": g, "nic": n} for g, n in enumerate(nics)]
        )
    assert groups(cluster) == [[[0, 2], [1]]] * 2


def test_within_a_clique_only_the_gpus_must_differ(nodes):
    cluster = nodes("l40s")
    plan = plans.plan_for(cluster)
    plan["cases"][0]["within_clique"] = True
    together.add(plan, plans.settings(), cluster)
    assert [case["together"] for case in plan["cases"]] == [ALL, EVERY_OTHER]


def test_no_more_run_at_once_than_memory_and_ports_allow(nodes):
    halves = [[0, 1, 2, 3], [4, 5, 6, 7]]
    large = DRAM | {"total_buffer_size": "12GiB"}
    assert groups(nodes("infiniband", 64 << 30), options=large) == [halves, ALL]
    assert groups(nodes("infiniband", 9 << 30)) == [ALL, halves]
    assert groups(nodes("infiniband"), port_range="30000-30005") == [halves] * 2


@pytest.mark.parametrize(
    ("given", "cpu", "memory"),
    [
        ({}, "18", "32768Mi"),
        ({"load": "none"}, "10", "16384Mi"),
        ({"load": "incast"}, "34", "65536Mi"),
        ({"rails_at_once": False}, "10", "5Gi"),
        ({"options": DRAM | {"total_buffer_size": "90GiB"}}, "18", "104448Mi"),  # as for one rail
    ],
)
def test_a_pod_has_room_for_the_processes_of_all_its_rails(given, cpu, memory):
    demand = Demand(plans.settings(launcher="kubernetes", pod_profile="infiniband", **given))
    limits = demand.resources("rdma/ib", False, demand.all_devices({GPU: "8"}, ["rdma/ib"]))[
        "limits"
    ]
    assert (limits["cpu"], limits["memory"]) == (cpu, memory)


@pytest.mark.parametrize("carriers", [("mlx5_0:1", "mlx5_1:1"), ("mlx5_0:1",)])
def test_another_rails_bytes_prove_no_path(tmp_path, carriers):
    cluster = stored_runs.nodes("ab", rails=["mlx5_0", "mlx5_1"], expect_rdma=True)
    outcome = {"protocol": None, "traffic": dict.fromkeys(carriers, 1 << 40)}
    folder = stored_runs.store(tmp_path / "run", cluster, lambda _: outcome, load="duplex")
    results = analyze_run(RunFolder(folder))
    for test in (*results.tests, *results.load["duplex"].flows):
        port = f"mlx5_{test.rail}:1"
        assert (test.rails_at_once, test.path_is_unproven) == (2, port not in carriers)
        if port in carriers:
            assert (set(test.devices.values()), test.route.capacity_gb_s) == ({port}, 50)
