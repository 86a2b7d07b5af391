"""How much runs at once."""

from dataclasses import dataclass
from typing import Any

from ...module_utils.contract.patterns import PATTERNS
from . import values
from .variables import Group, variable


def _patterns(name: str, written: Any) -> list[str] | None:
    words = [word.lower() for word in values.words(name, written)]
    if words == ["auto"]:
        return None
    if words in (["none"], ["false"], ["no"], ["off"]):
        return []
    chosen = {values.choice(name, word, PATTERNS) for word in words}
    return [pattern for pattern in PATTERNS if pattern in chosen]


@dataclass(frozen=True)
class Load(Group):
    patterns: list[str] | None = variable(_patterns, name="load")  # None leaves it to the planner
    rails_at_once: bool = variable(values.boolean)
