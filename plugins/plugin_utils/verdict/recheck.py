"""Whom `nixlops_pairs=suspects` would test after a run, and whether it could."""

from dataclasses import replace

from ..model.results import Results

RECHECK = "run with nixlops_pairs=suspects"
_RUN_AGAIN = "run again"


def suspects(results: Results) -> list[str]:
    findings = (finding for finding in results.findings if finding.kind != "diagnosis")
    return list(dict.fromkeys(node for finding in findings for node in finding.nodes))


def healthy(results: Results) -> list[str]:
    passed = {node for test in results.tests if test.passed for node in test.nodes}
    return sorted(passed.difference(suspects(results)))


def obstacle(results: Results) -> str | None:
    of_all = (f for f in results.findings if f.kind in ("cluster", "rail", "intermittent"))
    if any(not finding.nodes for finding in of_all):
        return "found a fault on all nodes"
    if any(pattern.status == "fail" for pattern in results.load.values()) and not any(
        test.failed for test in results.tests
    ):
        return "found a fault that shows only under load"
    if any(finding.kind == "target" for finding in results.findings):
        return "missed its target where no node was at fault"
    if not suspects(results):
        return "names no node"
    return None if healthy(results) else "has no healthy node to test against"


def advise(results: Results, is_run: bool, proviso: str) -> None:
    """Leave no next step that would be refused."""
    advice = RECHECK + proviso if is_run and not obstacle(results) else _RUN_AGAIN
    results.findings = [
        replace(finding, next_step=finding.next_step and finding.next_step.replace(RECHECK, advice))
        for finding in results.findings
    ]
