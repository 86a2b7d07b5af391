"""The one exception family whose message is written for the user."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


class NixlopsError(Exception):
    """Bad input or a broken environment; the message names the cause."""


@contextlib.contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin the message of an error in this block with what it is about."""
    try:
        yield
    except NixlopsError as error:
        raise NixlopsError(f"{subject}: {error}") from error
