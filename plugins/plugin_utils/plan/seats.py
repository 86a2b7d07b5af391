"""Put the nodes in the order of their switches."""

from collections.abc import Hashable, Mapping, Sequence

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


def in_order(
    leaves: Leaves, above: Mapping[str, Sequence[Hashable]], domains: Mapping[str, str]
) -> list[str]:
    """`above` leads from the top of the fabric down to a node. Unlabelled nodes come last."""
    homes = _homes(leaves)
    ways: dict[Leaf, Sequence[Hashable]] = {}
    for node, home in homes.items():
        ways[home] = ways.get(home) or above.get(node, ())
    paths: dict[str, Sequence[Hashable]] = {}
    for node, own in leaves.items():
        way = [*ways[homes[node]], homes[node], *own] if node in homes else above.get(node, ())
        if way or node in domains:
            paths[node] = [*way, domains.get(node), (node,)]
    return _sorted(paths) + [node for node in leaves if node not in paths]
