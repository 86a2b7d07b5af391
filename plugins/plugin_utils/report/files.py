"""The files that hold a run's results. Each is written in pieces, since it can be very large."""

import contextlib
import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...module_utils.errors import NixlopsError
from ...module_utils.logs.contents import Row
from ..model.history import History
from ..model.kv_answer import Answer
from ..model.records import FORMAT
from ..model.results import Finding, Load, Results, TestResult, shallow
from ..model.text import table
from ..store.files import write_json, write_pieces, write_text
from ..store.folder import OUTPUTS, RunFolder
from ..store.sharing import without_collection
from ..verdict.kv_answers import measured
from ..verdict.rail_figures import digest
from . import kv_tables, kv_words, load, metrics, terminal, timeline, wording

_TEST_COLUMNS = (
    "id",
    "attempt",
    "status",
    "initiator",
    "target",
    "backend",
    "op_type",
    "initiator_seg_type",
    "target_seg_type",
    "engine",
    "engine_version",
)
_ROW_COLUMNS = [figure.name for figure in fields(Row)]
_SPEED_COLUMNS = ("expected_gb_s", "fleet_gb_s", "baseline_gb_s", "share", "retest_gb_s")
_PATH_COLUMNS = ("rail", "transport", "initiator_devices", "target_devices")
_FABRIC_COLUMNS = ("rails_at_once", "round", "initiator_switch", "target_switch", "counters")
_LOAD_COLUMNS = ("kind", "pattern", "load_gb_s", "line_gb_s", "floor")
_KV_PLANNED = (
    *("model", "dtype", "tokens", "page_tokens", "in_flight", "prefill", "decode"),
    *("prefill_tp", "decode_tp", "bytes_per_rank", "target_ms"),
)
_KV_MEASURED = (
    *("requests", "hand_over_ms", "tail_ms", "tail_percentile", "slowest_ms", "posting_share"),
    *("requests_per_second", "control_ms", "wire_ms", "wire_multiple", "retest_ms"),
)
_COLUMNS = (
    *(*_TEST_COLUMNS, *_ROW_COLUMNS, "message", *_PATH_COLUMNS, *_SPEED_COLUMNS),
    *(*_FABRIC_COLUMNS, *_LOAD_COLUMNS),
    *(f"kv_{name}" for name in (*_KV_PLANNED, *_KV_MEASURED)),
)
# By a load pattern's status: what a test would have in the CSV, and its outcome in JUnit.
_OF_LOAD = {
    "pass": ("pass", None),
    "fail": ("failed", "failure"),
    "not judged": ("warn", "skipped"),
}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_MARKS = {
    "results.json": rb'^\{\s+"format": \d+,\s+"run_id": ',
    "results.csv": f"^{','.join(_TEST_COLUMNS)},".encode(),
    "junit.xml": rb'<testsuite name="nixlops ',
    "report.html": rb"<title>[A-Z]+: nixlops ",
    "results.prom": rb"^# HELP nixlops_run_status ",
    "rails.json": rb'^\{"results_bytes": \d+, "digest": ',
    "history.json": rb'^\{\s+"format": \d+,\s+"runs": \[\s+\{"run_id": ',
    "history.html": rb"<title>History: nixlops</title>",
}
HISTORY = ("history.html", "history.json")
_to_json = json.JSONEncoder(allow_nan=False, check_circular=False, default=shallow).encode


def _json_pieces(value: Any, indent: str) -> Iterator[str]:
    inner = f"{indent} "
    if isinstance(value, Load | Answer):
        value = shallow(value)
    if isinstance(value, list) and value:
        yield from (f"{',' if n else '['}{inner}{_to_json(item)}" for n, item in enumerate(value))
        yield f"{indent}]"
    elif isinstance(value, dict) and any(isinstance(v, Load | list) for v in value.values()):
        for place, (name, part) in enumerate(value.items()):
            yield f"{',' if place else '{'}{inner}{_to_json(name)}: "
            yield from _json_pieces(part, inner)
        yield f"{indent}}}"
    else:
        yield _to_json(value)


def as_json(results: Results) -> Iterator[str]:
    """A line for each test, each flow and each finding."""
    yield from _json_pieces(results.document(), "\n")
    yield "\n"


