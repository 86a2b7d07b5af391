"""A check's outcome, and the levels that users give it. docs/preflight.md lists the ids."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

Level = Literal["pass", "warn", "fail", "waived"]
Levels = Mapping[str, Level]


@dataclass(frozen=True, slots=True)
class Check:
    id: str
    level: Level
    message: str
    fix: str = ""
    node: str | None = None
    faulty: bool = False  # a fault of that node, not of the set-up

    @property
    def text(self) -> str:
        return f"{self.message}. Fix: {self.fix}" if self.fix else self.message


def with_levels(checks: Iterable[Check], levels: Levels) -> list[Check]:
    """A level applies to what a check finds; a pass stays a pass."""
    return [
        check if check.level == "pass" else replace(check, level=levels.get(check.id, check.level))
        for check in checks
    ]


def without_failures(checks: Iterable[Check]) -> list[Check]:
    """Each failure becomes a warning."""
    return [replace(check, level="warn") if check.level == "fail" else check for check in checks]
