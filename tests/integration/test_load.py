"""Flows under load between real workers on this machine."""

import re

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import layout
from ansible_collections.nixlops.bench.plugins.plugin_utils.results import flows
from support import overlap
from support.runs import NIXLBENCH, wait_until


@pytest.fixture
def duplex(direct):
    direct.variables.update(
        nixlops_load="duplex",
        nixlops_judge_speed=False,
        nixlops_pairs=[["a", "b"]],
        nixlops_suite=[{"op_type": "READ", "start_block_size": "1MiB"}],
        nixlops_options={"max_block_size": "1MiB", "num_iter": 32, "warmup_iter": 32},
    )
    return direct


def flows_of(bench):
    return {flow["initiator"]: flow for flow in bench.results["load"]["duplex"]["flows"]}


def with_seconds(bench, **by_node):
    for node, seconds in by_node.items():
        bench.hosts[node]["nixlops_env"]["STANDIN_SECONDS"] = seconds


@pytest.mark.parametrize("engine", ["probe", *["nixlbench"] * bool(NIXLBENCH)])
def test_each_flow_has_one_row_and_its_route(duplex, engine):
    duplex.passes(engine=engine, nixlbench_path=NIXLBENCH)
    assert "round 2 of 2 done (duplex)" in duplex.output
    for flow in flows_of(duplex).values():
        assert (flow["status"], flow["op_type"], len(flow["rows"])) == ("pass", "WRITE", 1)
        assert flow["route"] and flows.NOT_HELD not in flow["notes"]


def test_nixlbench_is_killed_at_the_stop_and_its_targets_end_says_nothing(standin, duplex):
    with_seconds(duplex, a=1, b=1)
    duplex.passes()
    for flow in flows_of(duplex).values():
        assert (flow["status"], flow["notes"], len(flow["rows"])) == ("pass", [], 1)
        assert flow["ranks"][0]["exit_code"] == 137 and flow["ranks"][1]["exit_code"] != 0
    [(released, _, measured, ended)] = overlap.rounds(duplex, "duplex")
    assert released < measured < ended


def test_a_flow_that_runs_out_says_so_and_one_without_a_figure_times_out(standin, duplex):
    with_seconds(duplex, a=0.01, b=600)
    duplex.play(test_timeout=5, retests=0)
    early, late = flows_of(duplex).values()
    assert (early["status"], early["notes"], len(early["rows"])) == ("pass", [flows.RAN_OUT], 1)
    assert (late["status"], late["reasons"][0]) == ("timeout", "no figure within 5 s under load")


def test_clean_up_in_mid_load_leaves_nothing_and_a_resumed_run_measures_it_again(standin, duplex):
    """The fixture `work_dir` looks for what is left."""
    with_seconds(duplex, b=600)
    duplex.play(stop_before="follow")
    spools = list(duplex.variables["nixlops_work_dir"].glob("*/records.jsonl"))
    spools[0].with_name(layout.HELD).unlink()  # as following one worker does, which frees both
    wait_until(lambda: any(re.search("duplex.*Block Size", s.read_text()) for s in spools))
    duplex.passes("cleanup")
    with_seconds(duplex, b=0)
    duplex.passes(resume="latest")
    assert [flow["status"] for flow in flows_of(duplex).values()] == ["pass"] * 2
