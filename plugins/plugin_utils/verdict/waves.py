"""The next wave of retests: the surveys, and what the limit on retests leaves room for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...module_utils.contract.schedule import Retest
from ..model.results import TestResult
from ..settings.criteria import Criteria
from .edges import Ends, Layer
from .survey import Look, in_rounds


class Wish(NamedTuple):
    turn: int
    layer: Layer
    ends: Ends
    is_doubt: bool  # the run could pass without it


def _affordable(wishes: Sequence[Wish], limit: int, used: int) -> list[Wish]:
    room = max(0, limit - used)
    # Half of it, so that a flood of suspects leaves room to follow up on the first.
    size = max(room // 2, min(room, 16))
    in_turn = sorted(wishes, key=lambda wish: wish.turn)
    chosen = [wish for wish in in_turn if not wish.is_doubt][:size]
    # Doubts leave the last quarter to the tests that decide the verdict.
    spare = min(size, limit - limit // 4 - used) - len(chosen)
    chosen += [wish for wish in in_turn if wish.is_doubt][: max(0, spare)]
    order = {layer: place for place, layer in enumerate(dict.fromkeys(w.layer for w in wishes))}
    return sorted(chosen, key=lambda wish: order[wish.layer])


def compose(
    wishes: Sequence[Wish],
    looks: Sequence[Look],
    likes: Mapping[str, TestResult],
    earlier: Sequence[TestResult],
    criteria: Criteria,
    nodes: int,
) -> list[Retest]:
    """`likes` has a test of each case."""
    wave: list[Retest] = []

    def add(case: str, rail: int | None, ends: Ends) -> Retest:
        initiator, target = ends[::-1] if likes[case].op_type == "READ" else ends
        peer, number = target if likes[case].target else None, len(earlier) + len(wave) + 1
        wave.append(Retest(number=number, case=case, initiator=initiator, target=peer, rail=rail))
        return wave[-1]

    for at_once in in_rounds(looks, nodes):
        first = len(earlier) + len(wave) + 1
        for look in at_once:
            for rail in look.rails:
                add(look.case, rail, look.ends)["round"] = first
    for wish in _affordable(wishes, criteria.retests, sum(not test.round for test in earlier)):
        add(wish.layer.case, wish.layer.rail, wish.ends)
    return wave
