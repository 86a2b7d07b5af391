"""A worker without a controller: it chooses its plan, judges its own ranks and prints results."""

from __future__ import annotations

import json
import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..contract import layout, schedule, share, user_files
from ..contract.layout import Access
from ..errors import NixlopsError
from ..etcd import server
from ..etcd.client import plain_access
from ..facts.node import NodeFacts, executable
from ..logs.contents import Row
from ..logs.judge import Process, judge
from ..logs.parser import parse_lines
from ..workspace import PREFIX, Workspace
from .main import Worker

NEEDS_ETCD = "this nixlbench needs an etcd, and the image has none"
_GOOD_OUTCOMES = {"ok", "measuring", "hangup"}
_SHOWN_LOG_LINES = 20


def _say(text: str) -> None:
    print(text, flush=True)


def _row_text(row: Row) -> str:
    size = f"block {row.block_size:>10} B  batch {row.batch_size:>4}"
    return f"    {size}  {row.bandwidth_gb_s or 0:10.4f} GB/s  {row.avg_latency_us or 0:12.1f} us"


class Report:
    """Reads the worker's records, and prints each test once it is over."""

    def __init__(self, node: str) -> None:
        self.passed: list[bool] = []
        self._node = node
        self._tests: dict[str, schedule.Test] = {}
        self._begin(None)

    def expect(self, part: schedule.Plan) -> None:
        self._tests = {test.id: test for test in share.own_tests(part)}

    def _begin(self, attempt: tuple[str, int] | None) -> None:
        self._attempt = attempt
        self._ranks: dict[int, dict[str, Any]] = defaultdict(lambda: {"stdout": "", "stderr": ""})
        self._given_up: list[str] = []

    def _judge(self, outcomes: set[str]) -> None:
        assert self._attempt is not None
        test = self._tests[self._attempt[0]]
        lines = {n: f"{r['stdout']}\n{r['stderr']}".splitlines() for n, r in self._ranks.items()}
        processes = [
            Process.recorded(f"rank {number}", parse_lines(lines[number]), rank)
            for number, rank in self._ranks.items()
        ]
        reasons, notes = judge(processes, test.case["effective"], self._node == test.initiator)
        reasons = self._given_up + reasons
        if not reasons and not outcomes <= _GOOD_OUTCOMES:
            reasons = ["the test failed on the other node; see its log"]
        self.passed.append(not reasons)
        _say(f"{test.case['name']}  {' to '.join(test.nodes)}: {'FAILED' if reasons else 'pass'}")
        tables = (table for process in processes for table in process.log.tables)
        for text in (*(_row_text(row) for t in tables for row in t.rows), *reasons, *notes):
            _say(f"    {text.strip()}")
        for number in lines if reasons else ():
            _say("\n".join(f"    {number}| {line}" for line in lines[number][-_SHOWN_LOG_LINES:]))

    def read(self, line: str) -> None:
        record = json.loads(line)
        if "test" in record and (record["test"], record["attempt"]) != self._attempt:
            self._begin((record["test"], record["attempt"]))
        if record["type"] == "rank":
            self._ranks[record["rank"]].update(record["fields"])
        elif record["type"] == "output":
            self._ranks[record["rank"]][record["stream"]] += record["text"]
        elif record["type"] == "abandoned":
            self._given_up.append(record["fields"]["reason"])
        elif record["type"] == "round":
            self._judge(set(record["outcomes"]))
        elif record["type"] == "end" and record["error"]:
            _say(f"ERROR: {record['error']}")


def _choose(candidates: list[layout.Candidate], facts: NodeFacts) -> schedule.Plan:
    nixlbench, probe = facts["nixlbench"], facts["probe"]
    for candidate in candidates:
        if candidate["flag"] in nixlbench["flags"]:
            return candidate["plan"]
    plan = candidates[-1]["plan"]
    broken = nixlbench["path"] and nixlbench["error"] and len(candidates) > 1
    if plan["engine"] != "probe" or broken:
        raise NixlopsError(nixlbench["error"] or "the image's nixlbench is too old for this suite")
    if not probe["wheel"]:
        raise NixlopsError(probe["error"] or f"{probe['python']} has no NIXL wheel")
    return plan


def _own_etcd(worker: Worker, plan: schedule.Plan) -> Access | None:
    """For a test within one container. Only nixlbench's etcd runtime needs one."""
    binary = shutil.which("etcd")
    if binary and plan["engine"] == "nixlbench":
        folder = Workspace(worker.workspace.path / f"{PREFIX}etcd")
        lifetime = schedule.time_limit(plan)
        return plain_access(server.start(folder, Path(binary), "127.0.0.1", None, lifetime))
    for case in plan["cases"]:
        if case["runtime"] == "etcd":
            raise NixlopsError(NEEDS_ETCD)
        case["rerun_runtime"] = case["rerun_runtime"] and "asio"
    return None


def run(worker: Worker, report: Report, start: layout.Start, facts: NodeFacts) -> int:
    settings = start["alone"]
    assert settings is not None
    plan = _choose(json.loads(Path(layout.CODE_DIR, layout.PLANS).read_text()), facts)
    if not settings["overwrites_files"]:
        user_files.check(start["node"], plan["cases"], facts["files"])
    plan = share.parts(plan, [start["node"]])[start["node"]]
    report.expect(plan)
    config = layout.Config(
        token=start["token"],
        node=start["node"],
        address=facts["address"],
        port_range=settings["port_range"],
        etcd=settings["etcd"] or _own_etcd(worker, plan),
        patience=layout.SILENCE_SECONDS,
        key=settings["key"],
        claim=None,
        finished=[],
    )
    stage = layout.Stage(
        plan=plan,
        executable=executable(facts, plan["engine"]),
        probe_packages=None,
        probe_module=None,
        install_dir=start["request"]["install_dir"],
        env=start["request"]["env"],
        secrets={},
        reads_config_file=False,
        is_held=False,
    )
    _say(f"Worker {start['node']}, engine {plan['engine']}. Waiting for etcd and the others.")
    worker.join(config, start["patience"])
    worker.measure(config, stage, await_peers=start["patience"])
    worker.spool.write("end", error=None)
    good, all_good = sum(report.passed), all(report.passed)
    _say("Speed is not judged. The run has passed only if every worker says PASS.")
    _say(f"{'PASS' if all_good else 'FAIL'}: {good} of this worker's {len(report.passed)} test(s)")
    return 0 if all_good else 1
