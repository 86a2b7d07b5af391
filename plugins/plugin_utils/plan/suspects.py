"""The pairs that show whether a repair has worked."""

from collections.abc import Collection
from itertools import cycle, islice
from pathlib import Path

from ...module_utils.errors import NixlopsError
from .. import runs
from ..results.from_run import analyze_run
from ..run_folder import RunFolder
from ..run_format import Suspects
from ..verdict import recheck

_PEERS = 3


def last_run(output_dir: Path) -> RunFolder:
    run = runs.last_benchmark(output_dir)
    if run is None:
        raise NixlopsError(f"nixlops_pairs is suspects, but {output_dir} holds no earlier run")
    return run


def of_run(earlier: RunFolder, with_rails: bool) -> Suspects:
    results = analyze_run(earlier)
    start = f"nixlops_pairs is suspects, but run {results.run_id}"
    if obstacle := recheck.obstacle(results):
        raise NixlopsError(f"{start} {obstacle}; use all or sample")
    if not with_rails and any(test.rail is not None for test in results.tests):
        raise NixlopsError(f"{start} tested each rail; set nixlops_rails again")
    findings = results.findings
    # A bad link would pass against any other peer.
    named = {node for finding in findings if finding.kind == "node" for node in finding.nodes}
    links = dict.fromkeys(
        (test.initiator, test.target)
        for test in results.tests + results.retests
        if test.failed and test.initiator and test.target and named.isdisjoint(test.nodes)
    )
    wavering = (f.nodes for f in findings if f.kind == "intermittent" and len(f.nodes) == 2)
    return Suspects(
        run_id=results.run_id,
        nodes=recheck.suspects(results),
        links=[*map(list, links), *wavering],
        healthy=recheck.healthy(results),
    )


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
