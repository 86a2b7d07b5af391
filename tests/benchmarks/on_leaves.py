"""Six hosts on two leaves with a shaped uplink, real transfers, and the default thresholds.

These need the machine to themselves. Arguments go to pytest.
"""

import sys

import pytest
import yaml
from support.attribution import blamed, named
from support.runs import ENGINE, NIXLBENCH, Bench
from testbed.shaping import LINK_GB_S

PATTERNS = ["duplex", "incast", "bisection"]
LINK_MBIT = 200


@pytest.fixture
def bench(tmp_path, testbed):
    """A third of a second on the wire for each test."""
    bench = Bench(
        tmp_path,
        yaml.safe_load((testbed / "hosts.yml").read_text()),
        nixlops_engine=ENGINE,
        nixlops_nixlbench_path=NIXLBENCH,
        nixlops_options={"max_block_size": "2MiB", "num_iter": 4, "warmup_iter": 1},
    )
    yield bench
    results = bench.results
    shares = [f"{name} {load['share']:.0%}" for name, load in results["load"].items()]
    surveys = sum(bool(test["round"]) for test in results["retests"])
    print(f"\n{', '.join(shares)}; {len(results['retests']) - surveys} retests, {surveys} surveys")
    print(*(finding["message"] for finding in results["findings"]), sep="\n")


def label(bench, second):
    for name, host in bench.inventory["nixl_nodes"]["hosts"].items():
        host["nixlops_switch"] = "leaf2" if name in second else "leaf1"


@pytest.mark.parametrize(
    ("second", "is_labelled", "pairs"),
    [
        ("def", True, "all"),
        ("def", False, "all"),
        ("bdf", True, "sample:2"),
        ("def", False, "sample:2"),
        ("bdf", False, "sample:2"),
    ],
)
def test_a_thin_uplink_is_one_finding_and_drains_nobody(bench, links, second, is_labelled, pairs):
    links.two_leaves(second, 0.6 * LINK_MBIT)
    if is_labelled:
        label(bench, second)
    bench.fails(pairs=pairs)
    assert named(bench) == [("switch", second, "both", [])]
    assert (bench.latest / "bad-nodes.txt").read_text() == ""


def test_a_fabric_that_does_not_block_passes_all_patterns(bench, links):
    links.two_leaves("def", 3 * LINK_MBIT)
    label(bench, "def")
    bench.passes(load=PATTERNS, pairs="sample:2")
    assert {name: load["status"] for name, load in bench.results["load"].items()} == dict.fromkeys(
        PATTERNS, "pass"
    )
    assert all(
        flow["speed"]["gb_s"] < 1.1 * LINK_GB_S for flow in bench.results["load"]["duplex"]["flows"]
    )


@pytest.mark.parametrize("is_labelled", [True, False])
def test_three_to_one_fails_until_it_is_declared(bench, links, is_labelled):
    links.two_leaves("def", LINK_MBIT)
    if is_labelled:
        label(bench, "def")
    bench.fails()
    assert named(bench) == [("switch", "abcdef", None, [])]
    assert 0.28 < bench.results["load"]["bisection"]["share"] < 0.37
    bench.passes(oversubscription="3:1", load=PATTERNS)


def test_a_flap_of_half_a_second_is_named(bench, links):
    links.two_leaves("def", 3 * LINK_MBIT)
    playbook = bench.start(pairs="sample:2")
    bench.await_round(2)
    links.flap("e")
    assert playbook.wait(600) != 0, bench.output
    assert blamed(bench) == [("node", "e", None, [])]
    assert "node: e: port eth0 had a flap" in bench.output


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "--verbose", "--capture=no", *sys.argv[1:]]))