def history_as_json(history: History) -> Iterator[str]:
    yield from _json_pieces({"format": FORMAT, **shallow(history)}, "\n")
    yield "\n"


def _as_text(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _hand_over_lines(test: TestResult, about: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The control has a kind of its own, so that its rate is not taken for the test's."""
    about = about | {f"kv_{name}": getattr(test.kv, name) for name in _KV_PLANNED}
    figures = {f"kv_{name}": getattr(test.kv, name) for name in _KV_MEASURED if measured(test)}
    speed = {column: getattr(test.speed, column) for column in _SPEED_COLUMNS if test.speed}
    of_control = {"kind": "control", "expected_gb_s": speed.pop("expected_gb_s", None)}
    # A test that has failed early may have the control's row alone.
    has_pages = bool(test.kv and test.kv.requests)
    yield about | (shallow(test.rows[0]) if has_pages else {}) | speed | figures
    yield from (about | shallow(row) | of_control for row in test.rows[has_pages:])


def _test_lines(test: TestResult, results: Results, **more: str) -> Iterator[dict[str, Any]]:
    about = {column: getattr(test, column) for column in _TEST_COLUMNS} | more
    about |= {column: getattr(test, column) for column in ("rail", "transport", "round")}
    about["message"] = "; ".join(test.reasons + test.notes)
    about["rails_at_once"] = test.rails_at_once
    about["counters"] = "; ".join(wording.counter_lines(test))
    for role in ("initiator", "target"):
        about[f"{role}_devices"] = test.devices.get(role)
        about[f"{role}_switch"] = results.switch_of(about[role], test.rail)
    if test.kv:
        yield from _hand_over_lines(test, about)
        return
    judged = test.speed and (test.speed.block_size, test.speed.batch_size)
    for row in test.rows:
        is_judged = (row.block_size, row.batch_size) == judged
        speed = {column: getattr(test.speed, column) for column in _SPEED_COLUMNS if is_judged}
        yield about | shallow(row) | speed
    if not test.rows:
        yield about


def _finding_name(finding: Finding) -> str:
    return ", ".join(finding.switches or finding.nodes) or "run"


def _csv_lines(results: Results) -> Iterator[dict[str, Any]]:
    for test in results.tests:
        yield from _test_lines(test, results, kind="test")
    for pattern, own in results.load.items():
        for flow in own.flows:
            yield from _test_lines(flow, results, kind="flow", pattern=pattern)
        yield {
            "id": f"load+{pattern}",
            "status": _OF_LOAD[own.status][0],
            "message": load.summary(pattern, own),
            "share": own.share,
            "kind": "load",
            "pattern": pattern,
            "load_gb_s": own.gb_s,
            "line_gb_s": own.line_gb_s,
            "floor": own.floor,
        }
    # A run can fail while every test passes.
    for finding in results.findings:
        if finding.kind != "diagnosis":
            name, text = f"{finding.kind}+{_finding_name(finding)}", terminal.finding_text(finding)
            yield {"id": name, "status": "failed", "message": text, "kind": "finding"}


def as_csv(results: Results) -> Iterator[str]:
    """A line for each row, each test without rows, each load pattern and each finding."""
    yield ",".join(_COLUMNS) + "\r\n"
    lines = _csv_lines(results)
    while some := list(islice(lines, 1000)):
        output, rows = io.StringIO(), (map(line.get, _COLUMNS) for line in some)
        csv.writer(output).writerows(
            [_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
        yield output.getvalue()


def _xml(element: ElementTree.Element) -> str:
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(element, encoding="unicode"))


def _junit_case(
    group: str, name: str, outcome: str | None, lines: list[str], seconds: float | None = None
) -> str:
    attributes = {"classname": f"nixlops.{group}", "name": name, "time": str(seconds or 0)}
    case = ElementTree.Element("testcase", attributes)
    if outcome:
        ElementTree.SubElement(case, outcome, message=lines[0])
    ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    return f"    {_xml(case)}\n"


def _load_lines(pattern: str, own: Load) -> list[str]:
    failed = (f"{flow.status}: {flow.id}: {wording.why(flow)}" for flow in own.flows if flow.failed)
    return [load.summary(pattern, own), *load.switch_lines(own), *failed]


def _figure_lines(test: TestResult) -> list[str]:
    if test.elastic:
        rows = table(list(timeline.rows(test.elastic)))
        return [timeline.title(test.elastic, test.initiator), *rows]
    if test.kv:
        kv = measured(test)
        legs = table(kv_tables.of_legs(kv)) if kv and kv.legs else []
        return [kv_words.of_test(kv), *legs] if kv else []
    return [f"{r.block_size} B x {r.batch_size}: {r.bandwidth_gb_s} GB/s" for r in test.rows]


def as_junit(results: Results) -> Iterator[str]:
    of_tests = ["failure" if t.failed else None if t.passed else "skipped" for t in results.tests]
    # A run can fail while every test passes, and a CI system must see that too.
    blame = "error" if results.status == "error" else "failure"
    of_findings = [None if finding.kind == "diagnosis" else blame for finding in results.findings]
    of_load = [_OF_LOAD[own.status][1] for own in results.load.values()]
    counts = Counter(of_tests + of_load + of_findings)
    suite = ElementTree.Element(
        "testsuite",
        name=f"nixlops {results.run_id}",
        tests=str(counts.total()),
        failures=str(counts["failure"]),
        errors=str(counts["error"]),
        skipped=str(counts["skipped"]),
    )
    yield '<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n'
    yield f"  {_xml(suite).removesuffix(' />')}>\n"
    for test, outcome in zip(results.tests, of_tests, strict=True):
        lines = [*test.reasons, *_figure_lines(test), *test.notes, *wording.counter_lines(test)]
        yield _junit_case(str(test.backend), test.id, outcome, lines, test.seconds)
    for (pattern, own), outcome in zip(results.load.items(), of_load, strict=True):
        yield _junit_case("load", pattern, outcome, _load_lines(pattern, own))
    for finding, outcome in zip(results.findings, of_findings, strict=True):
        text = terminal.finding_text(finding) if finding.kind == "switch" else finding.message
        lines = [text, *filter(None, [finding.next_step])]
        yield _junit_case(finding.kind, _finding_name(finding), outcome, lines)
    if results.kv:
        answer = ElementTree.Element("system-out")
        answer.text = "\n".join(kv_words.summary(results.kv))
        yield f"    {_xml(answer)}\n"
    yield "  </testsuite>\n</testsuites>\n"


def check_replaceable(folder: Path, names: Iterable[str] = OUTPUTS) -> None:
    """Of the files that are to be replaced, each must be one that nixlops has written."""
    for name in names:
        # A list of nodes has no mark of its own.
        marked = "results.json" if name == "bad-nodes.txt" else name
        head = b""
        with contextlib.suppress(OSError), (folder / marked).open("rb") as file:
            head = file.read(2048)
        if os.path.lexists(folder / name) and not re.search(_MARKS[marked], head):
            raise NixlopsError(f"{folder / name} is not from nixlops; choose another folder")


@without_collection()
def write_all(folder: Path, results: Results, run: RunFolder | None) -> None:
    """`run` holds the logs and the checks, unless the results are those of loose logs."""
    from . import page  # only here, since every step on every node imports this module

    with page.rendering(results, run) as pieces:
        write_pieces(folder / "results.csv", as_csv(results))
        write_pieces(folder / "junit.xml", as_junit(results))
        write_pieces(folder / "bad-nodes.txt", (f"{node}\n" for node in results.bad_nodes))
        write_pieces(folder / "report.html", pieces)
    by_rail = digest(results)
    if metrics.lack():
        (folder / "results.prom").unlink(missing_ok=True)  # it would be of other results
    else:
        write_text(folder / "results.prom", metrics.as_text(results, by_rail.figures, run))
    write_pieces(folder / "results.json", as_json(results))
    # By the size, a reader knows whether something else has written results.json since.
    size = (folder / "results.json").stat().st_size
    write_json(folder / "rails.json", {"results_bytes": size, "digest": shallow(by_rail)}, None)


def write_history(folder: Path, history: History) -> None:
    from . import history_page

    write_pieces(folder / "history.html", history_page.render(history))
    write_pieces(folder / "history.json", history_as_json(history))
