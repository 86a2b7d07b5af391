"""The bad tests behind one finding, and how it quotes them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..model.nvlink import is_over_nvlink
from ..model.results import TestResult
from ..model.text import listed
from . import counters, seats, speed
from .edges import Ends, Layer
from .inquiry import Inquiry

VERBS = {"send": "send", "receive": "receive", "both": "send and receive"}
_NVLINK_PARTS = "IMEX, nvidia-smi nvlink -s and the NVLink switch trays"
_RETEST = re.compile(r"retest\d+\+")  # how its id starts


def _typical(slow: Sequence[TestResult]) -> str:
    """Where it can, a test that the table lists too, with the figure of its retests."""
    firsts = [test for test in slow if test.speed and test.speed.retest_gb_s]
    ranked = sorted(firsts or slow, key=lambda test: (test.speed and test.speed.share) or 0)
    test = ranked[len(ranked) // 2]
    assert test.speed
    text = speed.shortfall(test.speed)
    if not firsts:
        return f"{text} in a retest" if _RETEST.match(test.id) else text
    again = speed.retested(test.speed)
    return f"{text} in the first test" + f", and {again} when retested" * bool(again)


@dataclass
class Evidence:
    tests: list[TestResult] = field(default_factory=list)
    rails: set[int | None] = field(default_factory=set)
    ends: set[Ends] = field(default_factory=set)
    sides: set[Literal["send", "receive"]] = field(default_factory=set)

    def add(
        self, inquiry: Inquiry, layer: Layer, edges: Iterable[Ends], node: str | None = None
    ) -> None:
        """`node` is the one to blame, if one is."""
        for ends in edges:
            tests = inquiry.tests[layer][ends]
            bad = [test for test in tests if test.failed]
            self.tests += bad
            self.rails.update(
                rail for test in bad or tests for rail, _ in seats.at_fault(test, node)
            )
            self.ends.add(ends)

    @property
    def side(self) -> Literal["send", "receive", "both"]:
        return next(iter(self.sides)) if len(self.sides) == 1 else "both"

    @property
    def numbered_rails(self) -> list[int]:
        return sorted(rail for rail in self.rails if rail is not None)

    @property
    def fault(self) -> str:
        slow = sum(test.status == "slow" for test in self.tests)
        return "slow" if slow == len(self.tests) else "slow or failing" if slow else "failing"

    @property
    def is_over_nvlink(self) -> bool:
        return all(is_over_nvlink(test.case) for test in self.tests)

    def check(self, parts: str) -> str:
        """The step that looks at these parts, unless the data has not passed them."""
        return f"check {_NVLINK_PARTS if self.is_over_nvlink else parts}"

    def figures(self) -> str:
        slow = [test for test in self.tests if test.status == "slow" and test.speed]
        parts = [_typical(slow)] if slow else []
        if failed := [test for test in self.tests if test.status != "slow"]:
            parts.append(f"{len(failed)} failed test(s), such as: {failed[0].reasons[0]}")
        kinds = listed(" ".join(filter(None, (t.backend, t.op_type))) for t in self.tests)
        return f"{'; '.join(parts)} ({kinds or 'unknown case'}){counters.evidence(self.tests)}"

    def rail_names(self, node: str | None = None) -> str:
        devices = (device for test in self.tests for _, device in seats.at_fault(test, node))
        named = listed(device for device in devices if device and device != "all")
        numbers = ", ".join(map(str, self.numbered_rails))
        return f"rail {numbers} ({named})" if named else f"rail {numbers}"
