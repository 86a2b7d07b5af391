"""One node's part of a plan, so that no worker has to hold or to derive all tests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from .schedule import Plan, Share, Test, all_tests, load_rounds, round_limit, rounds

_LEADERS = 4


class Turn(NamedTuple):
    """A node's tests in a round, which run at once."""

    round: int
    leads: bool  # no other node of the round comes before it in the plan
    case: str
    pattern: str | None  # every node has a turn in a round under load, if only for its barriers
    tests: list[Test]


def leaders(names: Sequence[str]) -> list[str]:
    """A barrier's leader and its successors, far apart, so that one fault does not take all."""
    return list(dict.fromkeys(names[n * len(names) // _LEADERS] for n in range(_LEADERS)))


def parts(plan: Plan, names: Collection[str]) -> dict[str, Plan]:
    """What each of these nodes needs of the plan, found in one pass over its tests."""
    places = {node["name"]: place for place, node in enumerate(plan["nodes"])}
    own: dict[str, list[Any]] = {name: [] for name in names}
    count = seconds = 0
    for count, tests in enumerate(chain(rounds(plan), filter(None, load_rounds(plan))), start=1):
        seconds += round_limit(tests)
        first, by_node = tests[0], defaultdict(list)
        for test in tests:
            entry = (test.number, test.initiator, test.target, test.rail, test.rails_at_once)
            for node in set(test.nodes):
                by_node[node].append(entry)
        leader = min(by_node, key=places.__getitem__)
        head = (count, leader, first.case["name"], first.pattern, first.round)
        for node in own if first.pattern else own.keys() & by_node.keys():
            own[node].append((*head, by_node.get(node, [])))
    found, of_load = {}, leaders(plan["load"]["nodes"]) if "load" in plan else []
    for name, own_turns in own.items():
        part = found[name] = plan.copy()
        part.pop("kept", None)
        part.pop("seats", None)
        part["nodes"], part["pairs"] = [plan["nodes"][places[name]]], []
        if "load" in plan:
            part["load"] = {**plan["load"], "nodes": []}
        part["share"] = Share(rounds=count, seconds=seconds, turns=own_turns, leaders=of_load)
    return found


def turns(part: Plan) -> Iterator[Turn]:
    """What the node of this part executes, in its order."""
    cases, node = {case["name"]: case for case in part["cases"]}, part["nodes"][0]["name"]
    for count, leader, name, pattern, within, entries in part["share"]["turns"]:
        case = part["load"]["case"] if pattern else cases[name]
        tests = [
            Test(number, case, a, b, None, rail, False, False, at_once, pattern, within)
            for number, a, b, rail, at_once in entries
        ]
        yield Turn(count, leader == node, name, pattern, tests)


def own_tests(part: Plan) -> list[Test]:
    """Those of its turns, or its node's among the retests."""
    if "retests" not in part:
        return [test for turn in turns(part) for test in turn.tests]
    node = part["nodes"][0]["name"]
    own = [entry for entry in part["retests"] if node in (entry["initiator"], entry["target"])]
    return list(all_tests({**part, "retests": own}))
