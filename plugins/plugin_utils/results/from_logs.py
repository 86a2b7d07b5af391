"""Results for loose logs, which come without a plan and without exit codes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ...module_utils.logs.judge import SWEEP_FLAGS, Process, judge, shown_options
from ...module_utils.logs.parser import Log, Table, parse_files
from ...module_utils.workload import target_verifies
from ..run_folder import RunFolder
from .from_run import analyze_run
from .model import Finding, RankResult, Results, RunStatus, TestResult

_STREAM_ORDER = {".stdout": 0, ".out": 0, ".stderr": 1, ".err": 1}


@dataclass(frozen=True)
class _Source:
    name: str
    files: list[Path]
    log: Log


def _sources(files: Sequence[Path]) -> list[_Source]:
    """Files such as rank0.stdout and rank0.stderr are one process."""
    by_process: dict[Path, list[Path]] = {}
    for path in sorted(files, key=lambda path: _STREAM_ORDER.get(path.suffix, 0)):
        process = path.with_suffix("") if path.suffix in _STREAM_ORDER else path
        by_process.setdefault(process, []).append(path)
    return [_Source(str(name), own, parse_files(own)) for name, own in sorted(by_process.items())]


def _test(test_id: str, table: Table | None, sources: Sequence[_Source]) -> TestResult:
    options = shown_options(table) if table else {}
    reasons, notes = judge([Process(Path(s.name).name, s.log, None) for s in sources], options)
    roles = {source.log.role: source.log for source in reversed(sources) if source.log.role}
    if not table and len(reasons) == 1:
        said = [source for source in sources if source.log.last_line]
        reasons += [f"{Path(s.name).name} ends with: {s.log.last_line}" for s in said]
    doubts = []
    if not options.keys() >= set(SWEEP_FLAGS):
        doubts.append("the log has no configuration block, so missing rows cannot be noticed")
    if target_verifies(options) and "target" not in roles:
        doubts.append("only the target checks a WRITE, and its log is not given")
    return TestResult(
        id=test_id,
        status="failed" if reasons else "warn" if doubts else "pass",
        initiator=roles["initiator"].hostname if "initiator" in roles else None,
        target=roles["target"].hostname if "target" in roles else None,
        backend=options.get("backend"),
        op_type=options.get("op_type"),
        initiator_seg_type=options.get("initiator_seg_type"),
        target_seg_type=options.get("target_seg_type"),
        devices={role: log.device for role, log in roles.items() if log.device},
        engine="probe" if any(s.log.engine == "probe" for s in sources) else "nixlbench",
        reasons=reasons or doubts,
        notes=notes,
        rows=table.rows if table else [],
        ranks=[
            RankResult(s.log.hostname, s.log.role, None, [], list(map(str, s.files)))
            for s in sources
        ],
    )


def _tests(sources: Sequence[_Source]) -> Iterator[TestResult]:
    """A test for each table. A log without one may belong to any of them, so it counts for all."""
    others = [source for source in sources if not source.log.tables]
    for source in sources:
        for number, table in enumerate(source.log.tables, start=1):
            test_id = source.name if len(source.log.tables) == 1 else f"{source.name}#{number}"
            own = replace(source, log=replace(source.log, tables=[table]))
            yield _test(test_id, table, [own, *others])
    # A healthy target prints no table and no last word, so its log alone proves nothing.
    only_targets = all(s.log.role == "target" and not s.log.failures for s in sources)
    if len(others) == len(sources) and not only_targets:
        yield _test(sources[0].name, None, sources)


def _groups(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The files that were named, and the files of each folder."""
    for path in paths:
        if not path.exists():
            raise NixlopsError(f"{path} does not exist")
    yield [path for path in dict.fromkeys(paths) if not path.is_dir()]
    for folder in filter(Path.is_dir, paths):
        for parent, subfolders, names in os.walk(folder):
            if RunFolder(Path(parent)).exists():
                raise NixlopsError(f"{parent} is a run folder; analyze one run at a time")
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            files = (Path(parent, name) for name in names if not name.startswith("."))
            yield [path for path in files if path.is_file()]


def analyze(paths: Sequence[Path]) -> Results:
    """The results of one run folder, or of loose logs."""
    if len(paths) == 1 and RunFolder(paths[0]).exists():
        try:
            return analyze_run(RunFolder(paths[0]))
        except (LookupError, TypeError, AttributeError) as error:
            raise NixlopsError(f"the run folder {paths[0]} is damaged: {error!r}") from error
    tests = [test for files in _groups(paths) for test in _tests(_sources(files))]
    status: RunStatus = "fail" if any(test.failed for test in tests) else "pass"
    findings = []
    if not tests:
        status = "error"
        message = "no initiator's log is given; a target prints no table, even when all is well"
        findings.append(Finding("inconclusive", [], message))
    coverage = ["Judged from logs alone: no exit codes and no line rate are known."]
    return Results("logs", status, tests[0].engine if tests else None, tests, findings, coverage)
