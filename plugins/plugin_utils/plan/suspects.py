"""The pairs that show whether a repair has worked."""

from collections.abc import Collection
from itertools import cycle, islice

from ...module_utils.errors import NixlopsError
from ..model.records import Suspects

_PEERS = 3


def pairs(suspects: Suspects, present: Collection[str]) -> list[list[str]]:
    """Each suspect with a few healthy peers, and those with each other, for comparison."""
    nodes = [node for node in suspects["nodes"] if node in present]
    healthy = [node for node in suspects["healthy"] if node in present]
    if not nodes or not healthy:
        lacking = "healthy peer" if nodes else f"suspect ({', '.join(suspects['nodes'][:8])})"
        raise NixlopsError(f"no {lacking} of run {suspects['run_id']} is left to test; use all")
    turns = cycle(healthy)
    ends = [(node, peer) for node in nodes for peer in islice(turns, min(_PEERS, len(healthy)))]
    peers = list(dict.fromkeys(peer for _, peer in ends))
    ends += [(a, b) for a, b in zip(peers, peers[1:] + peers[:1], strict=True) if a != b]
    ends += [(a, b) for a, b in suspects["links"] if a in present and b in present]
    both_ways = (pair for a, b in ends for pair in ((a, b), (b, a)))
    return list(map(list, dict.fromkeys(both_ways)))
