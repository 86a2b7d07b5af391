"""Simulated clusters. `make bench-verdict` runs 1,000 of up to 128 nodes."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.criteria import Criteria
from support import simulation
from support.simulation import Cluster, Fault, noisy_healthy_cluster, random_cluster, score

STAR = [["n0", peer] for peer in ("n1", "n2", "n3")]
CASES = {
    "no fault": (Cluster(6), []),
    "sender": (Cluster(4, [Fault(0.7, "n1", "send")]), ["node n1 send"]),
    "receiver, in a ring": (Cluster(9, [Fault(0.7, "n1", "receive")], "ring"), ["node n1 receive"]),
    "link, in a ring": (Cluster(9, [Fault(0.7, link=("n1", "n2"))], "ring"), ["link n1 n2"]),
    "failing node": (Cluster(5, [Fault(0, "n2")], "ring"), ["node n2 both"]),
    "failing link": (Cluster(5, [Fault(0, link=("n0", "n3"))]), ["link n0 n3"]),
    "the hub of a list": (Cluster(5, [Fault(0.5, "n0")], STAR), ["node n0 both"]),
    "every other node of a ring": (
        Cluster(6, [Fault(0.5, node) for node in ("n0", "n2", "n4")], "ring"),
        ["node n0 both", "node n2 both", "node n4 both"],
    ),
    "two links do not frame their node": (
        Cluster(8, [Fault(0.5, link=("n0", peer)) for peer in ("n1", "n7")], "ring"),
        ["link n0 n1", "link n0 n7"],
    ),
    "a node's rail": (Cluster(4, [Fault(0.6, "n3", rail=1)], rails=(0, 1)), ["rail n3 both"]),
    "a node on all rails": (Cluster(4, [Fault(0.6, "n3")], rails=(0, 1)), ["node n3 both"]),
    "a whole rail, with no rate": (
        Cluster(6, [Fault(0.6, rail=0)], rails=(0, 1), rate_is_known=False),
        ["rail"],
    ),
    "a worse node in a slow cluster": (
        Cluster(8, [Fault(0.6), Fault(0.2, "n5", "send")]),
        ["cluster", "node n5 send"],
    ),
    "the same, where pairs need not be equally fast": (
        Cluster(
            8, [Fault(0.6), Fault(0.2, "n5", "send")], criteria=Criteria.of({"judge_fleet": False})
        ),
        ["cluster"],
    ),
    "a failing node is named there too": (
        Cluster(8, [Fault(0.6), Fault(0, "n5")], criteria=Criteria.of({"judge_fleet": False})),
        ["cluster", "node n5 both"],
    ),
    "two nodes are too few": (Cluster(2, [Fault(0.5, "n0", "send")]), ["inconclusive n0 n1"]),
    "no retests": (
        Cluster(5, [Fault(0.5, "n0", "send")], criteria=Criteria.of({"retests": 0})),
        ["node n0 send"],
    ),
}


def named(results):
    return [" ".join([f.kind, *f.nodes, f.side or ""]).strip() for f in results.findings]


@pytest.mark.parametrize("case", CASES)
def test_a_fault_is_named_and_nothing_else(case):
    cluster, expected = CASES[case]
    results = cluster.run()
    assert (named(results), results.passed) == (expected, not expected)
    assert all(finding.next_step for finding in results.findings)


@pytest.mark.parametrize(
    ("share", "status"), [(0.901, "pass"), (0.899, "warn"), (0.801, "warn"), (0.799, "slow")]
)
def test_the_thresholds(share, status):
    results = Cluster(4, [Fault(share / 0.95, "n0", "send")], noise=0).run()
    assert {test.status for test in results.tests if test.flow[0] == "n0"} == {status}
    assert results.bad_nodes == ["n0"] * (status == "slow")
    assert results.passed == (status != "slow")


@pytest.mark.parametrize(("crowding", "findings"), [(0.6, []), (0.4, ["intermittent"])])
def test_without_a_load_pattern_the_first_tests_must_reach_its_floor(crowding, findings):
    results = Cluster(4, crowding=crowding).run()
    assert (results.passed, named(results), results.bad_nodes) == (not findings, findings, [])
    assert {test.status for test in results.tests} == {"warn"}
    assert "retested with nothing else running, 9" in results.tests[0].reasons[0]


@pytest.mark.parametrize(
    ("cluster", "fault", "expected"),
    [
        (Cluster(4), Fault(0.15, "n1"), "intermittent n1"),
        (Cluster(3, pairing="ring"), Fault(0.15, "n1"), "intermittent n1"),
        (Cluster(6), Fault(0.2, "n1", "send"), "intermittent n1 send"),
        (Cluster(4, rails=(0, 1, 2)), Fault(0.2, "n1", rail=2), "intermittent n1"),
        (Cluster(6), Fault(0.5, link=("n2", "n4")), "intermittent n2 n4"),
        (Cluster(6), Fault(0.7, side="send", link=("n4", "n2")), "intermittent n4 n2"),
        (Cluster(2), Fault(0.15, "n1"), "intermittent n0 n1"),
    ],
)
def test_what_was_slow_in_most_first_tests_is_intermittent(cluster, fault, expected):
    results = replace(cluster, passing_faults=[fault]).run()
    assert (results.status, named(results), results.bad_nodes) == ("fail", [expected], [])
    assert results.findings[0].rails == [fault.rail] * (fault.rail is not None)


def test_one_stray_figure_is_noise():
    stray = Fault(0.1, side="send", link=("n0", "n1"))
    results = Cluster(4, pairing="ring", passing_faults=[stray]).run()
    assert (results.status, results.findings, len(results.retests)) == ("pass", [], 1)


@pytest.mark.parametrize(("recurs", "status"), [(False, "pass"), (True, "fail")])
def test_a_figure_a_little_too_fast_is_retested(recurs, status):
    faults = {"faults" if recurs else "passing_faults": [Fault(1.2, "n0", "send")]}
    results = Cluster(12, noise=0, **faults).run()
    assert (results.status, results.bad_nodes) == (status, [])


@pytest.mark.parametrize(
    ("cluster", "bad_nodes"),
    [
        (Cluster(3, [Fault(0.2, "n0")], "ring"), ["n0"]),
        (Cluster(3, [Fault(0.1, "n0"), Fault(0.1, side="send", link=("n1", "n2"))]), []),
    ],
    ids=["one node of a ring of three", "five of six links"],
)
def test_the_slow_majority_is_not_the_reference(cluster, bad_nodes):
    results = replace(cluster, rate_is_known=False).run()
    assert results.status == "fail" and set(results.bad_nodes) <= {"n0"}
    assert set(results.bad_nodes) >= set(bad_nodes)
    assert max(test.speed.share for test in results.tests) < 1.1


def test_noise_fails_no_healthy_cluster():
    total = sum((score(noisy_healthy_cluster(seed, largest=16)) for seed in range(100)), Counter())
    assert (total["false_failures"], total["false_passes"], total["retests"] > 0) == (0, 0, True)


def test_suspects_beyond_the_limit_on_retests_are_no_pass_and_blame_nobody():
    links = [Fault(0.5, link=(f"n{number}", f"n{number + 8}")) for number in range(8)]
    results = Cluster(16, links, criteria=Criteria.of({"retests": 20})).run()
    assert (results.status, results.bad_nodes, len(results.retests)) == ("fail", [], 20)
    finding = results.findings[-1]
    assert finding.kind == "inconclusive" and "nixlops_retests" in finding.next_step


def test_a_stored_run_without_surveys_misses_none(monkeypatch):
    monkeypatch.setattr(simulation, "Site", partial(simulation.Site, has_surveys=False))
    faults = [Fault(level, node) for level, node in ((0.2, "n0"), (0.4, "n3"), (0.6, "n6"))]
    results = Cluster(12, faults, "sample:4").run()
    assert results.bad_nodes == ["n0", "n3", "n6"] and not any(t.round for t in results.retests)


def test_random_clusters():
    total = sum((score(random_cluster(seed, largest=16)) for seed in range(200)), Counter())
    wrong = ("healthy_nodes_blamed", "other_links_named", "false_passes", "false_failures")
    assert [total[count] for count in wrong] == [0, 0, 0, 0]
    assert total["named"] >= 0.99 * total["identifiable"] > 250
