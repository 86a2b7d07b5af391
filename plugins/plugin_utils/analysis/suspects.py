"""The pairs that show whether a repair has worked."""

from pathlib import Path

from ...module_utils.errors import NixlopsError
from ..model.records import Suspects
from ..store import runs
from ..store.folder import RunFolder
from ..verdict import recheck
from .from_run import analyze_run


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
