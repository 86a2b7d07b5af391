"""Which nodes meet in which round."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Optional, Union

Pair = tuple[str, str]
Pairing = Union[str, list[list[str]]]
SAMPLE = "sample:"  # a pairing, with the number of peers behind it
_Seat = Optional[str]


def _turns(nodes: int, peers: int) -> int:
    """Of an odd number of nodes, each sits one turn out."""
    return min(peers, nodes - 1) + nodes % 2


def _peers(nodes: int, pairing: str) -> int:
    return nodes if pairing == "all" else int(pairing.removeprefix(SAMPLE))


def _even(names: Sequence[str]) -> list[_Seat]:
    return [*names, None] if len(names) % 2 else [*names]


def _taken(facing: Iterable[tuple[_Seat, _Seat]]) -> list[Pair]:
    return [(a, b) for a, b in facing if a is not None and b is not None]


def _circle(names: Sequence[str], turns: int) -> Iterator[list[Pair]]:
    first, *others = _even(names)
    for turn in range(turns):
        # Spread over the circle, since neighbours in the inventory tend to share a switch.
        cut = len(others) - turn * len(others) // turns
        seats = [first, *others[cut:], *others[:cut]]
        yield _taken(zip(seats[: len(seats) // 2], reversed(seats)))


def neighbours(names: Sequence[str]) -> list[Pair]:
    """Of nodes in the order of their switches, these pairs mostly use no uplink."""
    return list(zip(names[::2], names[1::2]))


def across(names: Sequence[str], shift: int) -> list[Pair]:
    """Each node of the first half with one of the second. Each shift gives other partners."""
    seats = _even(names)
    half = len(seats) // 2
    return _taken((seats[n], seats[half + (n + shift) % half]) for n in range(half))


def spread(shifts: Sequence[int], count: int) -> list[int]:
    return [shifts[n * len(shifts) // count] for n in range(count)]


def _near_and_far(names: Sequence[str], turns: int) -> Iterable[list[Pair]]:
    """One turn that shows each NIC with no uplink in the way, and the others across switches."""
    half = (len(names) + 1) // 2
    # The first shift joins the neighbours into one ring, which has to cross every uplink. With
    # halves of odd size, two neighbours would meet again at a shift of 1.
    shifts = [0, *range(2, half)] if half % 2 else [*range(1, half), 0]
    if turns > len(shifts) + 1 or len(names) < 4:
        return _circle(names, turns)
    return [neighbours(names), *(across(names, shift) for shift in spread(shifts, turns - 1))]


def _first_fit(pairs: list[Pair]) -> list[list[Pair]]:
    packed: dict[int, list[Pair]] = defaultdict(list)
    busy: dict[str, int] = defaultdict(int)  # a bit for each round
    for a, b in pairs:
        taken = busy[a] | busy[b]
        first_free = ~taken & (taken + 1)
        busy[a] |= first_free
        busy[b] |= first_free
        packed[first_free.bit_length()].append((a, b))
    return list(packed.values())


def pair_rounds(
    names: list[str], pairing: Pairing, by_switch: bool = False
) -> Iterable[list[Pair]]:
    """Rounds in which no node takes part in two pairs. `by_switch` says how `names` are sorted."""
    if not isinstance(pairing, str):
        return _first_fit([(initiator, target) for initiator, target in pairing])
    if pairing == "ring" or len(names) < 2:
        return _first_fit([(a, b) for a, b in zip(names, names[1:] + names[:1]) if a != b])
    count = _turns(len(names), _peers(len(names), pairing))
    turns = (_near_and_far if by_switch else _circle)(names, count)
    return (way for pairs in turns if pairs for way in (pairs, [(b, a) for a, b in pairs]))


def count_pairs(nodes: int, pairing: Pairing) -> int:
    """Without listing them."""
    if not isinstance(pairing, str):
        return len(pairing)
    if nodes < 2:
        return 0
    return nodes if pairing == "ring" else nodes // 2 * 2 * _turns(nodes, _peers(nodes, pairing))
