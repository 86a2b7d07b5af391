"""Find the variables that are meant for this collection, but are none of its own."""

import difflib
from collections.abc import Iterable, Iterator

from .settings import PREFIX, VARIABLES

_SHORT_NAMES = [name.removeprefix(PREFIX) for name in VARIABLES]


def _nearest(name: str) -> str | None:
    """Without the prefix, which would make all names look alike."""
    spelt = name.lower().replace("-", "_")
    if spelt.startswith(PREFIX):
        short = spelt.removeprefix(PREFIX)
        return PREFIX + difflib.get_close_matches(short, _SHORT_NAMES, n=1, cutoff=0)[0]
    if spelt.startswith("n"):  # the slip may be in the prefix
        return next(iter(difflib.get_close_matches(spelt, VARIABLES, n=1, cutoff=0.93)), None)
    return None


def warnings(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name not in VARIABLES and (nearest := _nearest(name)):
            yield f"{name} is no variable of nixlops.bench (did you mean {nearest}?)"
