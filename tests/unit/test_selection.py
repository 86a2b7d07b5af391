"""Which nodes and pairs a run tests: groups, patterns and named suspects."""

import json

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract.pairing import pair_rounds
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import named_pairs
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.patterns import Matcher
from support import layouts, standin_slurm
from support.in_process import InProcess
from support.simulated_nodes import SimulatedNodes

NODES = ["p1", "p2", "d1", "d2", "d3"]
GROUPS = {
    "all": [*NODES, "login"],
    "nixl_nodes": NODES,
    "decode": ["d1", "d2", "d3"],
    "site": ["p1", "login"],
}


def matching(patterns):
    return Matcher(NODES, GROUPS, "nixl_nodes").matching("side", patterns)


@pytest.mark.parametrize(
    ("patterns", "nodes"),
    [
        (["decode"], "d1 d2 d3"),
        (["p*"], "p1 p2"),
        (["p2", "d1"], "p2 d1"),
        (["p2, d1"], "p2 d1"),
        (["decode:!d2"], "d1 d3"),
        (["decode[0:1]"], "d1 d2"),
        (["all:!decode"], "p1 p2"),
        (["nixl_nodes:&site"], "p1"),
        (["~d[13]"], "d1 d3"),
    ],
)
def test_nodes_are_named_by_group_pattern_or_list(patterns, nodes):
    assert matching(patterns) == nodes.split()


@pytest.mark.parametrize(
    ("patterns", "cause"),
    [
        (["d1", "decod"], r"names decod, which matches no node.*did you mean decode"),
        (["decode:!d9"], "names !d9"),
        (["login"], "names login"),
        (["localhost"], "names localhost"),
        (["site"], "login of site is not in nixl_nodes"),
        (["decode:!d*"], "leaves no node"),
        (["decode[7]"], "side: No hosts matched"),
        (["~d("], "side: "),
    ],
)
def test_a_pattern_loses_no_node_in_silence(patterns, cause):
    with pytest.raises(NixlopsError, match=cause):
        matching(patterns)


@pytest.fixture
def site(fake):
    fake.hosts = {name: {} for name in "abcdefghijkl"}
    fake.groups = {"rack1": list("abc"), "rack2": list("def")}
    return fake


def stored(bench, name):
    return json.loads((bench.latest / name).read_text())


def pairs(bench):
    return set(map("".join, bench.statuses))


def slow(*nodes):
    return lambda test: {"gb_s": 20} if set(nodes) & set(test.nodes) else {}


def test_only_the_hosts_of_the_group_are_touched(site):
    site.fleet.errors["l", "inspect"] = "the database was inspected"
    site.passes(group="rack1:rack2:!f", pairs="ring")
    assert stored(site, "run.json")["inventory"] == list("abcde")
    assert sorted(path.name for path in (site.latest / "nodes").iterdir()) == list("abcde")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"group": "rack1:rakc2"}, "rakc2, which matches no node of the inventory (did you mean"),
        ({"group": ""}, "nixlops_group leaves no node"),
        ({"group": "rack1", "limit": ["d", "e"]}, "this play has no host of nixlops_group (rack1)"),
        ({"group": "a"}, "nixlops_group leaves only a of 12 nodes"),
        ({"limit": ["a"]}, "use --node a instead"),
        ({"pairs": [["a", "a"]]}, "pairs a with itself"),
        ({"pairs": [["a", "rack11"]]}, "names rack11, which matches no node of nixl_nodes (did"),
        ({"group": "rack1", "pairs": [["a", "rack2"]]}, "d, e, f of rack2 is not in rack1"),
        ({"suspects": "x"}, "nixlops_suspects names x, which matches no node"),
        ({"suspects": "all"}, "leaves no node as a peer"),
        ({"suspects": "a", "limit": ["b", "c"]}, "names a, which this play leaves out"),
        ({"suspects": "a", "pairs": "ring"}, "both choose the pairs"),
    ],
)
def test_a_choice_that_would_test_the_wrong_nodes_is_refused(site, settings, cause):
    assert cause in site.fails(**settings)
    assert not (site.folder / "results").exists()


def test_pairs_take_groups_and_patterns(site):
    site.passes(pairs=[["rack1", "rack2:!f"], ["~[gh]", "~[gh]"], ["a", "d"]])
    assert pairs(site) == {"ad", "ae", "bd", "be", "cd", "ce", "gh", "hg"}
    assert len(site.results["tests"]) == 8


