"""The pairs between the nodes that a user has named."""

import shlex
from collections.abc import Sequence

from ...module_utils.errors import NixlopsError
from . import limits


def leaves_one(node: str, total: int) -> str:
    return (
        f"leaves only {node} of {total} nodes, and a link has two ends; to test it against "
        f"healthy peers, use --node {shlex.quote(node)} instead (the variable nixlops_suspects)"
    )


def between(ends: Sequence[Sequence[Sequence[str]]], is_alone: bool) -> list[list[str]]:
    """Of each entry, every initiator with every target."""
    limits.check_tests(sum(len(initiators) * len(targets) for initiators, targets in ends))
    found: dict[tuple[str, str], None] = {}
    for initiators, targets in ends:
        # Shift by shift, so that the pairs of a round follow each other.
        own = [
            (node, targets[(place + shift) % len(targets)])
            for shift in range(len(targets))
            for place, node in enumerate(initiators)
        ]
        if not (links := [(a, b) for a, b in own if a != b or is_alone]):
            raise NixlopsError(f"nixlops_pairs pairs {targets[0]} with itself, which tests no link")
        found |= dict.fromkeys(links)
    return list(map(list, found))
