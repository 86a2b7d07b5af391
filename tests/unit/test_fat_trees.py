"""Simulated fat trees. `make bench-fat_trees` runs 1,000 of up to 512 nodes."""

from collections import Counter
from dataclasses import replace

import pytest
from support.fat_tree import FatTree, Fault
from support.fat_tree_trials import healthy_tree, random_tree, score

PATTERNS = ("duplex", "incast", "bisection")
THIRD_LEAF = ["n8", "n9", "n10", "n11"]
KNOWLEDGE = {
    "labels": {},
    "no labels": {"labelled": 0},
    "some labels": {"labelled": 0.5},
    "a sample": {"pairing": "sample:2"},
    "a sample of a shuffled inventory": {"labelled": 0, "is_shuffled": True, "pairing": "sample:2"},
}


def named(results):
    return [(f.kind, sorted(f.nodes, key=lambda node: int(node[1:]))) for f in results.findings]


def counted(results):
    return sum(not test.round for test in results.retests)


@pytest.mark.parametrize("knowledge", KNOWLEDGE)
@pytest.mark.parametrize(
    "fault",
    [
        Fault("thin uplinks", "n8", 0.6),
        Fault("thin uplinks", "n8", 0.6, "send"),
        Fault("thin uplinks", "n8", 0),
        Fault("slow leaf", "n8", 0.5),
    ],
    ids=lambda fault: f"{fault.kind} {fault.level} {fault.side}",
)
def test_one_switch_is_one_finding_and_drains_nobody(fault, knowledge):
    results = FatTree(20, 4, [fault], **KNOWLEDGE[knowledge]).run()
    assert (named(results), results.bad_nodes) == ([("switch", THIRD_LEAF)], [])
    [finding] = results.findings
    assert (results.status, finding.side) == ("fail", fault.side)
    assert (
        finding.switches == ["leaf2"] * ("labelled" not in KNOWLEDGE[knowledge])
        or knowledge == "some labels"
    )


@pytest.mark.parametrize("labelled", [1, 0])
@pytest.mark.parametrize("level", [0.2, 0.7])
def test_a_slow_nic_behind_a_thin_uplink_is_named_too(level, labelled):
    faults = [Fault("thin uplinks", "n8", 0.4), Fault("nic", "n9", level)]
    results = FatTree(16, 4, faults, labelled=labelled).run()
    assert [finding.kind for finding in results.findings] == ["switch", "node"]
    assert results.bad_nodes == ["n9"]


def test_a_slow_leaf_whose_only_peers_lie_behind_a_thinner_uplink_drains_nobody():
    faults = [Fault("thin uplinks", "n5", 0.09), Fault("slow leaf", "n12", 0.26)]
    results = FatTree(20, 8, faults, oversubscription=3, pairing="sample:2").run()
    assert ({finding.kind for finding in results.findings}, results.bad_nodes) == ({"switch"}, [])


def test_a_slower_node_on_a_slow_leaf_without_labels_is_the_only_one_drained():
    faults = [Fault("slow leaf", "n8", 0.7), Fault("nic", "n9", 0.3)]
    assert FatTree(16, 4, faults, labelled=0).run().bad_nodes == ["n9"]


def test_slow_spines_are_one_finding():
    faults = [Fault("thin uplinks", f"n{number}", 0.5) for number in range(0, 48, 4)]
    for labelled in (1, 0):
        results = FatTree(48, 4, faults, labelled=labelled, pairing="sample:2").run()
        assert ([finding.kind for finding in results.findings], results.bad_nodes) == (
            ["switch"],
            [],
        )


def test_without_retests_the_first_figures_name_the_switch():
    tree = FatTree(12, 4, [Fault("thin uplinks", "n8")], is_hashed=False, settings={"retests": 0})
    results = tree.run()
    assert (named(results), results.retests) == ([("switch", THIRD_LEAF)], [])
    assert "not retested" in results.findings[0].message


def test_a_node_alone_on_its_leaf_is_named_but_not_drained():
    results = FatTree(9, 4, [Fault("nic", "n8")]).run()
    assert (named(results), results.bad_nodes) == ([("node", ["n8"])], [])
    assert "no other tested node is on leaf2" in results.findings[0].message


def test_a_slower_leaf_in_a_slow_cluster_drains_nobody():
    faults = [Fault("slow leaf", f"n{n}", level) for n, level in ((0, 0.7), (4, 0.7), (8, 0.3))]
    results = FatTree(12, 4, faults, is_hashed=False).run()
    assert (results.findings[0].kind, results.bad_nodes) == ("cluster", [])


@pytest.mark.parametrize("knowledge", KNOWLEDGE)
@pytest.mark.parametrize("ratio", [1, 3])
def test_colliding_flows_neither_fail_nor_use_up_the_retests(ratio, knowledge):
    tree = FatTree(
        32, 8, rails=2, oversubscription=ratio, patterns=PATTERNS, **KNOWLEDGE[knowledge]
    )
    results = tree.run()
    assert sum(share < 0.6 for share in tree.exact.values()) > 100
    assert (results.status, results.findings) == ("pass", [])
    assert counted(results) <= 150
    assert not any(test.status == "slow" for test in results.tests)


