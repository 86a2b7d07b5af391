"""Derive a plan's tests and rounds. Controller and workers must get the same answer."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict, Union

from .names import slug

Pair = tuple[str, str]
Pairing = Union[str, list[list[str]]]
Runtime = Literal["etcd", "asio", "direct", "none"]
SAMPLE = "sample:"  # a pairing, with the number of peers behind it


class Case(TypedDict):
    """One entry of a suite. It becomes a test on every pair, or for storage on every node."""

    name: str
    options: dict[str, Any]  # as passed to the engine
    effective: dict[str, Any]  # with the defaults that shape the workload filled in
    env: dict[str, str]
    roles: list[str]
    runtime: Runtime
    rerun_runtime: Runtime | None
    timeout: int
    gpus: dict[str, int]  # how many each role needs
    only_if: Literal["gpus", "no_gpus"] | None  # elsewhere the case is left out, not skipped
    skip: str | None


class _RailExtras(TypedDict, total=False):
    missing: bool  # other nodes have this rail, and here its port is down or gone
    ports: list[str]  # the EFA devices among which libfabric stripes this GPU's data


class Rail(_RailExtras):
    """What the processes of a test are pinned to."""

    gpu: str | None  # its UUID
    nic: str | None  # as UCX_NET_DEVICES takes it
    cpus: str | None  # those next to the GPU, such as 0-55,112-167


class Retest(TypedDict):
    number: int  # from 1, through all waves of a run
    case: str
    initiator: str
    target: str | None
    rail: int | None


class Share(TypedDict):
    """A node's tests, and what it must know of the whole plan."""

    rounds: int
    seconds: int  # the time limit
    turns: list[Any]  # each a round's number and leader, and a test's number, case, ends and rail


class _Rails(TypedDict, total=False):
    rails: list[Rail]


class _Special(TypedDict, total=False):
    elastic: bool  # its cases are elastic tests, which their `options` describe
    kept: list[list[int]]  # the first and last numbers of tests that an earlier run has measured
    retests: list[Retest]  # a plan that has them runs these instead, one at a time
    share: Share  # only in one node's part of a plan, which lists no other node and no pairs


class PlanNode(_Rails):
    name: str
    gpus: int
    engine_version: str


class Plan(_Special):
    format: int
    run_id: str
    engine: str
    nodes: list[PlanNode]
    pairs: Pairing
    cases: list[Case]


@dataclass(frozen=True)
class Test:
    number: int
    case: Case
    initiator: str
    target: str | None
    skip: str | None
    rail: int | None = None
    is_retest: bool = False
    is_kept: bool = False

    @property
    def label(self) -> str:
        """Short, and unique in its run."""
        return f"retest{self.number}" if self.is_retest else str(self.number)

    @property
    def nodes(self) -> list[str]:
        return [self.initiator] if self.target is None else [self.initiator, self.target]

    @property
    def id(self) -> str:
        stage = [self.label] if self.is_retest else []
        rail = [] if self.rail is None else [f"rail{self.rail}"]
        return "+".join([*stage, self.case["name"], *map(slug, self.nodes), *rail])

    def node_of(self, rank: int) -> str:
        return self.nodes[self.case["roles"][rank] == "target"]


class Turn(NamedTuple):
    """A node's test in a round."""

    round: int
    leads: bool  # no other node of the round comes before it in the plan
    test: Test


def _turns(nodes: int, peers: int) -> int:
    """Of an odd number of nodes, each sits one turn out."""
    return min(peers, nodes - 1) + nodes % 2


def _peers(nodes: int, pairing: str) -> int:
    return nodes if pairing == "all" else int(pairing.removeprefix(SAMPLE))


