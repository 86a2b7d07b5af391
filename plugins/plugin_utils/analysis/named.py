"""What a run says of the suspects that the user has named. Their peers are only the means."""

from collections.abc import Iterator

from ..model.records import Suspects
from ..model.results import Results
from ..model.text import listed
from ..store.folder import RunFolder


def _named(run: RunFolder) -> Suspects | None:
    suspects = run.info.get("suspects")
    return suspects if suspects and suspects.get("are_named") else None


def unfit_peers(run: RunFolder) -> list[str]:
    """Those that failed preflight, where the others did without them."""
    suspects = _named(run)
    if not (suspects and (plan := run.plan)):
        return []
    planned = {node["name"] for node in plan["nodes"]}
    return [peer for peer in suspects["healthy"] if peer not in planned]


def _verdicts(suspects: Suspects, results: Results) -> Iterator[str]:
    findings = [finding for finding in results.findings if finding.kind != "diagnosis"]
    blamed = {node for finding in findings for node in finding.nodes}
    is_judged = results.status != "error" and all(finding.nodes for finding in findings)
    sound = [peer for peer in suspects["healthy"] if peer not in blamed]
    cleared: list[str] = []
    others: list[str] = []
    for node in suspects["nodes"]:
        own = [t for t in results.tests if node in t.nodes and blamed.isdisjoint(t.nodes)]
        has_passed = any(test.passed for test in own) and not any(test.failed for test in own)
        (cleared if is_judged and has_passed else others).append(node)
    if cleared:
        met = {node for test in results.tests if test.passed for node in test.nodes}
        yield f"Passed against {listed(filter(met.__contains__, sound))}: {listed(cleared)}."
    if others:
        yield f"Not passed: {listed(others)}."


def coverage(run: RunFolder, results: Results) -> Iterator[str]:
    for peer in unfit_peers(run):
        yield f"{peer} could not serve as a peer: {'; '.join(run.problems(peer))}."
    if (suspects := _named(run)) and results.tests:
        yield from _verdicts(suspects, results)
