"""Keep down what it costs to hold the data of thousands of nodes."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """The collector of cycles would walk millions of results again and again, and find none."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def interned(value: Any) -> Any:
    return sys.intern(value) if type(value) is str else value


def like(value: Any, other: Any) -> Any:
    """An equal of the JSON `value`, made of the parts of `other` where those are the same."""
    if type(value) is not type(other):
        return value
    if value == other:
        return other
    if isinstance(value, dict):
        return {interned(key): like(item, other.get(key)) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(like, value, chain(other, repeat(None))))
    return value