@pytest.mark.parametrize(("senders", "receivers"), [(5, 5), (3, 7), (6, 3)])
def test_two_groups_take_as_few_rounds_as_they_can(senders, receivers):
    ends = [[f"s{n}" for n in range(senders)], [f"r{n}" for n in range(receivers)]]
    found = named_pairs.between([ends], is_alone=False)
    assert len(found) == senders * receivers
    assert len(pair_rounds([], found)) == max(senders, receivers)


def test_too_many_pairs_are_refused_before_they_are_listed():
    with pytest.raises(NixlopsError, match="the limit is 1,000,000"):
        named_pairs.between([[range(16_000), range(16_000)]], is_alone=False)


def test_a_named_node_meets_a_few_peers_and_no_other_node_is_touched(site):
    site.variables["nixlops_pairs"] = "ring"
    site.passes(suspects="c")
    assert stored(site, "run.json")["nodes"] == list("cdfil")
    assert sorted(path.name for path in (site.latest / "nodes").iterdir()) == list("cdfil")
    assert {pair for pair in pairs(site) if "c" in pair} == {
        pair for peer in "dfil" for pair in (f"c{peer}", f"{peer}c")
    }
    assert "Passed against d, f, i, l: c." in site.results["coverage"]


def test_a_named_node_is_tested_on_every_rail(fake, tmp_path_factory):
    fake.fleet.equip(layouts.infiniband(), tmp_path_factory)

    def outcome(test):
        nic = stored(fake, "plan.json")["nodes"][0]["rails"][test.rail]["nic"]
        rate = {"gb_s": 20} if "b" in test.nodes and test.rail == 7 else {}
        return {"protocol": f"zero-copy | rc_mlx5/{nic}", **rate}

    fake.fleet.outcome = outcome
    fake.fails(suspects="b", gpus="auto")
    [finding] = fake.results["findings"]
    assert (finding["nodes"], finding["rails"]) == (["b"], [7])
    assert "Not passed: b." in fake.results["coverage"]


def test_peers_are_those_that_the_last_run_has_passed(site):
    site.fleet.outcome = slow("c", "d")
    site.fails(limit=list("bcdeg"))
    assert site.results["bad_nodes"] == ["c", "d"]
    site.fleet.outcome = slow("d")
    site.passes(suspects="c")
    peers = stored(site, "run.json")["suspects"]["healthy"]
    assert peers[:3] == ["e", "g", "b"] and len(peers) == 4 and "d" not in peers


def test_a_peer_that_is_down_does_not_fail_the_named_node(site):
    site.fleet.errors["d", "inspect"] = "unreachable"
    site.passes(suspects="c")
    assert "d could not serve as a peer: unreachable." in site.results["coverage"]
    site.fleet.errors |= {(peer, "inspect"): "unreachable" for peer in "abefghijkl"}
    assert "no healthy peer is left to test; choose other peers" in site.fails(suspects="c")


def test_a_named_node_that_is_down_does_not_pass(site):
    site.fleet.errors["c", "inspect"] = "unreachable"
    assert "c: unreachable" in site.fails(suspects="c")


def test_a_slow_peer_is_named_and_the_named_node_is_cleared(site):
    site.fleet.outcome = slow("f")
    site.fails(suspects="c")
    assert site.results["bad_nodes"] == ["f"]
    assert "Passed against d, i, l: c." in site.results["coverage"]


def test_no_named_node_is_cleared_by_peers_that_are_as_slow(site):
    site.fleet.outcome = slow(*site.hosts)
    site.fails(suspects="c")
    assert "Not passed: c." in site.results["coverage"]


def test_later_runs_follow_up_on_named_nodes(site):
    site.fleet.outcome = slow("c")
    site.fails(suspects=["c", "e"], run_id="first")
    nodes = stored(site, "run.json")["nodes"]
    site.fails(resume="first")
    assert stored(site, "run.json")["nodes"] == nodes
    site.fleet.outcome = slow()
    site.passes(pairs="suspects")
    assert stored(site, "run.json")["suspects"]["nodes"] == ["c"]


def test_slurm_is_asked_only_for_a_named_node_and_its_peers(tmp_path):
    nodes = SimulatedNodes(tmp_path, 7)
    bench = InProcess(tmp_path, ["localhost"], nixlops_rails=["mlx5_0"], nixlops_gpus="auto")
    with standin_slurm.cluster(bench, nodes):
        assert "not a number" in bench.fails(suspects="gpu-0002", slurm_nodes=5)
        bench.passes(suspects="gpu-0002", slurm_nodes=",".join(nodes.names))
    info = stored(bench, "run.json")
    assert (len(info["inventory"]), len(info["nodes"])) == (7, 5)
    assert "Passed against gpu-0003, gpu-0004, gpu-0006, gpu-0000: gpu-0002." in bench.output
