"""Derive a plan's tests and rounds. Controller and workers must get the same answer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Union

from .names import slug

Pair = tuple[str, str]
Pairing = Union[str, list[list[str]]]
Runtime = Literal["etcd", "asio", "direct", "none"]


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


class PlanNode(TypedDict):
    name: str
    gpus: int
    engine_version: str


class Plan(TypedDict):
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

    @property
    def nodes(self) -> list[str]:
        return [self.initiator] if self.target is None else [self.initiator, self.target]

    @property
    def id(self) -> str:
        return "+".join([self.case["name"], *map(slug, self.nodes)])

    def node_of(self, rank: int) -> str:
        return self.nodes[self.case["roles"][rank] == "target"]


def _round_robin(names: list[str]) -> Iterator[list[Pair]]:
    """Every directed pair, by the circle method: 2(n - 1) rounds for an even n."""
    seats: list[str | None] = [*names, None] if len(names) % 2 else [*names]
    for _ in range(len(seats) - 1):
        facing = zip(seats[: len(seats) // 2], reversed(seats))
        pairs = [(a, b) for a, b in facing if a is not None and b is not None]
        if pairs:
            yield pairs
            yield [(b, a) for a, b in pairs]
        seats.insert(1, seats.pop())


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


def pair_rounds(names: list[str], pairing: Pairing) -> list[list[Pair]]:
    """Rounds in which no node takes part in two pairs."""
    if not isinstance(pairing, str):
        return _first_fit([(initiator, target) for initiator, target in pairing])
    if pairing == "all":
        return list(_round_robin(names))
    return _first_fit([(a, b) for a, b in zip(names, names[1:] + names[:1]) if a != b])


def _skip_reason(case: Case, members: dict[str, str], gpus: dict[str, int]) -> str | None:
    for role, node in members.items():
        needed = case["gpus"][role]
        if gpus[node] < needed:
            return f"needs {needed} GPU(s) on {node}, which has {gpus[node]}"
    return case["skip"]


def _batches(plan: Plan) -> Iterator[list[Test]]:
    gpus = {node["name"]: node["gpus"] for node in plan["nodes"]}
    paired = [
        [{"initiator": initiator, "target": target} for initiator, target in pairs]
        for pairs in pair_rounds(list(gpus), plan["pairs"])
    ]
    alone = [[{"initiator": name} for name in gpus]]
    number = 0
    for case in plan["cases"]:
        for groups in paired if "target" in case["roles"] else alone:
            batch = []
            for members in groups:
                kind = "gpus" if all(gpus[node] for node in members.values()) else "no_gpus"
                if case["only_if"] in (None, kind):
                    number += 1
                    skip = _skip_reason(case, members, gpus)
                    batch.append(
                        Test(number, case, members["initiator"], members.get("target"), skip)
                    )
            yield batch


def all_tests(plan: Plan) -> Iterator[Test]:
    """Every test of the plan, the skipped ones too."""
    for batch in _batches(plan):
        yield from batch


def rounds(plan: Plan) -> Iterator[list[Test]]:
    """The tests to execute, in rounds that share no node."""
    for batch in _batches(plan):
        executed = [test for test in batch if test.skip is None]
        if executed:
            yield executed


def time_limit(plan: Plan) -> int:
    """Seconds within which every worker is done, even if each test uses its whole deadline."""
    winding_down = 60
    cases = (tests[0].case for tests in rounds(plan))
    return sum((2 if c["rerun_runtime"] else 1) * (c["timeout"] + winding_down) for c in cases)
