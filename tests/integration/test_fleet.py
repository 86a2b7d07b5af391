"""Real workers and a real etcd, with an engine that moves nothing."""

from collections import defaultdict
from itertools import pairwise

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule, share
from ansible_collections.nixlops.bench.plugins.module_utils.worker import rounds as conduct
from support import fleet, plans


def plan_of(size, rails=2, **given):
    nodes = {name: plans.node(name) for name in fleet.names_of(size)}
    plan = plans.plan_for(nodes, suite=[{"op_type": "WRITE"}], **{"pairs": "ring", **given})
    for node in plan["nodes"]:
        node["rails"] = [{"gpu": None, "nic": f"nic{n}", "cpus": None} for n in range(rails)]
    for case in [*plan["cases"], *([plan["load"]["case"]] if "load" in plan else [])]:
        case["together"] = [list(range(rails))]
    return plan


def execute(folder, plan, **how):
    """What each test's initiator has recorded, the tests that were given up, and etcd's load."""
    records, load = fleet.with_etcd(folder, lambda url: fleet.execute(folder, plan, url, **how))
    assert [record for record in records if record["type"] == "end"] == []
    told = defaultdict(dict)
    for record in records:
        if record["type"] == "flow" or (record["type"] == "rank" and record["rank"] == 0):
            own = record["fields"]
            told[record["test"]] |= {"flow": own} if record["type"] == "flow" else own
    return told, {r["test"] for r in records if r["type"] == "abandoned"}, load


def survey(plan, pairs_a_round):
    """Each node meets its neighbour on all rails, and then one test runs alone."""
    names, case = [node["name"] for node in plan["nodes"]], plan["cases"][0]["name"]
    wave = [
        {"case": case, "initiator": a, "target": b, "rail": rail, "round": n // pairs_a_round + 1}
        for n, (a, b) in enumerate(zip(names[::2], names[1::2], strict=True))
        for rail in (0, 1)
    ]
    wave.append({"case": case, "initiator": names[1], "target": names[0], "rail": 0})
    return [entry | {"number": number} for number, entry in enumerate(wave, start=1)]


def times(told, tests, event):
    return [told[test.id][event] for test in tests]


def test_etcds_load_for_a_test_does_not_grow_with_the_nodes(tmp_path_factory):
    (few, of_few), (many, of_many) = (
        fleet.simulate(tmp_path_factory.mktemp("fleet"), size) for size in (6, 30)
    )
    assert (few, many) == (48, 240)
    assert of_many["requests"] / many < 1.2 * of_few["requests"] / few
    # The slack is for the renewals of leases, of which a busy machine has more.
    assert of_many["bytes"] / many < 1.2 * of_few["bytes"] / few + 200 * of_many["renewals"] / many


def test_a_nodes_rails_begin_only_when_all_are_held_and_have_ports_of_their_own(tmp_path):
    plan = plan_of(2, rails=8)
    told, given_up, _ = execute(tmp_path, plan, port_range=[21000, 21007])
    assert given_up == set()
    for tests in schedule.rounds(plan):
        assert len(tests) == 8
        assert max(times(told, tests, "held")) < min(times(told, tests, "began"))


def test_flows_start_when_all_are_held_and_end_when_all_are_measured(tmp_path):
    plan = plan_of(4, load=["duplex", "incast", "bisection"])
    told, given_up, _ = execute(tmp_path, plan)
    rounds = list(schedule.load_rounds(plan))
    assert (given_up, len(rounds)) == (set(), 2 + 4 + 2)
    for before, flows in pairwise([list(schedule.all_tests(plan)), *rounds]):
        assert max(times(told, before, "ended")) < min(times(told, flows, "held"))
        assert max(times(told, flows, "held")) < min(times(told, flows, "began"))
        assert max(times(told, flows, "measured")) < min(times(told, flows, "ended"))
        assert all(course["together"] for course in times(told, flows, "flow"))


@pytest.mark.parametrize("late", ["gpu-0000", "gpu-0001"], ids=["the leader", "a follower"])
def test_the_others_go_without_a_late_flow_and_keep_sending_for_it(tmp_path, monkeypatch, late):
    monkeypatch.setattr(conduct, "_PROBES_HOLD_SECONDS", 0)
    plan = plan_of(2, rails=1, load=["duplex"])
    told, given_up, _ = execute(tmp_path, plan, late=[late])
    [flows] = schedule.load_rounds(plan)
    assert given_up == set()
    on_time = [course["together"] for course in times(told, flows, "flow")]
    assert on_time == [flow.initiator != late for flow in flows]
    assert max(times(told, flows, "measured")) < min(times(told, flows, "ended"))


@pytest.mark.parametrize("lost", ["absent", "dying"])
def test_the_load_goes_on_without_any_of_its_leaders(tmp_path, lost):
    plan = plan_of(12, rails=1, load=["duplex"])
    leaders = share.leaders(plan["load"]["nodes"])
    told, given_up, _ = execute(tmp_path, plan, **{lost: leaders})
    for flows in schedule.load_rounds(plan):
        whole = [flow for flow in flows if set(flow.nodes).isdisjoint(leaders)]
        assert len(whole) == 4 and given_up.isdisjoint(flow.id for flow in whole)
        assert max(times(told, whole, "held")) < min(times(told, whole, "began"))
        assert max(times(told, whole, "measured")) < min(times(told, whole, "ended"))
    assert given_up >= {flow.id for flow in flows if flow not in whole}


@pytest.mark.parametrize("lost", ["absent", "idle"])
def test_the_rounds_of_a_survey_follow_one_another_also_past_one_that_is_gone(tmp_path, lost):
    plan = plan_of(16)
    wave, gone = survey(plan, 2), fleet.names_of(16)[3:9]
    told, given_up, _ = execute(tmp_path, plan, wave=wave, patience=4, **{lost: gone})
    rounds = schedule.rounds(plan | {"retests": wave})
    ran = [own for tests in rounds if (own := [t for t in tests if set(t.nodes).isdisjoint(gone)])]
    assert [len(tests) for tests in ran] == [2, 2, 4, 1]
    assert given_up.isdisjoint(test.id for tests in ran for test in tests)
    for before, tests in pairwise(ran):
        assert max(times(told, before, "ended")) < min(times(told, tests, "began"))


@pytest.mark.parametrize("work", ["load", "small rounds", "large rounds"])
def test_etcds_load_for_barriers_is_linear_in_the_nodes(tmp_path_factory, work):
    def bytes_a_node(size):
        plan = plan_of(size, 1, load=["duplex"]) if work == "load" else plan_of(size)
        wave = {"small rounds": survey(plan, 2), "large rounds": survey(plan, size // 4)}.get(work)
        _, given_up, load = execute(tmp_path_factory.mktemp("fleet"), plan, wave=wave)
        assert given_up == set()
        return (load["bytes"] - 200 * load["renewals"]) / size

    assert bytes_a_node(32) < 1.5 * bytes_a_node(8)
