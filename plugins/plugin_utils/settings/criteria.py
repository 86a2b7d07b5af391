"""What a run is judged by."""

import math
import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import NixlopsError
from ..model.criteria import Criteria
from . import values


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


def read(given: Mapping[str, Any], prefix: str) -> Criteria:
    """`given` has every field of Criteria, as users write it."""

    def raw(field: str) -> tuple[str, Any]:
        return prefix + field, given[field]

    block = None if _is_unset(given["judge_block_size"]) else values.size(*raw("judge_block_size"))
    criteria = Criteria(
        pass_percent=_percent(*raw("pass_percent"), 2, 100),
        slow_percent=_percent(*raw("slow_percent"), 2, 100),
        ceiling_percent=_percent(*raw("ceiling_percent"), 100, 100_000),
        drop_percent=_percent(*raw("drop_percent"), 1, 100),
        judge_block_size=block or None,
        judge_fleet=values.boolean(*raw("judge_fleet")),
        judge_speed=values.boolean(*raw("judge_speed")),
        retests=values.count(*raw("retests"), 0, 10_000),
    )
    if criteria.slow_percent > criteria.pass_percent:
        raise NixlopsError(
            f"{prefix}slow_percent ({criteria.slow_percent:g}) is above "
            f"{prefix}pass_percent ({criteria.pass_percent:g}); change both"
        )
    return criteria
