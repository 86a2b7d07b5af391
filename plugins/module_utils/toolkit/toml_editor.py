"""Set keys in TOML text. Every other byte stays, comments included."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from typing import Any

from ..errors import NixlopsError
from .toml_reader import BARE_KEY, Document, Key, Verbatim, lookup


def show_key(key: Key) -> str:
    return ".".join(part if BARE_KEY.fullmatch(part) else show_value(part) for part in key)


def show_value(value: Any) -> str:
    if isinstance(value, Verbatim):
        return value.text
    if isinstance(value, list):
        return f"[{', '.join(map(show_value, value))}]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{show_key((name,))} = {show_value(v)}" for name, v in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _nested(key: Key, value: Any) -> Any:
    return {key[0]: _nested(key[1:], value)} if key else value


def _canonical(data: Any) -> str:
    """For comparing, since Python takes 1 for true."""
    return json.dumps(data, sort_keys=True)


def _known_depth(data: dict[str, Any], key: Key) -> int:
    """How many of the tables that lead to the key are there."""
    for depth in range(1, len(key)):
        found = lookup(data, key[:depth])
        if found is None:
            return depth - 1
        if not isinstance(found, dict):
            raise NixlopsError(f"{show_key(key[:depth])} is not a table")
    return len(key) - 1


def _edited(document: Document, key: Key, value: Any) -> str:
    text, newline = document.text, "\r\n" if "\r\n" in document.text else "\n"
    if key in document.spans:
        start, end = document.spans[key]
        return text[:start] + show_value(value) + text[end:]
    if lookup(document.data, key) is not None:
        raise NixlopsError(f"{show_key(key)} is a table")
    depth = _known_depth(document.data, key)
    place = document.places.get(key[:depth])
    if place and (place.inline or depth == len(key) - 1):
        written = show_key(key[len(place.owner) : depth + 1])
        added = f"{written} = {show_value(_nested(key[depth + 1 :], value))}"
        before, after = text[: place.offset], text[place.offset :]
        if place.inline:
            return f"{before}{'' if before.endswith('{') else ','} {added}{after}"
        added = place.indent + added
    else:
        before, after, gap = text, "", newline if text else ""
        added = f"{gap}[{show_key(key[:-1])}]{newline}{show_key(key[-1:])} = {show_value(value)}"
    ending = newline if before and not before.endswith("\n") else ""
    return f"{before}{ending}{added}{newline}{after}"


def set_key(text: str, key: Key, value: Any) -> str:
    """A table is merged into what is there."""
    if isinstance(value, Mapping):
        # Plain keys first, so that a new table's header comes before those of its children.
        for name in sorted(value, key=lambda name: isinstance(value[name], Mapping)):
            text = set_key(text, (*key, name), value[name])
        return text
    document = Document(text)
    if _canonical(lookup(document.data, key)) == _canonical(value):
        return text
    edited = _edited(document, key, value)
    wanted = table = copy.deepcopy(document.data)
    for part in key[:-1]:
        table = table.setdefault(part, {})
    table[key[-1]] = value
    if _canonical(Document(edited).data) != _canonical(wanted):
        raise NixlopsError(f"cannot set {show_key(key)} without changing other keys")
    return edited
