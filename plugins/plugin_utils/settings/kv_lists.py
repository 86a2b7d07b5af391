"""Lists of token counts and of times, as people type them."""

import re
from decimal import Decimal
from typing import Any

from ...module_utils.errors import NixlopsError
from . import values

_MULTIPLES = {"": 1, "k": 1 << 10, "ki": 1 << 10, "m": 1 << 20, "mi": 1 << 20}
_MILLISECONDS = {"": 1, "us": Decimal("0.001"), "ms": 1, "s": 1000}
_AMOUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})([a-z]*)")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3}){1,3}")


def _words(name: str, written: Any) -> list[str]:
    """Split at blanks. A comma between digits stays, since it may group thousands."""
    if isinstance(written, str) and re.fullmatch(r"\s*\[[^][]*\]\s*", written):
        # Not as YAML, which would read [1,024] as 1 and the octal 20.
        written = re.sub(r"""[]["']|,(?!0)""", " ", written)
    items = written if isinstance(written, list | tuple) else [written]
    text = " ".join(values.text(name, item) for item in items).lower().replace("_", "")
    text = re.sub(r"(?<=[0-9]) (?=[a-z])", "", text)
    return [word.strip(",") for word in text.split() if word.strip(",")]


def _amount(word: str, units: dict[str, Any]) -> Decimal:
    """Zero if it cannot be read."""
    found = _AMOUNT.fullmatch(word)
    return Decimal(found[1]) * Decimal(units.get(found[2], 0)) if found else Decimal(0)


def _numbers(name: str, word: str, maximum: int) -> list[str]:
    """32,768 and 10,000 are one number each, and 128,256 are two. 1,500 could be either."""
    parts = word.split(",")
    is_padded = any(re.match("0[0-9]", part) for part in parts[1:])
    could_group = re.fullmatch(r"[0-9]{1,3}(,[0-9]{1,3})+", word) and re.search(",[0-9]{3}", word)
    if not is_padded and (
        maximum < 1000 or not could_group or all(int(part).bit_count() == 1 for part in parts)
    ):
        return parts
    joined = "".join(parts)
    if _THOUSANDS.fullmatch(word) and (is_padded or int(joined) % 1024 == 0):
        return [joined]
    raise NixlopsError(
        f"{name} has {word!r}, where a comma could group thousands or separate values; "
        "write a number without commas, and a list in brackets, as [100,200]"
    )


def counts(name: str, written: Any, maximum: int) -> list[int]:
    """In the written order."""
    found = []
    for word in _words(name, written):
        for number in _numbers(name, word, maximum):
            amount = _amount(number, _MULTIPLES)
            if re.fullmatch(r"[0-9]+\.[0-9]{3}", number) or not (
                1 <= amount <= maximum and amount == int(amount)  # 32.000 may mean thousands
            ):
                raise NixlopsError(
                    f"{name} has {number[:40]!r}; use whole numbers from 1 to {maximum}"
                )
            found.append(int(amount))
    if not found:
        raise NixlopsError(f"{name} is empty")
    return found


def milliseconds(name: str, written: Any) -> list[float]:
    found = []
    for word in _words(name, [] if written is None else written):
        for time in word.split(","):
            amount = _amount(time, _MILLISECONDS)
            if not amount or re.match("0[0-9]", time):
                raise NixlopsError(
                    f"{name} has {word[:40]!r}; use times above zero, such as 50, 1500ms or 0.2s"
                )
            found.append(float(amount))
    return found
