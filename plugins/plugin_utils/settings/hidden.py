"""Placeholders for the values of variables that may be secret. They still show a change."""

import hashlib
import re
from functools import cache

from ...module_utils.contract.masking import may_be_shown

_PLACEHOLDER = re.compile(r"<hidden \w+ [0-9a-f]+>|(<secret \w+ of .*>)")


@cache
def placeholder(name: str, value: str) -> str:
    """Its 16 bits are slow to compute, and fit too many values to give one away."""
    data = value.encode(errors="replace")
    mark = hashlib.scrypt(data, salt=f"nixlops {name}".encode(), n=1 << 13, r=8, p=1, dklen=2)
    return f"<hidden {name} {mark.hex()}>"


def stored(name: str, value: str) -> str:
    """Of a value from a run folder, which may hold it in the clear."""
    is_safe = _PLACEHOLDER.fullmatch(value) or may_be_shown(name, value)
    return value if is_safe else placeholder(name, value)


def told(name: str, value: str | None) -> str | None:
    """For a message, which is to hold no mark either."""
    return "set" if value is not None and _PLACEHOLDER.fullmatch(stored(name, value)) else value


def are_equal(name: str, before: str, after: str) -> bool:
    """A run folder's `<secret ...>` has no mark, and stands for any hidden value."""
    before, after = stored(name, before), stored(name, after)
    found = [_PLACEHOLDER.fullmatch(value) for value in (before, after)]
    return before == after or (all(found) and any(match and match[1] for match in found))


def same_environment(before: dict[str, str], after: dict[str, str]) -> bool:
    names = before.keys()
    return names == after.keys() and all(are_equal(n, before[n], after[n]) for n in names)
