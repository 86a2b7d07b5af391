import itertools
import json

from ansible_collections.nixlops.bench.plugins.module_utils.contract import (
    schedule,
    share,
    workload,
)
from ansible_collections.nixlops.bench.plugins.module_utils.contract.names import slug
from ansible_collections.nixlops.bench.plugins.module_utils.contract.pairing import (
    count_pairs,
    pair_rounds,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.flags import DEFAULTS
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict.graphs import components
from hypothesis import given
from hypothesis import strategies as st
from support.plans import CURRENT, node, plan_for

NAMES = st.lists(st.text(min_size=1, max_size=80), min_size=2, max_size=12, unique=True)


def rounds_of(names, pairing):
    rounds = list(pair_rounds(names, pairing))
    assert count_pairs(len(names), pairing) == sum(map(len, rounds))
    return rounds


def pairs_of(rounds):
    for pairs in rounds:
        members = [name for pair in pairs for name in pair]
        assert len(members) == len(set(members)), "a node is in two tests at once"
    return sorted(pair for pairs in rounds for pair in pairs)


@given(NAMES)
def test_all_is_every_directed_pair_once_in_the_fewest_rounds(names):
    rounds = rounds_of(names, "all")
    assert pairs_of(rounds) == sorted(itertools.permutations(names, 2))
    assert len(rounds) == 2 * (len(names) - 1 + len(names) % 2)


@given(NAMES)
def test_in_a_ring_every_node_initiates_once_and_is_a_target_once(names):
    rounds = rounds_of(names, "ring")
    initiators, targets = zip(*pairs_of(rounds), strict=True)
    assert sorted(initiators) == sorted(targets) == sorted(names)
    assert len(rounds) <= 3


@given(NAMES, st.integers(2, 12))
def test_a_sample_tests_each_node_against_several_peers_both_ways(names, peers):
    rounds = rounds_of(names, f"sample:{peers}")
    pairs = pairs_of(rounds)
    assert len(set(pairs)) == len(pairs) and pairs == sorted((b, a) for a, b in pairs)
    assert all(sum(a == name for a, _ in pairs) >= min(peers, len(names) - 1) for name in names)
    assert len(rounds) <= 2 * (peers + 1)


@given(NAMES)
def test_every_test_has_a_folder_name_of_its_own(names):
    ids = [test.id for test in schedule.all_tests(plan_for({name: node(name) for name in names}))]
    assert len(set(ids)) == len(ids) == 2 * len(names) * (len(names) - 1)
    assert all("/" not in test_id and len(test_id.encode()) < 255 for test_id in ids)


def test_a_slug_never_leaves_its_folder():
    assert slug("gpu-01.example.com") == "gpu-01.example.com"
    assert not slug("..").startswith(".")


def test_rows_and_iterations_are_predicted_as_nixlbench_counts_them():
    options = DEFAULTS | {"start_block_size": 3000, "max_block_size": 11999, "max_batch_size": 3}
    assert workload.sweep_points(options) == [(3000, 1), (3000, 2), (6000, 1), (6000, 2)]
    assert workload.iterations(options, "num_iter", 1 << 20) == 1008
    assert workload.iterations(options, "warmup_iter", 2 << 20) == 7


@given(st.data())
def test_a_nodes_part_has_its_own_tests_of_the_whole_plan(data):
    names = data.draw(NAMES)
    pair = st.lists(st.sampled_from(names), min_size=2, max_size=2)
    suite = [{"target_seg_type": "VRAM"}, {"backend": "POSIX"}, {"num_iter": 10**6}]
    plan = plan_for({name: node(name, CURRENT, gpus=1) for name in names}, suite=suite)
    plan["pairs"] = data.draw(st.sampled_from(["all", "ring", "sample:2"]) | st.lists(pair))
    plan["kept"] = [sorted(data.draw(st.lists(st.integers(1, 60), min_size=2, max_size=2)))]
    for entry in plan["nodes"]:
        entry |= {
            "gpus": data.draw(st.integers(0, 1)),
            "rails": [{}] * data.draw(st.integers(0, 2)),
        }
    for case in plan["cases"]:
        case["together"] = data.draw(st.sampled_from([[], [[0, 1]]]))
    plan["load"] = {"case": plan["cases"][0], "patterns": ["duplex"], "nodes": names}
    if not any(entry["rails"] for entry in plan["nodes"]):
        plan["nodes"][0]["rails"] = [{}]
    rounds = [*schedule.rounds(plan), *filter(None, schedule.load_rounds(plan))]
    busy = [[name for name in names if any(name in t.nodes for t in tests)] for tests in rounds]
    for name, part in json.loads(json.dumps(share.parts(plan, names))).items():
        assert [(turn.round, turn.leads, turn.tests) for turn in share.turns(part)] == [
            (index + 1, busy[index][0] == name, [test for test in tests if name in test.nodes])
            for index, tests in enumerate(rounds)
            if name in busy[index] or tests[0].pattern
        ]
        assert [entry["name"] for entry in part["nodes"]] == [name]
        assert part["share"]["rounds"] == len(rounds)
        assert schedule.time_limit(part) == schedule.time_limit(plan)


@given(st.integers(4, 40), st.integers(2, 8))
def test_a_sample_by_switches_joins_all_nodes_and_so_crosses_every_uplink(count, peers):
    names = [f"n{number}" for number in range(count)]
    pairs = pairs_of(list(pair_rounds(names, f"sample:{peers}", by_switch=True)))
    assert len(set(pairs)) == len(pairs) == count_pairs(count, f"sample:{peers}")
    assert all(sum(a == name for a, _ in pairs) >= min(peers, count - 1) for name in names)
    assert len(components(names, pairs)) == 1
