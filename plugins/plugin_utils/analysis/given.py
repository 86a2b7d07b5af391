"""Judge whatever a user points at: one run folder, or loose logs."""

from collections.abc import Sequence
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ..model.records import Baseline
from ..model.results import Results
from ..settings.criteria import Criteria
from ..store import runs
from ..store.folder import RunFolder
from ..verdict.baseline import snapshot
from .from_logs import analyze_logs
from .from_run import Overrides, analyze_run


def run_at(paths: Sequence[Path]) -> RunFolder | None:
    return RunFolder(paths[0]) if len(paths) == 1 and RunFolder(paths[0]).exists() else None


def analyze(paths: Sequence[Path], overrides: Overrides) -> Results:
    run = run_at(paths)
    if run is None:
        return analyze_logs(paths, overrides)
    try:
        return analyze_run(run, overrides)
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise NixlopsError(f"the run folder {run.path} is damaged: {error!r}") from error


def load_baseline(path: Path, criteria: Criteria) -> Baseline:
    if not path.exists():
        raise NixlopsError(f"the baseline {path} does not exist")
    path = runs.last_measured(path)
    results = analyze([path], Overrides())
    if not run_at([path]):
        results.run_id = path.name
    return snapshot(results, criteria)
