"""Count a run's rounds and tests: those of its plan, or before there is one, of its settings."""

import math
from collections import Counter
from dataclasses import dataclass

from ...module_utils.contract import schedule
from ...module_utils.contract.pairing import Pairing, count_pairs, pair_rounds
from ...module_utils.contract.patterns import DEFAULT_PATTERN, PATTERNS
from ...module_utils.contract.schedule import Case, Plan
from ..model.records import RunInfo
from ..settings.groups import Settings
from ..settings.tests import SUSPECTS
from . import suspects

USUAL_GPUS = 8  # of a node that has not been seen


@dataclass(frozen=True)
class Work:
    """The rounds of one case, or of one load pattern."""

    case: Case
    rounds: int
    tests: int
    pattern: str | None = None
    crowd: int = 1  # flows that share one receiver


def tests_of(plan: Plan) -> list[Work]:
    """Those that are to be executed."""
    rounds: Counter[str] = Counter()
    tests: Counter[str] = Counter()
    for batch in schedule.rounds(plan):
        rounds[batch[0].case["name"]] += 1
        tests[batch[0].case["name"]] += len(batch)
    cases = {case["name"]: case for case in plan["cases"]}
    return [Work(cases[name], count, tests[name]) for name, count in rounds.items()]


def _crowd(pattern: str, nodes: int) -> int:
    pairs = next(PATTERNS[pattern].rounds(list(map(str, range(nodes)))))
    return max(Counter(receiver for _, receiver in pairs).values())


def loads_of(plan: Plan) -> list[Work]:
    sizes: dict[str, list[int]] = {}
    for flows in filter(None, schedule.load_rounds(plan)):
        sizes.setdefault(str(flows[0].pattern), []).append(len(flows))
    return [
        Work(
            plan["load"]["case"], len(own), sum(own), name, _crowd(name, len(plan["load"]["nodes"]))
        )
        for name, own in sizes.items()
    ]


def chosen_pairs(pairs: Pairing, run: RunInfo) -> Pairing:
    """If no node is left out."""
    if pairs != SUSPECTS:
        return pairs
    known = run["suspects"]
    return suspects.pairs(known, {*known["nodes"], *known["healthy"]})


def unplanned(case: Case, nodes: int, pairs: Pairing, rails: int, turns: int) -> Work:
    """A pair has a test on each of `rails`, and these take so many turns."""
    if "target" not in case["roles"]:
        return Work(case, 1, nodes)
    count = count_pairs(nodes, pairs)
    if not isinstance(pairs, str):
        rounds = len(list(pair_rounds([], pairs)))
    else:
        rounds = math.ceil(count / (nodes // 2)) if nodes > 1 else 1
    return Work(case, rounds * turns, max(count, 1) * rails)


def load_sizes(settings: Settings, nodes: int) -> dict[str, list[int]]:
    """The flows of each round on one rail, by pattern."""
    named, names = settings.load.patterns, list(map(str, range(nodes)))
    return {
        name: list(map(len, PATTERNS[name].rounds(names)))
        for name in ([DEFAULT_PATTERN] if named is None else named)
        if settings.tests_links and nodes >= PATTERNS[name].least_nodes
    }


def unplanned_loads(
    settings: Settings, case: Case, nodes: int, rails: int, turns: int
) -> list[Work]:
    return [
        Work(case, len(sizes) * turns, sum(sizes) * rails, name, _crowd(name, nodes))
        for name, sizes in load_sizes(settings, nodes).items()
    ]
