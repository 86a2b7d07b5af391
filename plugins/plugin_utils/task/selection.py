"""The nodes that the variables name: the group, the pairs, the suspects and the sides."""

from collections.abc import Sequence

from ...module_utils.contract.pairing import Pairing
from ...module_utils.errors import NixlopsError
from ..plan import named_pairs
from ..plan.hand_overs import Sides
from ..settings import values
from .patterns import Groups, Matcher
from .task import GROUP, Task

_OF_GROUP = "nixlops_group"


def _groups(task: Task) -> Groups:
    return {str(name): task.group(name) for name in task.play.variables["groups"]}


def group_patterns(task: Task) -> list[str]:
    """Before the nodes are known, whose own variables may be the ones that name them."""
    given = (values.patterns(_OF_GROUP, value) for value in task.play.values_of(_OF_GROUP))
    first, *others = dict.fromkeys(map(tuple, given)) or [(GROUP,)]
    if others:
        differing = f"{','.join(first)} on some hosts and {','.join(others[0])} on others"
        raise NixlopsError(f"{_OF_GROUP} is {differing}; choose one with -e")
    return list(first)


def of_group(task: Task, patterns: Sequence[str]) -> list[str]:
    """Only the default group may be empty, for a cluster that chooses its nodes."""
    if list(patterns) == [GROUP]:
        return task.group()
    groups = _groups(task)
    hosts = list(dict.fromkeys(host for members in groups.values() for host in members))
    nodes = Matcher(hosts, groups, "the inventory").matching(_OF_GROUP, patterns)
    if len(nodes) == 1 < len(hosts) and not groups.keys() >= set(patterns):
        raise NixlopsError(f"{_OF_GROUP} {named_pairs.leaves_one(nodes[0], len(hosts))}")
    return nodes


def of_play(task: Task) -> tuple[list[str], list[str]]:
    """All nodes, and those of them that `--limit` and `serial` leave."""
    group, playing = of_group(task, task.settings.group), task.play_hosts
    if task.settings.group == [GROUP]:  # a play of the user's own needs no group
        return list(dict.fromkeys([*group, *task.play.unlimited_hosts])), playing
    if not (nodes := list(filter(set(group).__contains__, playing))):
        raise NixlopsError(f"this play has no host of {_OF_GROUP} ({_group_name(task)})")
    return group, nodes


def _group_name(task: Task) -> str:
    return ",".join(task.settings.group)


def _matcher(task: Task, nodes: Sequence[str]) -> Matcher:
    return Matcher(nodes, {**_groups(task), GROUP: nodes}, _group_name(task))


def pairs(task: Task, nodes: Sequence[str]) -> Pairing:
    """With a host in the place of each group and pattern, once there are nodes."""
    written, matcher = task.settings.tests.pairs, _matcher(task, nodes)
    if isinstance(written, str) or not nodes:
        return written
    ends = [[matcher.matching("nixlops_pairs", [end]) for end in pair] for pair in written]
    return named_pairs.between(ends, is_alone=len(nodes) == 1)


def suspects(task: Task, nodes: Sequence[str]) -> list[str]:
    named = task.settings.tests.suspects
    return _matcher(task, nodes).matching("nixlops_suspects", named) if named else []


def sides(task: Task, nodes: Sequence[str]) -> Sides | None:
    """A side that is not given has all the other nodes."""
    kv = task.settings.tests.kv
    if not (nodes and kv and task.settings.tests.has_sides):
        return None
    matcher = _matcher(task, nodes)
    prefill, decode = (
        matcher.matching(f"nixlops_kv_{side}", patterns) if patterns else []
        for side, patterns in (("prefill", kv.prefill), ("decode", kv.decode))
    )
    named = {*prefill, *decode}
    others = [node for node in nodes if node not in named]
    found = Sides(prefill or others, decode or others)
    if len(nodes) > 1 and not (all(found) and len({*found.prefill, *found.decode}) > 1):
        raise NixlopsError(
            "nixlops_kv_prefill and nixlops_kv_decode leave no prefill node "
            "with another node to decode"
        )
    return found


def check(task: Task, inventory: Sequence[str], nodes: Sequence[str]) -> None:
    """As soon as the nodes are known."""
    if len(nodes) == 1 < len(inventory):
        narrowing = "serial" if task.play.is_serial else "--limit"
        raise NixlopsError(f"{narrowing} {named_pairs.leaves_one(nodes[0], len(inventory))}")
    pairs(task, inventory)
    sides(task, inventory)
