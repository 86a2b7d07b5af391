"""Lay a user's settings over ours."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def _all_named(items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(i, Mapping) and "name" in i for i in items)


def merge(base: Any, overlay: Any) -> Any:
    """Mappings merge, and so do lists of items with a `name`. Null removes; the rest replaces."""
    if isinstance(overlay, Mapping):
        merged = dict(base) if isinstance(base, Mapping) else {}
        for key, value in overlay.items():
            merged[key] = merge(merged.get(key), value)
        return {key: value for key, value in merged.items() if value is not None}
    if overlay and _all_named(overlay) and _all_named(base):
        by_name = {item["name"]: item for item in base}
        for item in overlay:
            by_name[item["name"]] = merge(by_name.get(item["name"]), item)
        return list(by_name.values())
    return overlay
