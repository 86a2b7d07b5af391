"""Which load a run gets, and what its flows are like."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from support import plans, stored_runs

from nixlops import NixlopsError

MIB = 1 << 20
STORAGE = [{"backend": "POSIX"}]


def plan_of(nodes=None, **given):
    return plans.plan_for(nodes or stored_runs.nodes("abcd"), **given)


def sizes(plan):
    options = plan["load"]["case"]["options"]
    return options["max_block_size"], options["warmup_iter"], options["num_iter"]


def changed(**facts):
    nodes = stored_runs.nodes("abcd")
    for node in nodes.values():
        node["facts"] |= facts
    return nodes


def test_four_nodes_get_a_bisection_and_three_nothing():
    plan = plan_of(stored_runs.nodes("abcd", gpus=1))
    case = plan["load"]["case"]
    assert (plan["load"]["patterns"], case["name"]) == (["bisection"], "load-ucx-write-vram-vram")
    assert (case["options"]["max_batch_size"], case["options"]["check_consistency"]) == (8, False)
    for none in (plan_of(stored_runs.nodes("abc")), plan_of(load="none")):
        assert none.keys().isdisjoint({"load", "no_load"})
    assert schedule.time_limit(plan) > schedule.time_limit(none) + 2 * case["timeout"]


def test_flows_are_sized_by_the_line_rate_and_else_as_the_tests():
    assert sizes(plan_of()) == (16 * MIB, 745, 1490)
    assert sizes(plan_of(stored_runs.nodes("abcd", expected_gb_s=0.025))) == (16 * MIB, 1, 4)
    assert sizes(plan_of(options={"max_block_size": "2MiB"}))[0] == 2 * MIB
    unknown = stored_runs.nodes("ab", nics=0, interfaces={"eth0": None})
    assert sizes(plan_of(unknown, load="duplex")) == (16 * MIB, 2 * 4, 32 * 4)


def test_a_flow_takes_the_first_judged_tests_environment_and_has_two_processes():
    many = {"num_initiator_dev": 2, "num_target_dev": 2, "num_threads": 2, "device_list": "a,b"}
    suite = [*STORAGE, {"max_block_size": 8192}, many | {"op_type": "READ", "env": {"UCX_X": "y"}}]
    case = plan_of(suite=suite)["load"]["case"]
    assert (case["env"], case["runtime"], len(case["roles"])) == ({"UCX_X": "y"}, "asio", 2)
    assert case["options"].keys().isdisjoint(many) and case["options"]["op_type"] == "WRITE"


def test_the_probe_sends_one_row_and_checks_its_data():
    options = plan_of(engine="probe")["load"]["case"]["effective"]
    assert (options["max_batch_size"], options["check_consistency"]) == (1, True)


def test_where_some_nodes_lack_gpus_all_take_part_in_host_memory():
    load = plan_of(stored_runs.nodes("abc", gpus=1) | stored_runs.nodes("d"))["load"]
    assert (load["nodes"], load["case"]["name"]) == (list("abcd"), "load-ucx-write-dram-dram")


@pytest.mark.parametrize(
    ("nodes", "given", "reason"),
    [
        (None, {"judge_speed": False}, "nixlops_judge_speed is false"),
        (None, {"pairs": [["a", "b"]]}, "only some links"),
        (None, {"suite": "ci"}, "blocks of 1 MiB or more"),
        (None, {"suite": STORAGE}, "no test between nodes"),
        (None, {"runtime": "etcd"}, "ASIO"),
        (changed(network="one"), {}, "all one machine"),
        (changed(memory_bytes=200 * MIB), {}, "a has too little memory for 2 flows"),
        (stored_runs.nodes("abcd", nics=0, interfaces={"eth0": None}), {}, "no line rate"),
    ],
)
def test_a_run_without_its_default_load_says_why(nodes, given, reason):
    plan = plan_of(nodes, **given)
    assert "load" not in plan and reason in plan["no_load"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"limit": "abc", "load": "duplex,bisection"}, "bisection, but that needs 4 nodes"),
        ({"limit": "ab", "load": "incast"}, "incast, but that needs 3 nodes, and the run has 2"),
        ({"load": "duplex", "suite": STORAGE}, "duplex, but the suite has no test between nodes"),
        ({"load": "duplex", "engine": "nixlbench", "runtime": "etcd"}, "its ASIO runtime"),
    ],
)
def test_a_pattern_that_cannot_run_is_refused_before_a_node_is_touched(fake, given, cause):
    assert cause in fake.fails(**given)
    assert "inspect" not in fake.steps


def test_it_is_refused_again_for_what_preflight_has_found(fake):
    fake.fleet.errors["d", "inspect"] = "unreachable"
    fake.fails(load="bisection")
    assert "bisection, but that needs 4 nodes, and preflight has left 3" in fake.told
    assert fake.results["tests"] == []
    with pytest.raises(NixlopsError, match=r"duplex, but .* ASIO runtime"):
        plans.pair_plan(plans.OLD, load="duplex")
