"""Hold `nixlops_switch` against the rails and NICs that a node has."""

import re
from collections.abc import Collection, Mapping

from ...module_utils.errors import NixlopsError
from ..model.text import listed, suggestion
from .leaves import Leaf, agreed
from .wiring import Wiring

SOURCE = "nixlops_switch"


def _refusal(node: Wiring, what: str) -> NixlopsError:
    return NixlopsError(f"{SOURCE} of {node.name} {what}")


def _nics(node: Wiring, key: str) -> list[str]:
    known = node.known
    alike = (nics for name, nics in known.items() if name.lower() == key.lower())
    return known.get(key) or next(alike, [])


def _rail(node: Wiring, key: str) -> int | None:
    found = re.fullmatch(r"(?:rail[-_]?)?([0-9]{1,9})", key, re.IGNORECASE)
    if found and int(found[1]) >= (count := node.possible_rails):
        has = f"rails 0 to {count - 1}" if count > 1 else "only rail 0"
        raise _refusal(node, f"names rail {key}, and the node has {has}; see nixlops_rails")
    return int(found[1]) if found else None


def _resolved(
    node: Wiring, stated: Mapping[str, Leaf], on_others: Collection[str]
) -> dict[int | str, Leaf]:
    """By rail and by NIC."""
    # A port that has fallen off the bus is a finding of the run, and no mistake of the user's.
    may_be_lost = on_others if any(rail.get("missing") for rail in node.rails) else ()
    found: dict[int | str, Leaf] = {}
    for key, leaf in stated.items():
        places: list[int | str] = [*_nics(node, key)]
        if not places and (rail := _rail(node, key)) is not None:
            places = [rail]
        if not places and key.lower() not in may_be_lost:
            hint = suggestion(key, node.known) or f"; it has {listed(node.known) or 'none'}"
            raise _refusal(node, f"names the NIC {key}, which the node lacks{hint}")
        for place in places:
            if (other := found.setdefault(place, leaf)) != leaf:
                raise _refusal(node, f"puts {key} on both {other.name} and {leaf.name}")
    return found


def _of_rails(node: Wiring, found: Mapping[int | str, Leaf]) -> list[Leaf | None]:
    numbered = [leaf for place, leaf in found.items() if isinstance(place, int)]
    leaves = []
    for number, nics in enumerate(node.nics):
        by_nic = agreed(found.values() if nics is None else map(found.get, nics))
        by_number = found.get(number) if node.rails else agreed(numbered)
        if node.rails and by_nic and by_number and by_nic != by_number:
            raise _refusal(node, f"puts rail {number} on both {by_number.name} and {by_nic.name}")
        leaves.append(by_nic or by_number)
    return leaves


def of_nodes(nodes: Collection[Wiring]) -> dict[str, list[Leaf | None]]:
    """The leaf of each rail, for the nodes that have the variable."""
    spellings: dict[str, Leaf] = {}

    def leaf(name: str) -> Leaf:
        """Like host names, Leaf1 and leaf1 are one."""
        return spellings.setdefault(name.casefold(), Leaf(SOURCE, name))

    every_nic = {name.lower() for node in nodes for name in node.known}
    found: dict[str, list[Leaf | None]] = {}
    for node in nodes:
        stated = node.inspection["fabric"].get("switch")
        if isinstance(stated, dict):
            leaves = {key: leaf(name) for key, name in stated.items()}
            found[node.name] = _of_rails(node, _resolved(node, leaves, every_nic))
        elif stated:
            found[node.name] = [leaf(stated)] * len(node.nics)
    return found
