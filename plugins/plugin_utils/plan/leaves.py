"""What tells one leaf switch from another, and the name by which a run shows it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

_LONGEST = 80


class Leaf(NamedTuple):
    source: str
    name: str
    detail: str = ""  # tells it from namesakes in its source: a chassis id, or its parents


def agreed(leaves: Iterable[Leaf | None]) -> Leaf | None:
    """Of a test that may take any of several ports."""
    distinct = set(leaves)
    return distinct.pop() if len(distinct) == 1 else None


def joined(names: Iterable[str]) -> str:
    """For switches that count as one leaf."""
    return "+".join(sorted(names))


def _tame(text: str) -> str:
    """Switches choose their own names, and these go to terminals and files."""
    words = "".join(c if c.isprintable() else " " for c in text).split()
    whole = " ".join(words) or "unnamed"
    return whole if len(whole) <= _LONGEST else whole[: _LONGEST - 3] + "..."


def _namesakes(names: dict[Leaf, str]) -> list[list[Leaf]]:
    by_name = defaultdict(list)
    for leaf, name in names.items():
        by_name[name].append(leaf)
    return [leaves for leaves in by_name.values() if len(leaves) > 1]


def shown(leaves: Iterable[Leaf]) -> dict[Leaf, str]:
    """A name of its own for each, since plans and results know a switch by nothing else."""
    names = {leaf: _tame(leaf.name) for leaf in leaves}
    marks: list[Callable[[Leaf], str]] = [lambda leaf: leaf.source, lambda leaf: leaf.detail]
    for mark in marks:
        for alike in _namesakes(names):
            for leaf in filter(mark, alike) if len(set(map(mark, alike))) > 1 else ():
                names[leaf] += f" ({_tame(mark(leaf))})"
    while rest := _namesakes(names):
        for number, leaf in enumerate(rest[0], start=1):
            names[leaf] += f" #{number}"
    return names
