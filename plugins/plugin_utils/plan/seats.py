"""Put the nodes in the order of their switches."""

from collections.abc import Hashable, Mapping, Sequence

from ..model.records import Position
from .leaves import Leaf

Leaves = Mapping[str, Sequence[Leaf | None]]  # of each node's rails, in the inventory's order


def _homes(leaves: Leaves) -> dict[str, Leaf]:
    """Each node's first leaf. One that lacks its first labels joins those that share a later."""
    known = {node: list(filter(None, own)) for node, own in leaves.items() if any(own)}
    of_leaf: dict[Leaf, Leaf] = {}
    for node in sorted(known, key=lambda node: leaves[node].index(known[node][0])):
        first = known[node][0]
        home = of_leaf.setdefault(first, first)
        for leaf in known[node]:
            of_leaf.setdefault(leaf, home)
    return {node: of_leaf[own[0]] for node, own in known.items()}


def _sorted(paths: Mapping[str, Sequence[Hashable]]) -> list[str]:
    """Paths that begin alike come together, where the first of them was."""
    firsts: dict[tuple[Hashable, ...], int] = {}
    keys = {
        node: [firsts.setdefault(tuple(path[: end + 1]), place) for end in range(len(path))]
        for place, (node, path) in enumerate(paths.items())
    }
    return sorted(keys, key=keys.__getitem__)


def _way(position: Position | None) -> list[Hashable]:
    """From the top of the fabric down to a node."""
    if not position:
        return []
    steps = filter(None, [*position["above"], tuple(position["leaves"])])
    return [(position["source"], step) for step in steps]


def in_order(leaves: Leaves, positions: Mapping[str, Position]) -> list[str]:
    """Nodes of which nothing is known come last, where they part no neighbours."""
    homes = _homes(leaves)
    ways: dict[Leaf, list[Hashable]] = {}
    for node, home in homes.items():
        ways[home] = ways.get(home) or _way(positions.get(node))
    paths: dict[str, list[Hashable]] = {}
    for node, own in leaves.items():
        position = positions.get(node)
        way = [*ways[homes[node]], homes[node], *own] if node in homes else _way(position)
        if way or position:
            paths[node] = [*way, position and position.get("domain")]
    return _sorted(paths) + [node for node in leaves if node not in paths]
