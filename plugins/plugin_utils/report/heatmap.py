"""Node-by-node heat maps: a row for each sender, a column for each receiver."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..model.results import TestResult
from ..verdict.speed import percent

# Worst first. Each has a mark and a lightness of its own, so that colour adds nothing.
MARKS = {"failed": "\u2715", "timeout": "\u2715", "slow": "\u25bc", "warn": "!", "pass": ""}
_MAX_TABLE_NODES = 24


def badness(test: TestResult) -> tuple[int, float]:
    """Sorts the worst test first."""
    share = test.speed and test.speed.share
    peak = test.peak if share is None else None
    return (*MARKS, "skipped").index(test.status), share or (peak and peak.bandwidth_gb_s) or 0


@dataclass(frozen=True)
class HeatMap:
    title: str
    nodes: list[str]
    cells: dict[tuple[str | None, str | None], TestResult]  # the worst test of each

    @property
    def is_table(self) -> bool:
        return len(self.nodes) <= _MAX_TABLE_NODES

    @property
    def shows_shares(self) -> bool:
        return any(test.speed and test.speed.share is not None for test in self.cells.values())

    def label(self, test: TestResult) -> str:
        figure = ""
        if test.speed and test.speed.share is not None:
            figure = percent(test.speed.share)
        elif test.passed and test.peak:
            figure = f"{test.peak.bandwidth_gb_s:.3g}"
        return f"{MARKS[test.status]} {figure}".strip()

    def paths(self) -> dict[str, str]:
        """An SVG path for each status, in which neighbouring cells are one stroke."""
        strokes: dict[str, list[str]] = defaultdict(list)
        for y, sender in enumerate(self.nodes):
            x, row = 0, (self.cells.get((sender, receiver)) for receiver in self.nodes)
            for status, run in groupby(row, key=lambda test: test.status if test else None):
                width = sum(1 for _ in run)
                if status:
                    strokes[status].append(f"M{x} {y}h{width}v1h-{width}z")
                x += width
        return {status: "".join(own) for status, own in strokes.items()}


def heat_maps(tests: Sequence[TestResult], order: Sequence[str]) -> Iterator[HeatMap]:
    paired = [test for test in tests if all(test.flow) and test.status != "skipped"]
    tested = {node for test in paired for node in test.nodes}
    nodes = [node for node in order if node in tested] + sorted(tested - set(order))
    maps: dict[tuple[str, int | None], HeatMap] = {}
    for test in paired:
        rail = test.rail if len(nodes) <= _MAX_TABLE_NODES else None
        if (test.case, rail) not in maps:
            which = (
                "" if test.rail is None else ", worst rail" if rail is None else f", rail {rail}"
            )
            maps[test.case, rail] = HeatMap((test.case or "unknown case") + which, nodes, {})
        cells = maps[test.case, rail].cells
        cells[test.flow] = min(test, cells[test.flow], key=badness) if test.flow in cells else test
    yield from maps.values()
