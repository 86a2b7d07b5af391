"""Derive a plan's tests and rounds. Controller and workers must get the same answer."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest
from typing import Any, Literal, TypedDict

from .names import slug
from .pairing import Pair, Pairing, pair_rounds
from .patterns import PATTERNS

Runtime = Literal["etcd", "asio", "direct", "none"]
# A flow's timeout is for its figure. This much more is for its set-up, its hold and its stop.
FLOW_MARGIN = 150


class _CaseExtras(TypedDict, total=False):
    together: list[list[int]]  # the groups of rails that run at once; otherwise each by itself
    spans: list[list[int]]  # the rails of a hand-over's ranks. A test is known by the first
    within_clique: bool  # only nodes of one NVLink clique meet


class Case(_CaseExtras):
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


class _RetestExtras(TypedDict, total=False):
    # Of a survey. Those in a row with the same one run at once, and a node has one peer in them.
    round: int


class Retest(_RetestExtras):
    number: int  # from 1, through all waves of a run
    case: str
    initiator: str
    target: str | None
    rail: int | None


class Share(TypedDict):
    """A node's tests, and what it must know of the whole plan."""

    rounds: int
    seconds: int  # the time limit
    turns: list[Any]  # as share.py writes them
    leaders: list[str]  # of the barriers under load


class Load(TypedDict):
    case: Case  # of every flow, whose initiator sends
    patterns: list[str]
    nodes: list[str]  # those that take part, in the order of their switches


class _NodeExtras(TypedDict, total=False):
    rails: list[Rail]
    switches: list[str | None]  # the leaf of each rail; a single one stands for all
    clique: str


class _Special(TypedDict, total=False):
    elastic: bool  # its cases are elastic tests, which their `options` describe
    kept: list[list[int]]  # the first and last numbers of tests that an earlier run has measured
    retests: list[Retest]  # a plan that has them runs these instead, one round at a time
    seats: list[str]  # the nodes in the order of their switches, from which a sample is drawn
    load: Load  # follows the tests
    no_load: str  # why a run that would have it by default has none
    share: Share  # only in one node's part of a plan, which lists no other node and no pairs


class PlanNode(_NodeExtras):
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
    rails_at_once: int = 1  # between its two nodes
    pattern: str | None = None  # of a flow under load
    round: int | None = None  # within its pattern, or of a survey

    @property
    def label(self) -> str:
        """Short, and unique in its run."""
        return f"{'retest' if self.is_retest else self.pattern or ''}{self.number}"

    @property
    def nodes(self) -> list[str]:
        return [self.initiator] if self.target is None else [self.initiator, self.target]

    @property
    def id(self) -> str:
        stage = [self.label] if self.is_retest or self.pattern else []
        rail = [] if self.rail is None else [f"rail{self.rail}"]
        return "+".join([*stage, self.case["name"], *map(slug, self.nodes), *rail])

    def node_of(self, rank: int) -> str:
        return self.nodes[self.case["roles"][rank] == "target"]

    def place_of(self, rank: int) -> int:
        """Among the ranks of its role."""
        return rank - self.case["roles"].index(self.case["roles"][rank])

    def rail_of(self, rank: int) -> int | None:
        rails = rails_of(self.case, self.rail, self.case["roles"][rank])
        return rails[self.place_of(rank) % len(rails)] if rails else None


def rails_of(case: Case, rail: int | None, role: str) -> list[int]:
    """That the ranks of this role take in a test on this rail."""
    if rail is None:
        return []
    span = next((span for span in case.get("spans", ()) if span[0] == rail), [rail])
    return span[: case["roles"].count(role)]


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


def rail_count(plan: Plan) -> int:
    return max((len(node.get("rails", ())) for node in plan["nodes"]), default=0)


def ports_of(rail: Rail) -> list[str]:
    return rail.get("ports") or ([rail["nic"]] if rail["nic"] else [])


def _retests(plan: Plan) -> Iterator[list[Test]]:
    cases = {case["name"]: case for case in plan["cases"]}
    for _, run in groupby(plan["retests"], lambda entry: entry.get("round", -entry["number"])):
        entries = list(run)
        at_once = Counter(entry["initiator"] for entry in entries)
        yield [
            Test(
                entry["number"],
                cases[entry["case"]],
                entry["initiator"],
                entry["target"],
                skip=None,
                rail=entry["rail"],
                is_retest=True,
                rails_at_once=at_once[entry["initiator"]],
                round=entry.get("round"),
            )
            for entry in entries
        ]


def rail_groups(plan: Plan, case: Case) -> list[list[int | None]]:
    """Each group's rails run at once."""
    firsts = [span[0] for span in case.get("spans", ())] or range(rail_count(plan))
    groups = case.get("together") or [[rail] for rail in firsts]
    return [[*group] for group in groups] or [[None]]


