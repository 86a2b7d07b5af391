"""Words and figures as people read them."""

import difflib
import re
from collections.abc import Iterable, Sequence


def listed(names: Iterable[str], limit: int = 8) -> str:
    """For evidence, which must fit a line."""
    unique = list(dict.fromkeys(names))
    rest = f" and {len(unique) - limit} more" if len(unique) > limit else ""
    return ", ".join(unique[:limit]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=0.75)
    return f" (did you mean {nearest[0]}?)" if nearest else ""


def show_size(number: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        amount, rest = divmod(number, 1 << shift)
        if 0 < amount < 10_000 and not rest:
            return f"{amount} {unit}"
    return f"{number} B"


def show_rate(gb_s: float) -> str:
    """A large fabric's total has more than four digits, and is not to get an exponent."""
    return f"{gb_s:.0f}" if gb_s >= 1000 else f"{gb_s:.4g}"


def show_duration(seconds: int) -> str:
    hours, minutes = seconds // 3600, seconds // 60 % 60
    return f"{hours} h " * bool(hours) + f"{minutes} min " * bool(minutes) + f"{seconds % 60} s"


def rough_duration(seconds: float) -> str:
    """With no more digits than a forecast has."""
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    if minutes < 60:
        return f"{minutes} min"
    if minutes >= 600:
        return f"{round(minutes / 60):,} h"
    hours, minutes = divmod(5 * round(minutes / 5), 60)
    return f"{hours} h" + f" {minutes} min" * bool(minutes)


def rough_bytes(number: float) -> str:
    """To two digits, in the decimal units of links and disks."""
    amount, units = float(f"{number:.2g}"), ["B", "kB", "MB", "GB", "TB", "PB"]
    while amount >= 1000 and len(units) > 1:
        amount, units = amount / 1000, units[1:]
    return f"{amount:,g} {units[0]}"


_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text from nodes must not steer the terminal."""
    return _CONTROL.sub(" ", text)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