def _round_robin(names: list[str], peers: int) -> Iterator[list[Pair]]:
    """Each node with at least so many peers, both ways, by the circle method."""
    first, *others = [*names, None] if len(names) % 2 else names
    count = _turns(len(names), peers)
    for turn in range(count):
        # Spread over the circle, since neighbours in the inventory tend to share a switch.
        cut = len(others) - turn * len(others) // count
        seats = [first, *others[cut:], *others[:cut]]
        facing = zip(seats[: len(seats) // 2], reversed(seats))
        pairs = [(a, b) for a, b in facing if a is not None and b is not None]
        if pairs:
            yield pairs
            yield [(b, a) for a, b in pairs]


def _first_fit(pairs: list[Pair]) -> list[list[Pair]]:
    packed: list[tuple[set[str], list[Pair]]] = []
    for pair in pairs:
        slot = next((slot for slot in packed if slot[0].isdisjoint(pair)), None)
        if slot is None:
            slot = (set(), [])
            packed.append(slot)
        slot[0].update(pair)
        slot[1].append(pair)
    return [members for _, members in packed]


def pair_rounds(names: list[str], pairing: Pairing) -> Iterable[list[Pair]]:
    """Rounds in which no node takes part in two pairs."""
    if not isinstance(pairing, str):
        return _first_fit([(initiator, target) for initiator, target in pairing])
    if pairing == "ring" or len(names) < 2:
        return _first_fit([(a, b) for a, b in zip(names, names[1:] + names[:1]) if a != b])
    return _round_robin(names, _peers(len(names), pairing))


def count_pairs(nodes: int, pairing: Pairing) -> int:
    """Without listing them."""
    if not isinstance(pairing, str):
        return len(pairing)
    if nodes < 2:
        return 0
    return nodes if pairing == "ring" else nodes // 2 * 2 * _turns(nodes, _peers(nodes, pairing))


def _skip_reason(case: Case, members: dict[str, str], gpus: dict[str, int]) -> str | None:
    for role, node in members.items():
        needed = case["gpus"][role]
        if gpus[node] < needed:
            return f"needs {needed} GPU(s) on {node}, which has {gpus[node]}"
    return case["skip"]


def applies(case: Case, gpu_counts: list[int]) -> bool:
    return case["only_if"] in (None, "gpus" if all(gpu_counts) else "no_gpus")


def has_rail(node: PlanNode, rail: int) -> bool:
    rails = node.get("rails", [])
    return rail < len(rails) and not rails[rail].get("missing")


def _retests(plan: Plan) -> Iterator[list[Test]]:
    cases = {case["name"]: case for case in plan["cases"]}
    for entry in plan["retests"]:
        ends = (entry["initiator"], entry["target"])
        yield [Test(entry["number"], cases[entry["case"]], *ends, None, entry["rail"], True)]


def _layout(plan: Plan, case: Case) -> Iterator[tuple[int | None, list[dict[str, str]]]]:
    """Each round's rail, and the nodes of each of its tests by their roles."""
    names = [node["name"] for node in plan["nodes"]]
    if "target" not in case["roles"]:
        yield None, [{"initiator": name} for name in names]
        return
    most_rails = max((len(node.get("rails", ())) for node in plan["nodes"]), default=0)
    each_rail: list[int | None] = [*range(most_rails)] or [None]
    # Rail after rail, since the probe starts anew when its devices change.
    for rail in each_rail:
        for pairs in pair_rounds(names, plan["pairs"]):
            yield rail, [{"initiator": initiator, "target": target} for initiator, target in pairs]


def _measurements(plan: Plan) -> Iterator[list[Test]]:
    gpus = {node["name"]: node["gpus"] for node in plan["nodes"]}
    nodes = {node["name"]: node for node in plan["nodes"]}
    kept_edges = [edge for first, last in plan.get("kept", ()) for edge in (first, last + 1)]
    number = 0
    for case in plan["cases"]:
        for rail, groups in _layout(plan, case):
            batch = []
            for members in groups:
                if not applies(case, [gpus[node] for node in members.values()]):
                    continue
                number += 1
                skip = _skip_reason(case, members, gpus)
                for node in members.values():
                    if rail is not None and not has_rail(nodes[node], rail):
                        skip = skip or f"{node} has no rail {rail}"
                ends = (members["initiator"], members.get("target"))
                is_kept = bisect_right(kept_edges, number) % 2 == 1
                batch.append(Test(number, case, *ends, skip, rail, is_kept=is_kept))
            yield batch


def _batches(plan: Plan) -> Iterator[list[Test]]:
    return _retests(plan) if "retests" in plan else _measurements(plan)


def all_tests(plan: Plan) -> Iterator[Test]:
    """Every test of the plan, the skipped and the kept ones too."""
    for batch in _batches(plan):
        yield from batch


def rounds(plan: Plan) -> Iterator[list[Test]]:
    """The tests to execute, in rounds that share no node."""
    for batch in _batches(plan):
        executed = [test for test in batch if test.skip is None and not test.is_kept]
        if executed:
            yield executed


def longest(case: Case) -> int:
    """Seconds that a test can take, with all its attempts."""
    winding_down = 60
    return (2 if case["rerun_runtime"] else 1) * (case["timeout"] + winding_down)


def time_limit(plan: Plan) -> int:
    """Seconds within which every worker is done, even if each test uses its whole deadline."""
    if "share" in plan and "retests" not in plan:
        return plan["share"]["seconds"]
    return sum(longest(tests[0].case) for tests in rounds(plan))


def parts(plan: Plan, names: Collection[str]) -> dict[str, Plan]:
    """What each of these nodes needs of the plan, found in one pass over its tests."""
    places = {node["name"]: place for place, node in enumerate(plan["nodes"])}
    own: dict[str, list[Any]] = {name: [] for name in names}
    count = seconds = 0
    for count, tests in enumerate(rounds(plan), start=1):
        seconds += longest(tests[0].case)
        leader = min((node for test in tests for node in test.nodes), key=places.__getitem__)
        for test in tests:
            ends = (test.initiator, test.target)
            turn = (count, leader, test.number, test.case["name"], *ends, test.rail)
            for node in own.keys() & ends:
                own[node].append(turn)
    found = {}
    for name, own_turns in own.items():
        part = found[name] = plan.copy()
        part.pop("kept", None)
        part["nodes"], part["pairs"] = [plan["nodes"][places[name]]], []
        part["share"] = Share(rounds=count, seconds=seconds, turns=own_turns)
    return found


def turns(part: Plan) -> Iterator[Turn]:
    """The tests that the node of this part executes, in their order."""
    cases, node = {case["name"]: case for case in part["cases"]}, part["nodes"][0]["name"]
    for count, leader, number, case, initiator, target, rail in part["share"]["turns"]:
        yield Turn(count, leader == node, Test(number, cases[case], initiator, target, None, rail))


def own_tests(part: Plan) -> list[Test]:
    """Those of its turns, or its node's among the retests."""
    if "retests" in part:
        return [test for test in all_tests(part) if part["nodes"][0]["name"] in test.nodes]
    return [turn.test for turn in turns(part)]
