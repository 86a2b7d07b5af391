"""Read a planned test's result from the files of its last attempt."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

from ...module_utils.contract.masking import Secrets, may_be_shown, shown
from ...module_utils.contract.names import slug
from ...module_utils.contract.schedule import Plan, Test
from ...module_utils.contract.workload import STORAGE_BACKENDS
from ...module_utils.errors import NixlopsError
from ...module_utils.logs.judge import Process, judge
from ..model.records import Fabric
from ..model.results import RankResult, TestResult
from ..store import forks
from ..store.files import read_json
from ..store.folder import RunFolder, attempt_place
from . import diagnosis, flows, hand_over, paths
from .capacity import Ports
from .log_files import parse_stored

STREAMS = ("stdout", "stderr")
Record = dict[str, Any]


def gaps(name: str, record: Record, sizes: Mapping[str, int]) -> Iterator[str]:
    """`sizes` are those of its logs, by stream."""
    if not record:
        yield f"{name} did not start"
    elif record.get("exit_code") is None:
        yield f"{name} has no exit code"
    elif record["truncated"]:
        yield f"{name} wrote more output than is kept"
    elif any(size != sizes.get(stream, 0) for stream, size in record["bytes"].items()):
        yield f"the log of {name} is not as the worker recorded it"
    if record.get("stopped_by") and record.get("exit_code"):
        yield f"{name} was stopped"


def secrets_of(records: Iterable[Record]) -> Secrets:
    """A stored record may hold values in the clear that are not to be shown."""
    env = (entry for record in records for entry in record.get("env", {}).items())
    return Secrets({value: value for name, value in env if not may_be_shown(name, value)})


def _mask(result: TestResult, records: list[Record]) -> None:
    secrets = secrets_of(records)
    result.reasons = list(map(secrets.mask, result.reasons))
    result.error = result.error and secrets.mask(result.error)


class Attempts:
    def __init__(self, run: RunFolder, plan: Plan, expect_rdma: bool | None) -> None:
        self._root = str(run.path)
        self._engine = plan["engine"]
        self._nodes = {node["name"]: node for node in plan["nodes"]}
        self.ports: dict[str, Ports] = {}
        self.fabrics: dict[str, Fabric] = {}
        for name in self._nodes:
            inspection = run.inspection(name)
            self.ports[name] = Ports.of(inspection["facts"])
            self.fabrics[name] = inspection["fabric"]
        self._paths = paths.Paths(plan, self.ports, self.fabrics, expect_rdma)
        self._environments: dict[tuple[Any, ...], dict[str, str]] = {}

    def _rank(self, test: Test, rank: int, record: Record, logs: list[str]) -> RankResult:
        # Shared, since a large run has a quarter of a million of these.
        env = record.get("env", {})
        if (key := tuple(env.items())) not in self._environments:
            self._environments[key] = shown(env)
        return RankResult(
            test.node_of(rank),
            test.case["roles"][rank],
            record.get("exit_code"),
            list(map(sys.intern, record.get("command", []))),
            logs,
            self._environments[key],
        )

    def _read(self, test: Test, result: TestResult, present: list[str]) -> None:
        place = attempt_place(result.id, result.attempt)
        folder = f"{self._root}/{place}"

        def stored(name: str) -> Record:
            return cast(Record, read_json(f"{folder}/{name}")) if name in present else {}

        processes, records = [], []
        flaws: list[str] = []
        course = stored(f"flow-{slug(test.initiator)}.json") if test.pattern else {}
        for rank, role in enumerate(test.case["roles"]):
            name = f"rank {rank} on {test.node_of(rank)}"
            record = stored(f"rank{rank}.json")
            files = {s: file for s in STREAMS if (file := f"rank{rank}.{s}") in present}
            log, sizes = parse_stored([f"{folder}/{file}" for file in files.values()])
            places = [f"{place}/{file}" for file in files.values()]
            result.ranks.append(self._rank(test, rank, record, places))
            if test.pattern:
                record, log = flows.until_stop(course, role, record, log)
            processes.append(Process.recorded(name, log, record))
            records.append(record)
            flaws += gaps(name, record, dict(zip(files, sizes, strict=True)))
            if log.role not in (None, role) or (rank and log.tables):
                flaws.append(f"{name} did not take its place as {role}")
            if test.target:
                names = [
                    *result.devices.get(role, "").split(","),
                    *paths.named(test, record).split(","),
                ]
                result.devices[role] = ",".join(dict.fromkeys(filter(None, names)))
        first = processes[0].log
        result.runtime, result.seconds = records[0].get("runtime"), records[0].get("seconds")
        result.rows = first.tables[0].rows if first.tables else []
        abandoned = [stored(name) for name in sorted(present) if name.startswith("abandoned-")]
        for node in test.nodes:
            if counted := stored(f"counters-{slug(node)}.json"):
                result.counters[node] = counted
        causes, consequences = (
            [entry["reason"] for entry in abandoned if entry["consequence"] == kind]
            for kind in (False, True)
        )
        reasons, result.notes = judge(processes, test.case["effective"])
        if result.kv and not reasons:
            reasons += hand_over.flaws(test, first.timings)
        started = any(rank.command for rank in result.ranks)
        details = [*reasons, *consequences, *flaws] if started or not abandoned else []
        result.reasons = list(dict.fromkeys([*causes, *details] or consequences))
        if any(entry["timed_out"] for entry in abandoned):
            result.status = "timeout"
        elif not result.reasons:
            result.status = "pass"
            result.notes += flows.notes(course, test, result.rows[0])
        logs = ((p.name, test.node_of(rank), p.log) for rank, p in enumerate(processes))
        diagnosis.read_logs(result, logs)
        if result.failed:
            _mask(result, records)
        if result.passed and test.target:
            devices = self._paths.prove(test, result, records, [p.log for p in processes])
            if result.kv and first.timings:
                hand_over.measure(test, result, first.timings, devices)

    def _last_attempt(self, test_id: str) -> tuple[int, list[str] | None]:
        """Its number, and the names of its files. Path objects would double the time."""
        first, second = (f"{self._root}/{attempt_place(test_id, number)}" for number in (1, 2))
        try:
            names = os.listdir(first)  # noqa: PTH208
            return (2, os.listdir(second)) if os.access(second, os.F_OK) else (1, names)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return 1, None

    def result(self, test: Test) -> TestResult:
        options = test.case["effective"]
        versions = dict.fromkeys(self._nodes[node]["engine_version"] for node in test.nodes)
        result = TestResult(
            id=test.id,
            status="skipped" if test.skip else "failed",
            initiator=test.initiator,
            target=test.target,
            backend=options["backend"],
            op_type=options["op_type"],
            initiator_seg_type=options["initiator_seg_type"],
            target_seg_type=options["target_seg_type"] if test.target else None,
            engine=self._engine,
            engine_version=" and ".join(versions),
            case=test.case["name"],
            rail=test.rail,
            rails_at_once=test.rails_at_once,
            round=test.round,
            is_storage=options["backend"] in STORAGE_BACKENDS,
            kv=hand_over.planned(test) if "kv" in options else None,
        )
        result.attempt, present = (1, None) if test.skip else self._last_attempt(result.id)
        if present is None:
            result.reasons = [test.skip or "the test did not run"]
            return result
        try:
            self._read(flows.first_row_only(test) if test.pattern else test, result, present)
        except NixlopsError as error:
            result.status, result.reasons, result.ranks = "failed", [str(error)], []
        if result.attempt == 2:
            result.notes.append(
                "run again, since ASIO aborted the first attempt; its logs are kept"
            )
        return result

    def _of_initiator(self, tests: list[Test]) -> tuple[list[TestResult], paths.Choices]:
        return list(map(self.result, tests)), self._paths.choices[tests[0].initiator]

    def results(self, tests: Sequence[Test]) -> list[TestResult]:
        """What a test shows can depend on earlier ones, but only on those of its initiator."""
        by_initiator: dict[str, list[Test]] = defaultdict(list)
        for test in tests:
            by_initiator[test.initiator].append(test)
        read = {}
        with forks.mapped(self._of_initiator, [*by_initiator.values()], len(tests)) as outcomes:
            for node, (results, choices) in zip(by_initiator, outcomes, strict=True):
                read[node], self._paths.choices[node] = iter(results), choices
        return [next(read[test.initiator]) for test in tests]
