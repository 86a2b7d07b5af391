"""The tests of an elastic run, and its findings, from their logs."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ...module_utils.contract import schedule
from ...module_utils.contract.masking import shown
from ...module_utils.contract.schedule import Plan, Test
from ...module_utils.errors import NixlopsError
from ...module_utils.logs.parser import parse_lines
from ..model.results import Elastic, Finding, RankResult, TestResult
from ..model.text import listed
from ..results import elastic_trace as trace
from ..results.attempts import STREAMS, gaps
from ..results.elastic_judge import Judge
from ..store.files import read_json
from ..store.folder import RunFolder
from ..verdict.inquiry import CUT_SHORT
from .coverage import reservations

_LABELS = {
    "drill": "the probe's drill",
    "nvlink": "nixl_ep over NVLink",
    "rdma": "nixl_ep over RDMA",
}
_DRILL_NOTE = "the probe's drill: plain NIXL writes, not an expert-parallel result"
_UNVALIDATED = "this version of NIXL's test has no validation flag; its log alone is judged"


def _lines(files: Iterable[Path]) -> Iterator[str]:
    for path in files:
        try:
            with path.open(encoding="utf-8", errors="replace") as log:
                yield from log
        except OSError as error:
            raise NixlopsError(f"cannot read {path.name}: {error.strerror}") from error


def _first_and_last_words(path: Path | None) -> str:
    said = [line.strip() for line in _lines([path] if path else []) if line.strip()]
    quoted = dict.fromkeys(filter(None, [parse_lines(said).marked_error, *said[-1:]]))
    return "".join(f": {line[:300]}" for line in quoted)


def _is_required(run: RunFolder, test: Test, lacking: str) -> str | None:
    """The variable that forbids a skip."""
    if lacking == "ports":
        expected = run.inspection(test.initiator)["fabric"]["expect_rdma"]
        return "nixlops_expect_rdma" if expected else None
    return "nixlops_elastic_require_ep" if run.info["elastic"]["requires_ep"] else None


def _read(run: RunFolder, test: Test, result: TestResult) -> None:
    folder, options = run.attempt_dir(test.id, 1), test.case["options"]
    record = read_json(folder / "rank0.json", {})
    files = {s: folder / f"rank0.{s}" for s in STREAMS if (folder / f"rank0.{s}").exists()}
    seen, code = trace.read(_lines(files.values())), record.get("exit_code")
    abandoned = [read_json(path) for path in folder.glob("abandoned-*")]
    sizes = {stream: path.stat().st_size for stream, path in files.items()}
    incomplete = [entry["reason"] for entry in abandoned] + list(gaps("the test", record, sizes))
    logs = ["/".join(path.parts[-4:]) for path in files.values()]
    command = seen.command or record.get("command", [])
    env = shown(record.get("env", {}))
    result.ranks = [RankResult(test.initiator, None, code, command, logs, env)]
    if seen.lack and code == 0 and not incomplete:
        variable = _is_required(run, test, seen.lack[0])
        result.status = "failed" if variable else "skipped"
        result.reasons = [seen.lack[1] + (f", and {variable} is set" if variable else "")]
        result.ranks = result.ranks if variable else []
        return
    result.seconds = record.get("seconds")
    judge = Judge(options["phases"], seen)
    result.elastic = Elastic(
        kind=options["kind"],
        label=_LABELS[options["kind"]],
        plan=options["plan"],
        planned_kills=judge.planned_kills,
        sigterm_exits=seen.sigterm_exits,
        phases=list(judge.figures()),
        timeline=judge.timeline(),
    )
    ending = []
    if code and not (seen.errors or abandoned):
        ending = [
            f"the test ended with exit code {code}{_first_and_last_words(files.get('stderr'))}"
        ]
    # Before any rank has begun, that none did says nothing.
    faults = judge.faults() if seen.lives or not (seen.errors or ending or incomplete) else []
    result.reasons = [*seen.errors, *faults, *incomplete, *ending]
    result.notes = [_DRILL_NOTE] if options["kind"] == "drill" else []
    result.notes += [] if seen.validates else [_UNVALIDATED]
    if any(entry["timed_out"] for entry in abandoned):
        result.status = "timeout"
    elif not result.reasons:
        result.status = "pass"


def _result(run: RunFolder, test: Test, versions: dict[str, str]) -> TestResult:
    options = test.case["options"]
    is_drill = options["kind"] == "drill"
    result = TestResult(
        id=test.id,
        status="skipped" if test.skip else "failed",
        initiator=test.initiator,
        backend="UCX",
        op_type="WRITE" if is_drill else None,
        initiator_seg_type=options["memory"],
        engine="probe" if is_drill else "nixl_ep",
        engine_version=versions[test.initiator] if is_drill else None,
        case=test.case["name"],
        reasons=[test.skip or "the test did not run"],
    )
    try:
        if run.attempt_dir(test.id, 1).is_dir():
            _read(run, test, result)
    except NixlopsError as error:
        result.status, result.reasons = "failed", [str(error)]
    return result


def tests(run: RunFolder, plan: Plan) -> list[TestResult]:
    versions = {node["name"]: node["engine_version"] for node in plan["nodes"]}
    return [_result(run, test, versions) for test in schedule.all_tests(plan)]


def coverage(run: RunFolder, tests: list[TestResult]) -> Iterator[str]:
    for kind, label in _LABELS.items():
        nodes = {str(t.initiator) for t in tests if t.elastic and t.elastic.kind == kind}
        where = f"ran on {len(nodes)} of {len(run.info['inventory'])} node(s)"
        yield f"{label.replace('the', 'The', 1)} {where if nodes else 'did not run'}."
    yield "Each node ran by itself: fabric not tested, and speed not judged."
    yield from reservations(run.all_checks)


def findings(tests: list[TestResult]) -> Iterator[Finding]:
    """No node is to be drained for these: the fault may lie in NIXL, or in the plan."""
    failures: dict[tuple[str, str], list[str]] = {}
    for test in tests:
        if test.failed and test.ranks and CUT_SHORT not in test.reasons:
            failures.setdefault((test.case, test.reasons[0]), []).append(str(test.initiator))
    for (case, reason), nodes in failures.items():
        step = f"read the log of {case} on {listed(nodes)} in report.html"
        yield Finding("node", nodes, f"{case}: {reason}", step)
