"""Node-by-node heat maps: a row for each sender, a column for each receiver."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from urllib.parse import urlencode

from ..model.results import Results, TestResult
from ..verdict.kv_answers import measured
from ..verdict.speed import percent
from . import kv_words, rails, seating, wording
from .grades import MARKS, Grades

_MAX_TABLE_NODES = 24
_MAX_REASON = 200


@dataclass(frozen=True)
class HeatMap:
    title: str
    case: str
    groups: list[seating.Group]
    grades: Grades
    cells: dict[tuple[str | None, str | None], TestResult]  # the worst test of each

    @cached_property
    def nodes(self) -> list[str]:
        return [node for group in self.groups for node in group.nodes]

    @property
    def is_table(self) -> bool:
        return len(self.nodes) <= _MAX_TABLE_NODES

    @property
    def has_switches(self) -> bool:
        return any(group.is_known for group in self.groups)

    @property
    def unit(self) -> str:
        tests = self.cells.values()
        if any(test.kv for test in tests):
            return "ms for a hand-over"
        has_shares = any(test.speed and test.speed.share is not None for test in tests)
        return "share of the reference" if has_shares else "peak GB/s"

    def label(self, test: TestResult) -> str:
        figure = ""
        if test.kv:
            figure = kv_words.number(kv.hand_over_ms) if (kv := measured(test)) else ""
        elif test.speed and test.speed.share is not None:
            figure = percent(test.speed.share)
        elif test.passed and test.peak:
            figure = f"{test.peak.bandwidth_gb_s:.3g}"
        return f"{MARKS[self.grades.of(test)]} {figure}".strip()

    def link(self, test: TestResult) -> str:
        """As report.js reads it."""
        where = {"from": test.flow[0], "to": test.flow[1], "case": self.case, "rail": test.rail}
        return "#" + urlencode({k: v for k, v in where.items() if v is not None}, errors="replace")

    def readout(self, test: TestResult) -> str:
        text = ", ".join(filter(None, (test.status, wording.figure(test), rails.name([test]))))
        return f"{text}\n{wording.why(test)[:_MAX_REASON]}".strip()

    def _row(self, sender: str) -> Iterator[TestResult | None]:
        return (self.cells.get((sender, receiver)) for receiver in self.nodes)

    def readouts(self) -> list[list[str | None]]:
        return [[self.readout(t) if t else None for t in self._row(node)] for node in self.nodes]

    def paths(self) -> dict[str, str]:
        """An SVG path for each grade, in which neighbouring cells are one stroke."""
        strokes: dict[str, list[str]] = defaultdict(list)
        for y, sender in enumerate(self.nodes):
            x, row = 0, (self.grades.of(test) if test else None for test in self._row(sender))
            for grade, run in groupby(row):
                width = sum(1 for _ in run)
                if grade:
                    strokes[grade].append(f"M{x} {y}h{width}v1h-{width}z")
                x += width
        return {grade: "".join(own) for grade, own in strokes.items()}


def heat_maps(results: Results, grades: Grades) -> Iterator[HeatMap]:
    paired = [test for test in results.tests if all(test.flow) and test.status != "skipped"]
    nodes = seating.in_order(results, {node for test in paired for node in test.nodes})
    is_large = len(nodes) > _MAX_TABLE_NODES
    by_map: dict[tuple[str, int | None], list[TestResult]] = defaultdict(list)
    for test in paired:
        by_map[test.case, None if is_large else test.rail].append(test)
    for (case, rail), tests in by_map.items():
        used = rails.used(tests)
        worst = "worst group of rails" if tests[0].kv else "worst rail"
        which = f", {worst if rail is None else rails.name(tests)}" if used else ""
        cells: dict[tuple[str | None, str | None], TestResult] = {}
        for test in tests:
            before = cells.get(test.flow)
            cells[test.flow] = min(before, test, key=grades.badness) if before else test
        groups = seating.groups(results, nodes, used or [None])
        yield HeatMap((case or "unknown case") + which, case, groups, grades, cells)
