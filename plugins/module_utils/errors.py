"""The one exception family whose message is written for the user."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator


class NixlopsError(Exception):
    """Bad input or a broken environment; the message names the cause."""


@contextlib.contextmanager
def on_error(handle: Callable[[NixlopsError], object]) -> Iterator[None]:
    """An error ends the block, and goes to `handle`."""
    try:
        yield
    except NixlopsError as error:
        handle(error)


def about(subject: str) -> contextlib.AbstractContextManager[None]:
    """Begin the message of an error in this block with what it is about."""

    def raise_anew(error: NixlopsError) -> None:
        raise NixlopsError(f"{subject}: {error}") from error

    return on_error(raise_anew)
