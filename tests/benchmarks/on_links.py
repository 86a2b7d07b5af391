"""Six hosts, real transfers, and links that are slowed to 60%. Nothing but the fault is named.

With the default thresholds, these need the machine to themselves. Arguments go to pytest.
"""

import sys

import pytest
from support.attribution import assert_retests_ran_alone, flows, named, slow_flows
from support.runs import ENGINE, NIXLBENCH, Bench
from testbed.shaping import LINK_GB_S

import nixlops

NODES = "abcdef"


@pytest.fixture
def bench(tmp_path, testbed):
    """A third of a second on the wire for each test."""
    return Bench(
        tmp_path,
        testbed / "hosts.yml",
        nixlops_engine=ENGINE,
        nixlops_nixlbench_path=NIXLBENCH,
        nixlops_options={"max_block_size": "2MiB", "num_iter": 4, "warmup_iter": 1},
        nixlops_expected_gb_s=LINK_GB_S,
    )


def test_every_directed_pair_runs_at_the_rate_of_its_link(bench):
    options = {"max_block_size": "4MiB", "num_iter": 16, "warmup_iter": 1}
    bench.passes("full", "--limit=a,b,c,d", options=options)
    rows = [row for test in bench.results["tests"] for row in test["rows"]]
    shares = [row["bandwidth_gb_s"] / LINK_GB_S for row in rows]
    print(f"share of the link: {min(shares):.1%} to {max(shares):.1%}")
    assert len(shares) == 24 and 0.85 <= min(shares) <= max(shares) <= 1


def test_no_fault_and_then_a_drop_against_that_baseline(bench, links):
    bench.passes(run_id="before")
    assert named(bench) == []
    tests = bench.results["tests"]
    assert len(tests) == 60
    assert {(test["transport"], *test["devices"].values()) for test in tests} == {
        ("tcp", "eth0", "eth0")
    }
    assert {test["route"]["capacity_gb_s"] for test in tests} == {None}  # a veth has no rate

    for node in NODES:
        links.slow_sending(node)
    # Equally slow everywhere and with no rate given, so that only the baseline can tell.
    bench.fails(baseline="results/latest", expected_gb_s=None, pairs="ring")
    assert named(bench) == [("cluster", "", None, [])]
    assert "12 test(s) dropped by 5% or more since before" in bench.output


def test_a_node_that_is_slow_to_send_and_its_repair(bench, links):
    links.slow_sending("c")
    bench.fails()
    assert named(bench) == [("node", "c", "send", [])]
    assert slow_flows(bench) == {f"c{peer}" for peer in "abdef"}
    assert "Next: drain c" in bench.output
    assert nixlops.analyze(bench.latest).to_dict() == bench.results

    assert bench.results["bad_nodes"] == ["c"]

    links.repair()
    bench.variables = {}  # they are inherited
    bench.passes(pairs="suspects")
    assert {test["speed"]["block_size"] for test in bench.results["tests"]} == {2 << 20}
    assert {flow for flow in flows(bench.results["tests"]) if "c" in flow} == {
        *("ca", "cb", "cd", "ac", "bc", "dc")
    }


def test_a_node_that_is_slow_to_receive(bench, links):
    links.slow_receiving("e")
    bench.fails()
    assert named(bench) == [("node", "e", "receive", [])]
    assert slow_flows(bench) == {f"{peer}e" for peer in "abcdf"}


def test_a_slow_link(bench, links):
    links.slow_link("b", "d")
    bench.fails()
    assert named(bench) == [("link", "bd", None, [])]
    assert slow_flows(bench) == {"bd"}


def test_a_slow_rail_of_two(bench, links):
    links.slow_node("d", "eth1")
    bench.fails(rails=["eth0", "eth1"], pairs="sample:2")
    assert named(bench) == [("rail", "d", "both", [1])]
    assert "rail 1 (eth1)" in bench.told and bench.results["bad_nodes"] == ["d"]
    tests = bench.results["tests"]
    assert {(test["rail"], *test["devices"].values()) for test in tests} == {
        (0, "eth0", "eth0"),
        (1, "eth1", "eth1"),
    }
    assert flows(bench.results["retests"]) - flows(tests), "no retest against a new peer"


def test_two_slow_nodes_show_against_the_fleet_alone(bench, links):
    links.slow_node("a")
    links.slow_node("f")
    bench.fails(expected_gb_s=None)
    assert named(bench) == [("node", "a", "both", []), ("node", "f", "both", [])]
    assert len(bench.results["retests"]) >= 16
    assert_retests_ran_alone(bench)


def test_a_dead_node(bench, links):
    playbook = bench.start()
    bench.await_round(2)
    links.unplug("f")
    assert playbook.wait(600) != 0, bench.output
    assert (named(bench), bench.results["bad_nodes"]) == ([("node", "f", None, [])], [])
    failed = [test for test in bench.results["tests"] if test["status"] not in ("pass", "warn")]
    assert failed and all("f" in flow for flow in flows(failed))


def test_all_links_slow(bench, links):
    for node in NODES:
        links.slow_sending(node)
    bench.fails()
    assert named(bench) == [("cluster", "", None, [])]
    assert len(slow_flows(bench)) == 30


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "--verbose", "--capture=no", *sys.argv[1:]]))
