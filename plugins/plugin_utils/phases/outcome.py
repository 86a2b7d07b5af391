"""Tell the user's own playbook how the role `nixlops_full` has ended."""

import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..analysis.from_run import analyze_run
from ..model.results import Finding, Results
from ..report import terminal
from ..store.files import read_json, write_json
from ..store.folder import RunFolder
from ..task.task import Task


def defer_failures(task: Task) -> None:
    task.play.check_in_step()  # or each host would choose a note, and read another's
    task.result["note"] = str(task.play.private_dir / f"failure-{secrets.token_hex(8)}.json")


def _kept(task: Task) -> Path:
    return task.play.private_dir / "outcome.json"


def _outcome(status: str, summary: str, results: Results | None = None) -> dict[str, Any]:
    return {
        "status": status,
        "summary": summary,
        "findings": list(map(asdict, results.findings)) if results else [],
        "bad_nodes": results.bad_nodes if results else [],
    }


def _of_results(results: Results) -> dict[str, Any]:
    return _outcome(results.status, terminal.verdict_line(results), results)


def keep(task: Task, results: Results) -> None:
    """A step that fails can set no fact, so the verdict leaves its word for the next."""
    write_json(_kept(task), {task.opened["path"]: _of_results(results)})


def keep_unmeasured(task: Task, summary: str) -> None:
    write_json(_kept(task), {task.opened["path"]: _outcome("unmeasured", summary)})


def _without_verdict(path: str | None, cause: str) -> dict[str, Any]:
    results = analyze_run(RunFolder(Path(path))) if path else None
    if results and not results.passed:
        return _of_results(results)
    findings = [asdict(Finding("inconclusive", [], cause))]
    return _outcome("error", f"ERROR: {cause}") | {"findings": findings}


def tell(task: Task) -> None:
    failure = read_json(task.failure_note, {}) if task.failure_note else {}
    path = failure.get("path", task.opened.get("path"))
    refusal = task.play.variables.get("_nixlops_run", {}).get("msg")
    cause = str(failure.get("message") or refusal or "a task failed before the verdict")
    kept = read_json(_kept(task), {}).get(path)
    _kept(task).unlink(missing_ok=True)  # a run that has measured nothing can be opened again
    outcome = kept or _without_verdict(path, cause)
    task.result["outcome"] = outcome | {"path": None if task.check_mode else path}
