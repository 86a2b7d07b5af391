"""What a run is judged by."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.contract.workload import LARGE_BLOCK
from ...module_utils.errors import NixlopsError
from ..model.text import show_size
from . import values
from .rails import AUTO, Wanted, read_rails
from .switches import Switch, read_switch
from .variables import Group, Variables, variable

_MAX_OVERSUBSCRIPTION = 32


def _is_unset(value: Any) -> bool:
    return value is None or not str(value).strip()


def _number(value: Any, unit: str) -> float:
    """Not a number if it cannot be read, so that every comparison fails."""
    found = re.fullmatch(rf"(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*(?:{unit})?", str(value).strip())
    return float(found[1]) if found else math.nan


def rate(name: str, value: Any) -> float | None:
    if _is_unset(value):
        return None
    number = _number(value, "GB/s")
    if not 0 < number < math.inf:
        raise NixlopsError(
            f"{name} is {value!r}; use gigabytes a second, such as 50 for a link of 400 Gbit/s"
        )
    return number


def automatic_or_boolean(name: str, value: Any) -> bool | None:
    is_automatic = _is_unset(value) or str(value).strip().lower() == "auto"
    return None if is_automatic else values.boolean(f"{name} (or auto)", value)


def _percent(name: str, value: Any, lowest: int, highest: int) -> float:
    number = _number(value, "%")
    if not lowest <= number <= highest:  # 0.9 is refused: as 0.9%, it would pass anything
        raise NixlopsError(f"{name} is {value!r}; use a percentage from {lowest} to {highest}")
    return number


def _ratio(name: str, value: Any) -> float:
    if isinstance(value, int) and value > 60:  # YAML reads an unquoted 3:1 as 181, in base 60
        value = "{}:{}".format(*divmod(value, 60))
    down, colon, up = str(value).partition(":")
    below = _number(up, "") if colon else 1
    ratio = _number(down, "") / below if below else math.nan
    if not 1 <= ratio <= _MAX_OVERSUBSCRIPTION:
        raise NixlopsError(
            f"{name} is {value!r}; use a ratio from 1 to {_MAX_OVERSUBSCRIPTION}, such as 3 or 3:1"
        )
    return ratio


def _block_size(name: str, value: Any) -> int | None:
    return None if _is_unset(value) else values.size(name, value) or None


@dataclass(frozen=True)
class Links(Group):
    """Of one node."""

    expected_gb_s: float | None = variable(rate)
    expect_rdma: bool | None = variable(automatic_or_boolean)
    rails: Wanted = variable(read_rails)
    switch: Switch = variable(read_switch)

    @property
    def insists_on_rails(self) -> bool:
        """Whatever ports the node turns out to have."""
        return self.rails not in (None, AUTO)


@dataclass(frozen=True)
class Criteria(Group):
    pass_percent: float = variable(_percent, 2, 100)
    slow_percent: float = variable(_percent, 2, 100)
    ceiling_percent: float = variable(_percent, 100, 100_000)
    drop_percent: float = variable(_percent, 1, 100)
    judge_block_size: int | None = variable(_block_size)
    judge_fleet: bool = variable(values.boolean)
    judge_speed: bool = variable(values.boolean)
    retests: int = variable(values.count, 0, 10_000)
    oversubscription: float = variable(_ratio)
    load_floor_percent: float = variable(_percent, 2, 100)

    @classmethod
    def checked(cls, variables: Variables) -> "Criteria":
        criteria, prefix = cls.read(variables), variables.prefix
        if criteria.slow_percent > criteria.pass_percent:
            raise NixlopsError(
                f"{prefix}slow_percent ({criteria.slow_percent:g}) is above "
                f"{prefix}pass_percent ({criteria.pass_percent:g}); change both"
            )
        return criteria

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Criteria":
        """The defaults, but for these."""
        return replace(cls.read(Variables({})), **stored)

    @property
    def load_floor(self) -> float:
        """Of flows that may cross switches."""
        return self.load_floor_percent / 100 / self.oversubscription

    def judged_block(self, block_sizes: Sequence[int]) -> int | None:
        """Small blocks measure latency, and would fail any healthy link."""
        if self.judge_block_size:
            return self.judge_block_size if self.judge_block_size in block_sizes else None
        largest = max(block_sizes, default=0)
        return largest if largest >= LARGE_BLOCK else None

    @property
    def wanted_block(self) -> str:
        size = self.judge_block_size
        return show_size(size) if size else f"{show_size(LARGE_BLOCK)} or more"
