"""A run's digest, from rails.json, or else from its results.json."""

import json
from pathlib import Path
from typing import Any

from ..model.history import Digest, RailFigure
from ..model.results import Finding, Results, Route, Speed, TestResult
from ..store.files import read_json
from ..store.folder import RunFolder
from ..verdict.rail_figures import digest

_OF_TEST = ("initiator", "target", "op_type", "devices", "case", "rail")


def _test(stored: dict[str, Any]) -> TestResult:
    """As much of it as a digest needs."""
    test = TestResult("", stored["status"], **{name: stored[name] for name in _OF_TEST})
    test.is_storage = test.target is None  # a released run does not say
    test.route = stored["route"] and Route(**stored["route"])
    test.speed = stored["speed"] and Speed(**stored["speed"])
    return test


def _results(path: Path) -> Results:
    """A test has a line, and each is cut down as it is read: the file can have 100s of MB."""
    tests: list[TestResult] = []
    rest = []
    with path.open(encoding="utf-8") as lines:
        for line in map(str.strip, lines):
            if line.startswith('{"id": '):
                rest.append(f"{len(tests)}{',' * line.endswith(',')}")
                # Most of it, the rows and the ranks, lies between these two.
                start, end = line.index('"reasons": '), line.rindex('], "case": "') + len("], ")
                tests.append(_test(json.loads(line[:start] + line[end:].removesuffix(","))))
            else:
                rest.append(line)
    stored = json.loads("".join(rest))
    first, retests = (
        [tests[entry] if isinstance(entry, int) else _test(entry) for entry in stored[name]]
        for name in ("tests", "retests")
    )
    findings = [Finding(**finding) for finding in stored["findings"]]
    results = Results("", stored["status"], stored["engine"], first, findings, [], retests)
    results.cases, results.nodes = stored["cases"], stored["nodes"]
    return results


def of_run(run: RunFolder) -> Digest:
    stored = read_json(run.digest_file)
    if stored and stored["results_bytes"] == run.results_file.stat().st_size:
        figures = [RailFigure(*figure) for figure in stored["digest"]["figures"]]
        return Digest(**stored["digest"] | {"figures": figures})
    return digest(_results(run.results_file))
