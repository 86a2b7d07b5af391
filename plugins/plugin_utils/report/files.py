"""The files that hold a run's results. Each is written in pieces, since it can be very large."""

import contextlib
import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...module_utils.errors import NixlopsError
from ...module_utils.logs.parser import Row
from ..model.results import Results, TestResult, shallow
from ..model.text import table
from ..store.files import write_pieces
from ..store.folder import OUTPUTS, RunFolder
from . import timeline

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
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_MARKS = {
    "results.json": rb'^\{\s+"format": \d+,\s+"run_id": ',
    "results.csv": f"^{','.join(_TEST_COLUMNS)},".encode(),
    "junit.xml": rb'<testsuite name="nixlops ',
    "report.html": rb"<title>[A-Z]+: nixlops ",
}
_to_json = json.JSONEncoder(allow_nan=False, default=shallow).encode


def as_json(results: Results) -> Iterator[str]:
    """A line for each test and each finding."""
    for place, (name, value) in enumerate(results.document().items()):
        yield f'{"," if place else "{"}\n "{name}": '
        if isinstance(value, list) and value:
            yield from (f"{',' if n else '['}\n  {_to_json(item)}" for n, item in enumerate(value))
            yield "\n ]"
        else:
            yield _to_json(value)
    yield "\n}\n"


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def _csv_lines(test: TestResult) -> Iterator[list[Any]]:
    about = [getattr(test, column) for column in _TEST_COLUMNS]
    message = "; ".join(test.reasons + test.notes)
    path = [test.rail, test.transport, *map(test.devices.get, ("initiator", "target"))]
    judged = test.speed and (test.speed.block_size, test.speed.batch_size)
    rows: list[Row | None] = [*test.rows]
    for row in rows or [None]:
        speed = test.speed if row and (row.block_size, row.batch_size) == judged else None
        figures = [getattr(row, column, None) for column in _ROW_COLUMNS]
        yield [*about, *figures, message, *path, *(getattr(speed, c, None) for c in _SPEED_COLUMNS)]


def as_csv(results: Results) -> Iterator[str]:
    """A line for each row, and one for each test without rows."""
    path = ("rail", "transport", "initiator_devices", "target_devices")
    yield ",".join([*_TEST_COLUMNS, *_ROW_COLUMNS, "message", *path, *_SPEED_COLUMNS]) + "\r\n"
    for test in results.tests:
        output = io.StringIO()
        csv.writer(output).writerows(map(_cell, line) for line in _csv_lines(test))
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


def as_junit(results: Results) -> Iterator[str]:
    of_tests = ["failure" if t.failed else None if t.passed else "skipped" for t in results.tests]
    # A run can fail while every test passes, and a CI system must see that too.
    blame = "error" if results.status == "error" else "failure"
    of_findings = [None if finding.kind == "diagnosis" else blame for finding in results.findings]
    counts = Counter(of_tests + of_findings)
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
        rows = [f"{r.block_size} B x {r.batch_size}: {r.bandwidth_gb_s} GB/s" for r in test.rows]
        if test.elastic:
            rows = [timeline.title(test.elastic, test.initiator)]
            rows += table(list(timeline.rows(test.elastic)))
        lines = test.reasons + rows + test.notes
        yield _junit_case(str(test.backend), test.id, outcome, lines, test.seconds)
    for finding, outcome in zip(results.findings, of_findings, strict=True):
        lines = [finding.message, *filter(None, [finding.next_step])]
        yield _junit_case(finding.kind, ", ".join(finding.nodes) or "run", outcome, lines)
    yield "  </testsuite>\n</testsuites>\n"


def check_replaceable(folder: Path) -> None:
    """Of the files that `write_all` replaces, each must be one that it has written."""
    for name in OUTPUTS:
        # A list of nodes has no mark of its own.
        marked = "results.json" if name == "bad-nodes.txt" else name
        head = b""
        with contextlib.suppress(OSError), (folder / marked).open("rb") as file:
            head = file.read(2048)
        if os.path.lexists(folder / name) and not re.search(_MARKS[marked], head):
            raise NixlopsError(f"{folder / name} is not from nixlops; choose another folder")


def write_all(folder: Path, results: Results, run: RunFolder | None) -> None:
    """`run` holds the logs and the checks, unless the results are those of loose logs."""
    from . import page  # only here, since every step on every node imports this module

    write_pieces(folder / "results.csv", as_csv(results))
    write_pieces(folder / "junit.xml", as_junit(results))
    write_pieces(folder / "bad-nodes.txt", (f"{node}\n" for node in results.bad_nodes))
    write_pieces(folder / "report.html", page.render(results, run))
    write_pieces(folder / "results.json", as_json(results))
