"""Which nodes reach which, along directed edges."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from .edges import Ends


def _following(edges: Iterable[Ends]) -> dict[str, list[str]]:
    following: dict[str, list[str]] = defaultdict(list)
    for sender, receiver in edges:
        following[sender].append(receiver)
    return following


def _walk(start: str, following: Mapping[str, list[str]], seen: set[str]) -> list[str]:
    """The nodes that are newly seen, each behind all that it leads to."""
    if start in seen:
        return []
    seen.add(start)
    path, finished = [(start, iter(following[start]))], []
    while path:
        node = next((other for other in path[-1][1] if other not in seen), None)
        if node is None:
            finished.append(path.pop()[0])
        else:
            seen.add(node)
            path.append((node, iter(following[node])))
    return finished


def reachable(start: str, edges: Iterable[Ends]) -> set[str]:
    return set(_walk(start, _following(edges), set()))


def components(nodes: Sequence[str], edges: Sequence[Ends]) -> list[list[str]]:
    """The strongly connected ones, by Kosaraju's method."""
    forward, backward = _following(edges), _following(ends[::-1] for ends in edges)
    seen: set[str] = set()
    finished = [node for start in nodes for node in _walk(start, forward, seen)]
    seen.clear()
    return list(filter(None, (_walk(start, backward, seen) for start in reversed(finished))))
