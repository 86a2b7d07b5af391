"""What a preflight or a plan has found."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.forecast import Forecast
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Finding, RunStatus
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder

from .following import Outcome
from .judging import analyze


@dataclass
class Preflight:
    status: RunStatus  # fail: a node has failed it; error: something else is in the way
    findings: list[Finding]
    bad_nodes: list[str]
    checks: list[Check]
    forecast: Forecast | None  # None if no plan could be made
    path: Path | None  # a plan leaves no folder

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def to_dict(self) -> dict[str, Any]:
        """The forecast's figures lie at the top level. Without one they are None."""
        unknown = dict.fromkeys(figure.name for figure in fields(Forecast))
        return {
            **(self.forecast.to_dict() if self.forecast else unknown),
            "status": self.status,
            "passed": self.passed,
            "findings": list(map(asdict, self.findings)),
            "bad_nodes": self.bad_nodes,
            "checks": list(map(asdict, self.checks)),
            "path": self.path and str(self.path),
        }


def of_run(run: RunFolder, outcome: Outcome, is_check: bool) -> Preflight:
    results = analyze(run.path)
    # Of the other findings, one says that no test was executed, and none was meant to be.
    findings = [finding for finding in results.findings if finding.nodes]
    status: RunStatus = "fail" if findings else "pass"
    if not (findings or outcome.succeeded):
        cause = "it was stopped" if outcome.cancelled else outcome.failure
        status, findings = "error", [Finding("inconclusive", [], cause)]
    path = None if is_check else run.path
    return Preflight(status, findings, results.bad_nodes, run.all_checks, run.forecast, path)
