"""Take out of a text all that points to a machine which a ticket is not about."""

import ipaddress
import re
from collections.abc import Collection, Iterator
from typing import Any

from ....module_utils.contract.names import slug
from ...store.folder import RunFolder

REMOVED = "[removed]"
_WORD = re.compile(r"[A-Za-z0-9]+")
_START, _END = "(?<![A-Za-z0-9])", "(?![A-Za-z0-9])"
# A run knows only one address of each node, so any other is taken for a stranger's.
_ADDRESS = re.compile(
    r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)"
    rf"|{_START}[0-9a-f]{{0,4}}(?::[0-9a-f]{{0,4}}){{2,7}}{_END}(?!\.\d)",
    re.IGNORECASE,
)
_URL = re.compile(r"(?<=://)[^\s\"',/]+")


def _is_address(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not address.is_unspecified


def _marks(run: RunFolder, node: str) -> Iterator[Any]:
    """All by which a run knows a node. Stored runs lack some of these facts."""
    facts: Any = (run.inspection(node) or {"facts": {}})["facts"]
    host = facts.get("system_info", {}).get("uname", "").split()[1:2]
    for name in (node, *host):
        yield from (name, name.lower(), name if _is_address(name) else name.partition(".")[0])
    yield from (slug(node), facts.get("address"), run.state(node).get("pod"))
    plates = facts.get("nameplates", {})
    gpus = facts.get("stack", {}).get("gpu_details", [])
    for part in (plates, *plates.get("ports", {}).values(), *gpus):
        yield from (part.get(key) for key in ("serial", "guid", "uuid"))


class Strangers:
    def __init__(self, run: RunFolder, involved: Collection[str], hosts: Collection[str]) -> None:
        """`hosts` are further ones that the texts may name."""
        info = run.info
        self._own = {mark for node in involved for mark in _marks(run, node) if mark}
        others = {*info["inventory"], *info["nodes"], *(run.cluster or {"nodes": ()})["nodes"]}
        marks = {mark for node in others.difference(involved) for mark in _marks(run, node)}
        marks |= {*hosts, info.get("login"), str(run.path.resolve().parent)}
        # Own ones are searched for too, since `gpu-1` is a part of `gpu-1-b`.
        self._words = {mark: set(_WORD.findall(mark)) for mark in filter(None, marks | self._own)}

    def _unless_own(self, found: re.Match[str]) -> str:
        return found[0] if found[0] in self._own else REMOVED

    def _address(self, found: re.Match[str]) -> str:
        return self._unless_own(found) if _is_address(found[0]) else found[0]

    def remove_known(self, text: str) -> str:
        """For a path or an image, which must work: its registry may have an address."""
        words = set(_WORD.findall(text))  # one pattern for thousands of nodes would be slow
        present = [mark for mark, own in self._words.items() if own and own <= words]
        if not present:
            return text
        either = "|".join(map(re.escape, sorted(present, key=len, reverse=True)))
        return re.sub(f"{_START}(?:{either}){_END}", self._unless_own, text)

    def remove(self, text: str) -> str:
        return self.remove_known(_ADDRESS.sub(self._address, _URL.sub(REMOVED, text)))

    def are_named_in(self, text: str) -> bool:
        return self.remove_known(text) != text
