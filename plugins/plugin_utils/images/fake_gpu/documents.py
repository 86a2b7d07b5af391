"""Read JSON documents field by field, so that a refusal names the field."""

import contextlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

_ONE_LINE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{0,200}")


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Field:
    path: str
    value: Any

    def refuse(self, cause: str) -> NoReturn:
        raise Refused(f"{self.path} {cause}")

    def _expected(self, what: str) -> NoReturn:
        found = "missing" if self.value is None else repr(self.value)[:60]
        self.refuse(f"is {found}; use {what}")

    def entries(self) -> dict[str, "Field"]:
        if not isinstance(self.value, Mapping | None):
            self._expected("a mapping")
        given = (self.value or {}).items()
        return {str(key): Field(f"{self.path}.{str(key)[:60]}", item) for key, item in given}

    def fields(self, *names: str) -> list["Field"]:
        """In any letter case, as Go reads them. One that is absent has the value None."""
        found: dict[str, Field] = {}
        for key, field in self.entries().items():
            name = next((name for name in names if name.lower() == key.lower()), None)
            if name is None:
                field.refuse(f"is unknown; the fields are {', '.join(names)}")
            if name in found:
                field.refuse("is given twice")
            found[name] = field
        return [found.get(name) or Field(f"{self.path}.{name}", None) for name in names]

    def items(self) -> list["Field"]:
        if not isinstance(self.value, list | None):
            self._expected("a list")
        return [Field(f"{self.path}[{n}]", item) for n, item in enumerate(self.value or [])]

    def text(self) -> str:
        is_scalar = isinstance(self.value, str | int | float) and not isinstance(self.value, bool)
        if not is_scalar or not _ONE_LINE.fullmatch(str(self.value)):
            self._expected("one line of text")
        return str(self.value)

    def number(self, low: float, high: float, absent: float | None = None) -> float:
        """Also from a string, as `-e` and INI files give it."""
        number = math.nan
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(absent if self.value is None else self.value)  # type: ignore[arg-type]
        if isinstance(self.value, bool) or not low <= number <= high:
            self._expected(f"a number from {low:g} to {high:g}")
        return number

    def whole(self, low: int, high: int, absent: int | None = None) -> int:
        number = self.number(low, high, absent)
        if not number.is_integer():
            self._expected("a whole number")
        return int(number)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content:
            raise ValueError(f"{key[:60]!r} is given twice")
        content[key] = value
    return content


def parse(name: str, content: str | bytes) -> Field:
    try:
        return Field(name, json.loads(content, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name} is not valid JSON: {error}") from error
