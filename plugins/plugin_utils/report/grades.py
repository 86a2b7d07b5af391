"""How much attention a test deserves: its status, but for the slowness of colliding flows."""

from collections.abc import Iterable

from ..model.results import Results, TestResult
from . import wording

CROWDED = "crowded"
# Worst first. Each has a mark and a lightness of its own, so that colour adds nothing.
MARKS = {
    "failed": "\u2715",
    "timeout": "\u2715",
    "slow": "\u25bc",
    "warn": "!",
    CROWDED: "~",
    "pass": "",
}
_RANKS = {grade: rank for rank, grade in enumerate((*MARKS, "skipped"))}


class Grades:
    def __init__(self, results: Results) -> None:
        self.slow: float = results.criteria.get("slow_percent", 0) / 100
        self.passing: float = results.criteria.get("pass_percent", 0) / 100
        self._flows = set(map(id, results.flows))

    def _is_crowded(self, test: TestResult) -> bool:
        """Slow only beside other flows, as most tests of a healthy large fabric may be."""
        speed = test.speed
        if not speed or speed.share is None or speed.share >= self.slow:
            return False
        if id(test) in self._flows:  # only their pattern is judged
            return test.passed or test.status == "slow"
        is_cleared = speed.share * (speed.retest_gb_s or 0) >= self.passing * speed.gb_s
        return test.status == "warn" and (speed.has_collided or is_cleared)

    def of(self, test: TestResult) -> str:
        return CROWDED if self._is_crowded(test) else test.status

    def badness(self, test: TestResult) -> tuple[int, float]:
        """Sorts the worst test first."""
        share = test.speed and test.speed.share
        return _RANKS[self.of(test)], (wording.gb_s(test) if share is None else share) or 0

    def worst(self, tests: Iterable[TestResult], limit: int, crowded: int) -> list[TestResult]:
        """All, if they are within the limit. Otherwise only so many that were `crowded`."""
        ranked = sorted(tests, key=self.badness)
        if len(ranked) <= limit:
            return ranked
        chosen: list[TestResult] = []
        for test in ranked:
            is_crowded = self._is_crowded(test)
            crowded -= is_crowded
            if crowded >= 0 or not is_crowded:
                chosen.append(test)
            if len(chosen) == limit:
                break
        return chosen
