"""`nixlops_switch`, as users write it."""

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils.errors import NixlopsError
from . import values

Switch = str | dict[str, str] | None  # a name; or from rails' numbers and NICs to names
OFF = "none"  # no source is to label the node
WAY_OUT = (
    "correct that, give the nodes nixlops_switch in its place, "
    f"or set nixlops_switch={OFF} to test without labels"
)
_WORDS_FOR_OFF = (OFF, "false", "no", "off")
_WORDS_FOR_UNSET = ("", "auto", "null", "~", "true", "yes", "on")
_KEY = r"[\w.@-]+(?::\d+)?"
_ENTRY = re.compile(rf"({_KEY})\s*[:=]\s*([^:=]*)|({_KEY})\s*(?:=|:\s)\s*([^=]+)")
_LONGEST = 255
_FORMS = "use a name, or a mapping such as {0: leaf1, 1: leaf2} or {mlx5_0: leaf1}"


def _name(name: str, value: Any) -> str | None:
    if isinstance(value, float):
        raise NixlopsError(
            f"{name} has the number {value}, and 1.10 cannot be told from 1.1; "
            f"write a name such as leaf{value}"
        )
    if isinstance(value, Mapping | list | tuple | set):
        raise NixlopsError(f"{name} has {value!r} in the place of a switch's name; {_FORMS}")
    text = "" if value is None else " ".join(str(value).split())
    # Brackets are what is left of a mapping, a template or a range of names.
    if not text.isprintable() or len(text) > _LONGEST or re.search(r"[][{}=]", text):
        raise NixlopsError(f"{name} has {text[:_LONGEST]!r}, which is no switch's name; {_FORMS}")
    return None if text.lower() in _WORDS_FOR_OFF + _WORDS_FOR_UNSET else text


def _entry(text: str) -> tuple[str, str] | None:
    found = _ENTRY.fullmatch(text.strip())
    return (found[1] or found[3], found[2] or found[4]) if found else None


def _of_text(name: str, text: str) -> list[tuple[Any, Any]]:
    """`leaf1,leaf2` or `eth0=leaf1,eth1=leaf2`, which need no quotes in INI and after -e."""
    items = text.rstrip(", ").split(",")
    entries = list(filter(None, map(_entry, items)))
    if entries and len(entries) < len(items):
        raise NixlopsError(f"{name} is {text!r}, which names a rail for only some; {_FORMS}")
    return [*entries] or [*enumerate(items)]


def _by_rail(name: str, entries: list[tuple[Any, Any]]) -> dict[str, str]:
    found: dict[str, str | None] = {}
    for written, value in entries:
        # YAML reads {0:leaf1} as a key with no value.
        key, switch = (value is None and _entry(str(written))) or (str(written).strip(), value)
        if isinstance(written, bool | float) or not re.fullmatch(_KEY, key) or key[0] == "-":
            raise NixlopsError(f"{name} has the key {written!r}; use a rail's number, or a NIC")
        if key in found:
            raise NixlopsError(f"{name} names {key} twice")
        found[key] = _name(name, switch)
    return {key: switch for key, switch in found.items() if switch}


def read_switch(name: str, written: Any) -> Switch:
    given = values.structure(name, written)
    if isinstance(given, Mapping):
        return _by_rail(name, list(given.items())) or None
    if isinstance(given, list | tuple):  # INI reads 1,2 as a tuple
        return _by_rail(name, list(enumerate(given))) or None
    if isinstance(given, str) and re.search(r"[,=]|:\s", given):
        return _by_rail(name, _of_text(name, given)) or None
    is_off = given is not None and str(given).strip().lower() in _WORDS_FOR_OFF
    return OFF if is_off else _name(name, given)
