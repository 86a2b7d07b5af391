"""The pairs that show whether a repair has worked."""

from collections.abc import Collection
from itertools import cycle, islice

from ...module_utils.errors import NixlopsError
from ..model.records import Suspects
from ..model.text import listed

_PEERS = 3


def _lack(suspects: Suspects, of_peers: bool) -> str:
    lacking = "healthy peer" if of_peers else f"suspect ({listed(suspects['nodes'])})"
    if not suspects.get("are_named"):
        return f"no {lacking} of run {suspects['run_id']} is left to test; use all"
    return f"no {lacking} is left to test" + "; choose other peers with --limit" * of_peers


def pairs(suspects: Suspects, present: Collection[str]) -> list[list[str]]:
    """Each suspect with a few healthy peers, and those with each other, for comparison."""
    nodes = [node for node in suspects["nodes"] if node in present]
    healthy = [node for node in suspects["healthy"] if node in present]
    if not nodes or not healthy:
        raise NixlopsError(_lack(suspects, bool(nodes)))
    turns, count = cycle(healthy), len(healthy) if suspects.get("are_named") else _PEERS
    ends = [(node, peer) for node in nodes for peer in islice(turns, min(count, len(healthy)))]
    peers = list(dict.fromkeys(peer for _, peer in ends))
    ends += [(a, b) for a, b in zip(peers, peers[1:] + peers[:1], strict=True) if a != b]
    ends += [(a, b) for a, b in suspects["links"] if a in present and b in present]
    both_ways = (pair for a, b in ends for pair in ((a, b), (b, a)))
    return list(map(list, dict.fromkeys(both_ways)))