def _pair_rounds(plan: Plan, case: Case) -> Iterable[list[Pair]]:
    pairing = plan["pairs"]
    by_switch = "seats" in plan and isinstance(pairing, str) and pairing not in ("all", "ring")
    names = plan["seats"] if by_switch else [node["name"] for node in plan["nodes"]]
    if not case.get("within_clique"):
        return pair_rounds(names, pairing, by_switch)
    cliques = {node["name"]: node["clique"] for node in plan["nodes"] if "clique" in node}
    if not isinstance(pairing, str):
        inside = [[a, b] for a, b in pairing if a in cliques and cliques[a] == cliques.get(b)]
        return pair_rounds(names, inside)
    members: dict[str, list[str]] = defaultdict(list)
    for name in filter(cliques.__contains__, names):
        members[cliques[name]].append(name)
    of_each = (pair_rounds(own, pairing) for own in members.values())
    return ([pair for pairs in turn for pair in pairs or ()] for turn in zip_longest(*of_each))


def _layout(plan: Plan, case: Case) -> Iterator[tuple[list[int | None], list[dict[str, str]]]]:
    """Each round's rails, and the nodes of each of its tests by their roles."""
    if "target" not in case["roles"]:
        yield [None], [{"initiator": node["name"]} for node in plan["nodes"]]
        return
    # Group after group, since the probe starts anew when its devices change.
    for rails in rail_groups(plan, case):
        for pairs in _pair_rounds(plan, case):
            yield rails, [{"initiator": initiator, "target": target} for initiator, target in pairs]


def _lacking(nodes: Iterable[PlanNode], case: Case, rail: int | None) -> str | None:
    """`nodes` are the initiator and the target."""
    for role, node in zip(("initiator", "target"), nodes) if rail is not None else ():
        for number in rails_of(case, rail, role):
            if not has_rail(node, number):
                return f"{node['name']} has no rail {number}"
    return None


def _measurements(plan: Plan) -> Iterator[list[Test]]:
    gpus = {node["name"]: node["gpus"] for node in plan["nodes"]}
    nodes = {node["name"]: node for node in plan["nodes"]}
    kept_edges = [edge for first, last in plan.get("kept", ()) for edge in (first, last + 1)]
    number = 0
    for case in plan["cases"]:
        for rails, groups in _layout(plan, case):
            batch = []
            for members in groups:
                if not applies(case, [gpus[node] for node in members.values()]):
                    continue
                ends = (members["initiator"], members.get("target"))
                own, skip = [nodes[n] for n in members.values()], _skip_reason(case, members, gpus)
                skips = [skip or _lacking(own, case, rail) for rail in rails]
                kept = [
                    bisect_right(kept_edges, number + n + 1) % 2 == 1 for n in range(len(rails))
                ]
                anew = sum(not (reason or is_kept) for reason, is_kept in zip(skips, kept))
                for rail, reason, is_kept in zip(rails, skips, kept):
                    number += 1
                    at_once = max(1, skips.count(None) if is_kept else anew)
                    batch.append(Test(number, case, *ends, reason, rail, False, is_kept, at_once))
            yield batch


def load_rounds(plan: Plan) -> Iterator[list[Test]]:
    """The flows of each round run at once, on all nodes."""
    if "load" not in plan or "retests" in plan:
        return
    load, nodes = plan["load"], {node["name"]: node for node in plan["nodes"]}
    for pattern in load["patterns"]:
        number = count = 0
        for rails in rail_groups(plan, load["case"]):
            for pairs in PATTERNS[pattern].rounds(load["nodes"]):
                count, flows = count + 1, []
                for a, b in pairs:
                    pair = (nodes[a], nodes[b])
                    own = [rail for rail in rails if not _lacking(pair, load["case"], rail)]
                    where: dict[str, Any] = {"pattern": pattern, "round": count}
                    for rail in own:
                        number += 1
                        ends = (load["case"], a, b, None, rail)
                        flows.append(Test(number, *ends, rails_at_once=len(own), **where))
                yield flows


def _batches(plan: Plan) -> Iterator[list[Test]]:
    return _retests(plan) if "retests" in plan else _measurements(plan)


def all_tests(plan: Plan) -> Iterator[Test]:
    """Every test of the plan, the skipped and the kept ones too."""
    for batch in _batches(plan):
        yield from batch


def rounds(plan: Plan) -> Iterator[list[Test]]:
    """The tests to execute, in rounds in which a node has one peer."""
    for batch in _batches(plan):
        executed = [test for test in batch if test.skip is None and not test.is_kept]
        if executed:
            yield executed


def longest(case: Case) -> int:
    """Seconds that a test can take, with all its attempts."""
    winding_down = 60
    return (2 if case["rerun_runtime"] else 1) * (case["timeout"] + winding_down)


def round_limit(tests: list[Test]) -> int:
    """Seconds that a round can take."""
    slowest = max((longest(test.case) for test in tests), default=0)
    return slowest + (FLOW_MARGIN if tests and tests[0].pattern else 0)


def time_limit(plan: Plan) -> int:
    """Seconds within which every worker is done, even if each test uses its whole deadline."""
    if "share" in plan and "retests" not in plan:
        return plan["share"]["seconds"]
    return sum(map(round_limit, chain(rounds(plan), load_rounds(plan))))
