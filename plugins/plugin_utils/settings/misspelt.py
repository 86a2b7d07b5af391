"""Find the variables that are meant for this collection, but are none of its own."""

import difflib
import re
from collections.abc import Callable, Iterable
from functools import cache

from ...module_utils.errors import NixlopsError
from .variables import PREFIX, VARIABLES

_SHORT_NAMES = [name.removeprefix(PREFIX) for name in VARIABLES]
_NEAR = 0.75
_OUTCOME = "nixlops_outcome"  # the fact that an earlier run has set
# No other role has a use for these names, whatever stands in the place of the prefix.
_OF_VERDICT = re.compile(r"(?:nixl(?:bench)?_)?(expected_gb_s|expect_rdma|judge_\w+)")


@cache
def _meant(name: str) -> str | None:
    """Without the prefix, which would make all names look alike."""
    spelt = name.lower().replace("-", "_")
    if spelt.startswith(PREFIX):
        near = difflib.get_close_matches(spelt.removeprefix(PREFIX), _SHORT_NAMES, 1, _NEAR)
        return PREFIX + near[0] if near else None
    if spelt.startswith("n"):  # the slip may be in the prefix
        return next(iter(difflib.get_close_matches(spelt, VARIABLES, n=1, cutoff=0.93)), None)
    return None


def check(names: Iterable[str], is_set: Callable[[str], bool] = lambda _: False) -> list[str]:
    """Raises for a near miss. Returns a warning for each other name with our prefix."""
    warnings = []
    for name in names:
        if name in VARIABLES or name == _OUTCOME:
            continue
        meant = _meant(name)
        if not meant and (bare := _OF_VERDICT.fullmatch(name)) and bare[1] in _SHORT_NAMES:
            meant = None if is_set(PREFIX + bare[1]) else PREFIX + bare[1]
        if meant:
            raise NixlopsError(f"{name} is no variable of nixlops.bench (did you mean {meant}?)")
        if name.lower().startswith(PREFIX):
            warnings.append(f"{name} is no variable of nixlops.bench")
    return warnings
