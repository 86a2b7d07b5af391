"""results.json, results.csv and junit.xml."""

import csv
import io
import re
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...module_utils.logs.parser import Row
from ..results.model import Results
from ..run_folder import write_json, write_text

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
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


def as_csv(results: Results) -> str:
    """A line for each row, and one for each test without rows."""
    output = io.StringIO()
    writer = csv.writer(output)
    figures = [figure.name for figure in fields(Row)]
    writer.writerow([*_TEST_COLUMNS, *figures, "message"])
    for test in results.tests:
        about = [getattr(test, column) for column in _TEST_COLUMNS]
        message = "; ".join(test.reasons + test.notes)
        for row in [astuple(row) for row in test.rows] or [(None,) * len(figures)]:
            writer.writerow(map(_cell, [*about, *row, message]))
    return output.getvalue()


def as_junit(results: Results) -> str:
    suite = ElementTree.Element("testsuite", name=f"nixlops {results.run_id}")

    def add(group: str, name: str, outcome: str | None, reasons: list[str]) -> ElementTree.Element:
        case = ElementTree.SubElement(suite, "testcase", classname=f"nixlops.{group}", name=name)
        if outcome:
            ElementTree.SubElement(case, outcome, message=reasons[0]).text = "\n".join(reasons)
        return case

    for test in results.tests:
        outcome = "failure" if test.failed else None if test.passed else "skipped"
        case = add(str(test.backend), test.id, outcome, test.reasons)
        case.set("time", str(test.seconds or 0))
        lines = [f"{r.block_size} B x {r.batch_size}: {r.bandwidth_gb_s} GB/s" for r in test.rows]
        ElementTree.SubElement(case, "system-out").text = "\n".join(lines + test.notes)
    # A run can fail while every test passes, and a CI system must see that too.
    for finding in results.findings:
        outcome = "error" if results.status == "error" else "failure"
        add(finding.kind, ", ".join(finding.nodes) or "run", outcome, [finding.message])
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    document = _NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{document}\n'


def write_all(folder: Path, results: Results) -> None:
    write_text(folder / "results.csv", as_csv(results))
    write_text(folder / "junit.xml", as_junit(results))
    write_json(folder / "results.json", results.to_dict())
