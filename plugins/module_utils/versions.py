"""Version numbers, as tools print them."""

from __future__ import annotations

import re


def find(text: str) -> str | None:
    """The first dotted number in a text."""
    found = re.search(r"\d+(?:\.\d+)+", text)
    return found[0] if found else None


def numbers(version: str) -> tuple[int, ...]:
    """For comparing: 570.26 is newer than 570.9.1."""
    return tuple(map(int, re.findall(r"\d+", version)))
