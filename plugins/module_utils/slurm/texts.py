"""All nodes get the same code, so long texts travel to the relay only once."""

from __future__ import annotations

from typing import Any

_LONG = 4096
_MARK = "nixlops-text"


def without_long(value: Any, numbers: dict[str, int]) -> Any:
    """Adds the texts that it takes out to `numbers`."""
    if isinstance(value, dict):
        return {name: without_long(item, numbers) for name, item in value.items()}
    if isinstance(value, str) and len(value) > _LONG:
        return {_MARK: numbers.setdefault(value, len(numbers))}
    return value


def with_long(value: Any, texts: list[str]) -> Any:
    if not isinstance(value, dict):
        return value
    if _MARK in value:
        return texts[value[_MARK]]
    return {name: with_long(item, texts) for name, item in value.items()}
