"""Do the same work for many items at once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


@contextlib.contextmanager
def fanned_out(
    work: Callable[[Item], Value], items: Collection[Item], threads: int | None = None
) -> Iterator[Iterator[Value]]:
    """By default each item has a thread. A result raises what its work has raised."""
    with ThreadPoolExecutor(threads or len(items) or 1) as pool:
        yield pool.map(work, items)


def in_parallel(
    work: Callable[[Item], Value], items: Collection[Item], threads: int | None = 16
) -> list[Value]:
    with fanned_out(work, items, threads) as results:
        return list(results)
