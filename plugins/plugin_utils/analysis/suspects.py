"""The nodes that a run on suspects tests, and their healthy peers."""

from collections.abc import Sequence
from pathlib import Path

from ...module_utils.contract.pairing import spread
from ...module_utils.errors import NixlopsError
from ..model.records import Suspects
from ..store import runs
from ..store.files import read_json
from ..store.folder import RunFolder
from ..verdict import recheck
from .from_run import analyze_run

_PEERS = 4  # one more than it takes, since any may fail preflight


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
    named = {node for f in findings if f.kind in ("node", "switch") for node in f.nodes}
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


def _standing(output_dir: Path) -> tuple[set[str], set[str]]:
    """The nodes that passed a test of the last run, and those that its findings name."""
    run = runs.last_benchmark(output_dir)
    stored = read_json(run.path / "results.json") if run else None
    tests, findings = (stored["tests"], stored["findings"]) if stored else ((), ())
    passed = (test for test in tests if test["status"] == "pass")
    return (
        {test[role] for test in passed for role in ("initiator", "target")},
        {node for f in findings if f["kind"] != "diagnosis" for node in f["nodes"]},
    )


def with_peers(named: list[str], nodes: Sequence[str], output_dir: Path) -> Suspects:
    """A neighbour, which likely shares a switch, and others from all over the inventory."""
    place = nodes.index(named[0])
    others = [node for node in (*nodes[place:], *nodes[:place]) if node not in named]
    if not others:
        raise NixlopsError("nixlops_suspects leaves no node as a peer; run without it")
    passed, doubted = _standing(output_dir)
    clear = [node for node in others if node not in doubted] or others
    peers: list[str] = []
    for alike in ([n for n in clear if n in passed], [n for n in clear if n not in passed]):
        count = min(_PEERS - len(peers), len(alike))
        peers += [alike[number] for number in spread(range(len(alike)), count)]
    return Suspects(run_id="", nodes=named, links=[], healthy=peers, are_named=True)
