"""Where each node's srun runs.

An srun costs its host three file descriptors and four ports. So in a large run, the login node
starts only a branch for each group of nodes: an agent on one of them, which runs their sruns.
"""

import functools
import math
from collections.abc import Callable

from ....module_utils.errors import NixlopsError
from .link import Agent, Link, LinkLost

_MOST_ON_LOGIN = 64
_MOST_ON_BRANCH = 300  # within 1,024 file descriptors
_PORTS_EACH = 4
_SHARE_OF_PORTS = 4  # the login node has other users


def group_size(nodes: int, ports: int | None) -> int:
    """`ports` is the size of SrunPortRange, if that is set."""
    on_login, on_branch = _MOST_ON_LOGIN, _MOST_ON_BRANCH
    if ports:
        sruns = ports // _PORTS_EACH
        on_login = max(min(on_login, sruns // _SHARE_OF_PORTS), 1)
        on_branch = max(min(on_branch, sruns), 1)
    if nodes > on_login * on_branch:
        raise NixlopsError(
            f"SrunPortRange has {ports} ports, which serve {on_login * on_branch} of the "
            f"{nodes} nodes; test fewer at a time, or have it widened"
        )
    return math.ceil(nodes / on_login) or 1


def groups(nodes: list[str], ports: int | None) -> list[list[str]]:
    """Those that need a branch."""
    size = group_size(len(nodes), ports)
    every = (nodes[start : start + size] for start in range(0, len(nodes), size))
    return [group for group in every if len(group) > 1]


def start_branches(
    link: Link,
    of_nodes: list[list[str]],
    branch_on: Callable[[str], Agent],
    take_out: Callable[[dict[str, NixlopsError]], None],
) -> dict[str, str]:
    """Each node's branch. A group tries its nodes in turn, so that a broken one stops no other."""
    candidates = {node: branch_on(node) for group in of_nodes for node in group}
    by_first, branches = {group[0]: group for group in of_nodes}, dict[str, str]()

    def start(group: list[str]) -> None:
        for node in group:
            try:
                candidates[node].module("branch", {})
            except NixlopsError as error:
                if node == group[-1] or isinstance(error, LinkLost):
                    raise
            else:
                branches.update(dict.fromkeys(group, candidates[node].name))
                return

    def give_up(failures: dict[str, NixlopsError]) -> None:
        take_out({node: error for first, error in failures.items() for node in by_first[first]})

    link.each({first: functools.partial(start, by_first[first]) for first in by_first}, give_up)
    return branches
