"""From what LLDP says of each NIC to the leaf of each rail."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from .leaves import Leaf, agreed, joined
from .wiring import Wiring

SOURCE = "LLDP"
_FACTORY_NAMES = ("", "localhost", "cumulus", "sonic", "switch")
_Chassis = tuple[str, str]  # name and id
_Ends = frozenset[_Chassis]  # of a NIC's cables: several for a bond


def _host(name: str) -> str:
    return name.partition(".")[0].lower()


def _of_rails(node: Wiring, is_node: Callable[[str], bool]) -> list[list[_Ends]]:
    # A host that forwards, or has a bridge, announces itself as a switch does.
    heard = {
        nic: frozenset((c["name"], c["id"]) for c in own if not is_node(c["name"]))
        for nic, own in node.inspection["facts"].get("lldp", {}).items()
    }
    any_for_tcp = [*heard.keys() & node.interfaces, *node.cabled_interfaces]
    return [
        [heard.get(nic, frozenset()) for nic in (any_for_tcp if nics is None else nics)]
        for nics in node.nics
    ]


def _leaves(every: Iterable[_Ends]) -> dict[_Ends, Leaf]:
    """Switches that share most of their nodes are one leaf, also for one that lacks a cable."""
    distinct = Counter(filter(None, every))
    namesakes = Counter(name for name, _ in set().union(*distinct))
    bonds = defaultdict(list)
    for ends in distinct:
        for chassis in ends if len(ends) > 1 else ():
            bonds[chassis].append(ends)

    def shown(name: str, identity: str) -> str:
        is_telling = namesakes[name] == 1 and _host(name) not in _FACTORY_NAMES
        return name if is_telling else f"{name} ({identity})" if name else identity

    found = {}
    for ends, count in distinct.items():
        wider = [bond for bond in bonds[min(ends)] if ends < bond and distinct[bond] >= count]
        whole = sorted(wider[0] if len(wider) == 1 else ends)
        names = (shown(*chassis) for chassis in whole)
        found[ends] = Leaf(SOURCE, joined(names), joined(identity for _, identity in whole))
    return found


def of_nodes(nodes: Collection[Wiring]) -> dict[str, list[Leaf | None]]:
    whole = {node.name.lower() for node in nodes}.difference(_FACTORY_NAMES)
    either = whole.union(map(_host, whole))

    def is_node(name: str) -> bool:
        return name.lower() in either or _host(name) in whole

    rails = {node.name: _of_rails(node, is_node) for node in nodes}
    leaves = _leaves(ends for own in rails.values() for rail in own for ends in rail)
    return {name: [agreed(map(leaves.get, rail)) for rail in own] for name, own in rails.items()}
