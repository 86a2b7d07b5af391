"""Results as a pure function of a run folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...module_utils import schedule
from ...module_utils.errors import NixlopsError
from ...module_utils.logs.judge import Process, judge
from ...module_utils.logs.parser import parse_files
from ...module_utils.schedule import Plan, Test
from ..report.checks import reservations
from ..run_folder import RunFolder, read_json
from .model import Finding, RankResult, Results, RunStatus, TestResult

STREAMS = ("stdout", "stderr")


def _gaps(name: str, record: dict[str, Any], files: dict[str, Path]) -> Iterator[str]:
    if not record:
        yield f"{name} did not start"
    elif record.get("exit_code") is None:
        yield f"{name} has no exit code"
    elif record["truncated"]:
        yield f"{name} wrote more output than is kept"
    elif any(
        size != (files[stream].stat().st_size if stream in files else 0)
        for stream, size in record["bytes"].items()
    ):
        yield f"the log of {name} is not as the worker recorded it"


def _read_attempt(run: RunFolder, test: Test, result: TestResult) -> None:
    folder = run.attempt_dir(test.id, result.attempt)
    processes = []
    gaps: list[str] = []
    for rank, role in enumerate(test.case["roles"]):
        name = f"rank {rank} on {test.node_of(rank)}"
        record = read_json(folder / f"rank{rank}.json", {})
        paths = {stream: folder / f"rank{rank}.{stream}" for stream in STREAMS}
        files = {stream: path for stream, path in paths.items() if path.exists()}
        log = parse_files(files.values())
        exit_code = record.get("exit_code")
        processes.append(Process.recorded(name, log, record))
        gaps += _gaps(name, record, files)
        if record.get("stopped_by") and exit_code:
            gaps.append(f"{name} was stopped")
        if log.role not in (None, role) or (rank and log.tables):
            gaps.append(f"{name} did not take its place as {role}")
        logs = [str(path.relative_to(run.path)) for path in files.values()]
        result.ranks.append(
            RankResult(test.node_of(rank), role, exit_code, record.get("command", []), logs)
        )
        chosen = [
            test.case["options"].get("device_list"),
            record.get("env", {}).get("UCX_NET_DEVICES"),
        ]
        if test.target:
            result.devices[role] = next(filter(None, chosen), "all")
        if rank == 0:
            result.runtime, result.seconds = record.get("runtime"), record.get("seconds")
            result.rows = log.tables[0].rows if log.tables else []
    abandoned = [read_json(path) for path in sorted(folder.glob("abandoned-*.json"))]
    causes, consequences = (
        [entry["reason"] for entry in abandoned if entry["consequence"] == kind]
        for kind in (False, True)
    )
    reasons, result.notes = judge(processes, test.case["effective"])
    started = any(rank.command for rank in result.ranks)
    details = [*reasons, *consequences, *gaps] if started or not abandoned else []
    result.reasons = list(dict.fromkeys([*causes, *details] or consequences))
    if any(entry["timed_out"] for entry in abandoned):
        result.status = "timeout"
    elif not result.reasons:
        result.status = "pass"


def _test_result(run: RunFolder, test: Test, engine: str, versions: dict[str, str]) -> TestResult:
    options = test.case["effective"]
    result = TestResult(
        id=test.id,
        status="skipped" if test.skip else "failed",
        initiator=test.initiator,
        target=test.target,
        backend=options["backend"],
        op_type=options["op_type"],
        initiator_seg_type=options["initiator_seg_type"],
        target_seg_type=options["target_seg_type"] if test.target else None,
        engine=engine,
        engine_version=" and ".join(dict.fromkeys(versions[node] for node in test.nodes)),
    )
    if test.skip or not run.attempt_dir(test.id, 1).is_dir():
        result.reasons = [test.skip or "the test did not run"]
        return result
    result.attempt = 2 if run.attempt_dir(test.id, 2).is_dir() else 1
    try:
        _read_attempt(run, test, result)
    except NixlopsError as error:
        result.reasons = [str(error)]
    if result.attempt == 2:
        result.notes.append("run again, since ASIO aborted the first attempt; its logs are kept")
    return result


def _coverage(run: RunFolder, plan: Plan, tests: list[TestResult]) -> Iterator[str]:
    total = len(run.info["inventory"])
    measured = [test for test in tests if test.rows]
    nodes = {node for test in measured for node in (test.initiator, test.target) if node}
    pairs = {(t.initiator, t.target) for t in measured if t.target not in (None, t.initiator)}
    if pairs:
        yield (
            f"Measured {len(nodes)} of {total} nodes "
            f"and {len(pairs)} of {total * (total - 1)} directed pairs."
        )
    else:
        yield f"Measured {len(nodes)} of {total} node(s), no pair of two: fabric not tested."
    by_network: dict[str, list[str]] = {}
    for node in plan["nodes"]:
        network = run.inspection(node["name"])["facts"]["network"]
        by_network.setdefault(network, []).append(node["name"])
    for aliases in by_network.values():
        if len(aliases) > 1:
            yield f"{', '.join(aliases)} are one machine: fabric not tested between them."
    without_gpus = [node["name"] for node in plan["nodes"] if not node["gpus"]]
    if without_gpus:
        where = "any node" if len(without_gpus) == len(plan["nodes"]) else ", ".join(without_gpus)
        yield f"VRAM tests skipped: no GPU in use on {where}."
    yield from reservations(run.checks)
    yield "No line rate is known: a pass means that the transfers completed, at whatever speed."


def analyze_run(run: RunFolder) -> Results:
    info, plan = run.info, run.plan
    problems = [(node, problem) for node in info["nodes"] for problem in run.problems(node)]
    nodes_by_message: dict[str, list[str]] = {}
    for node, problem in problems:
        nodes_by_message.setdefault(problem["message"], []).append(node)
    findings = [Finding("node", nodes, message) for message, nodes in nodes_by_message.items()]
    tests, coverage = [], []
    if plan and info.get("launched"):
        versions = {node["name"]: node["engine_version"] for node in plan["nodes"]}
        tests = [_test_result(run, t, plan["engine"], versions) for t in schedule.all_tests(plan)]
        coverage = list(_coverage(run, plan, tests))
    obstacle = info.get("error")
    if any(run.state(node).get("stopped") for node in info["nodes"]):
        obstacle = "the run was stopped before it had finished"
    if not any(test.passed or test.ranks for test in tests):
        obstacle = obstacle or "no test was executed"
    status: RunStatus = "fail" if problems or any(test.failed for test in tests) else "pass"
    if obstacle:
        findings.append(Finding("inconclusive", [], obstacle))
        status = "fail" if any(problem["faulty"] for _, problem in problems) else "error"
    return Results(
        info["run_id"], status, plan["engine"] if plan else None, tests, findings, coverage
    )