def test_a_label_that_stands_for_several_switches_fails_no_healthy_fabric():
    class Blocks(FatTree):
        def plan(self):
            plan = super().plan()
            for number, node in enumerate(plan["nodes"]):
                node["switches"] = [f"block{number // 16}"]
            return plan

    results = Blocks(32, 4, oversubscription=2).run()
    assert (results.status, counted(results) <= 100) == ("pass", True)


def test_a_link_that_is_slower_than_any_collision_is_found_among_them():
    results = FatTree(32, 8, [Fault("link", "n1", 0.1, peer="n20")]).run()
    assert named(results) == [("link", ["n1", "n20"])]
    assert any("slow link among them would not show" in line for line in results.coverage)


@pytest.mark.parametrize("labelled", [1, 0])
def test_rails_that_are_slow_only_together_point_at_the_host(labelled):
    results = FatTree(16, 4, [Fault("host", "n5", 0.6, "send")], rails=4, labelled=labelled).run()
    assert (named(results), results.bad_nodes) == ([("node", ["n5"])], [])
    [finding] = results.findings
    assert (finding.side, finding.rails) == ("send", [0, 1, 2, 3])
    assert "only together" in finding.message and "PCIe, NUMA, too few cores" in finding.message


def test_rails_that_were_slow_together_and_never_surveyed_are_no_pass():
    class Unsurveyed(FatTree):
        def _measure(self, rounds):
            return (
                t
                for t in super()._measure(rounds)
                if not t.id.startswith("retest") or t.rails_at_once == 1
            )

    results = Unsurveyed(16, 4, [Fault("host", "n5", 0.6)], rails=2).run()
    assert results.status == "fail" and ("inconclusive", ["n5"]) in named(results)


def test_the_same_on_all_hosts_is_one_finding():
    tree = FatTree(8, 8, [Fault("host", f"n{number}", 0.6) for number in range(8)], rails=2)
    results = tree.run()
    assert (named(results), results.bad_nodes) == ([("cluster", tree.nodes)], [])


@pytest.mark.parametrize("labelled", [1, 0])
def test_an_oversubscription_fails_until_it_is_declared(labelled):
    tree = FatTree(12, 6, oversubscription=3, is_hashed=False, labelled=labelled, noise=0)
    results = replace(tree, settings={"oversubscription": 1}).run()
    assert (named(results), results.bad_nodes) == ([("switch", tree.nodes)], [])
    load = results.load["bisection"]
    assert (load.status, load.share, load.floor) == ("fail", pytest.approx(0.95 / 3), 0.45)
    assert "nixlops_oversubscription" in results.findings[0].next_step
    assert replace(tree, settings={"oversubscription": 1, "load_floor_percent": 30}).run().passed
    results = tree.run()
    assert results.passed
    assert (
        "Under load (bisection), the fabric delivered 31% of line rate (190 of 600 GB/s); "
        "the floor is 15% at 3:1."
    ) in results.coverage


@pytest.mark.parametrize("labelled", [1, 0])
def test_a_leaf_that_has_lost_uplinks_is_behind_its_peers_though_the_total_passes(labelled):
    tree = FatTree(64, 8, [Fault("lost uplinks", "n8", 0.5)], is_hashed=False, pairing="sample:4")
    results = replace(tree, labelled=labelled).run()
    assert named(results) == [("switch", [f"n{number}" for number in range(8, 16)])]
    assert results.load["bisection"].share > 0.8
    assert "under load: 47% of line rate" in results.findings[0].message
    assert "run again" in results.findings[0].next_step


def test_a_slow_nic_is_not_held_against_the_fabric():
    results = FatTree(4, 2, [Fault("nic", "n0", 0.05)], patterns=PATTERNS).run()
    assert named(results) == [("node", ["n0"])]


@pytest.mark.parametrize("labelled", [0.5, 0])
def test_surveys_that_collide_do_not_stand_in_for_the_proof_of_a_thin_uplink(labelled):
    for seed in range(4):
        faults = [Fault("thin uplinks", "n8", 0.75), Fault("slow leaf", "n40", 0.4)]
        tree = FatTree(96, 4, faults, labelled=labelled, pairing="sample:4", seed=seed)
        assert ("switch", THIRD_LEAF) in named(tree.run())


@pytest.mark.parametrize("seed", [10470, 10815])
def test_rails_that_collide_with_each_other_do_not_point_at_the_host(seed):
    assert healthy_tree(seed).run().findings == []


@pytest.mark.parametrize(
    "seed",
    [10471, 10584, 20053],
    ids=["small leaves", "a slow host behind a cut", "two slow leaves"],
)
def test_hard_trees(seed):
    total = score(random_tree(seed))
    assert (total["named"], total["healthy_nodes_drained"]) == (total["identifiable"], 0)


def test_random_trees():
    total = sum((score(random_tree(seed, largest=16)) for seed in range(40)), Counter())
    total += sum((score(healthy_tree(seed, largest=16)) for seed in range(40)), Counter())
    wrong = ("healthy_nodes_drained", "false_passes", "false_failures", "retests_used_up")
    assert [total[count] for count in wrong] == [0, 0, 0, 0]
    assert total["named"] == total["identifiable"] > 30
