"""Expand Slurm's lists of names. scontrol does that too, but with a process for each list."""

import itertools
import math
import re

from ....module_utils.errors import NixlopsError

_MOST_NAMES = 1 << 17
_RANGE = r"[0-9]{1,18}(?:-[0-9]{1,18})?"
_NAME = rf"(?:[^][,\s]|\[{_RANGE}(?:,{_RANGE})*\])+"


def _spans(listed: str) -> list[tuple[range, int]]:
    """Each with the width to which its numbers are padded."""
    bounds = (span.split("-") for span in listed.split(","))
    return [(range(int(ends[0]), int(ends[-1]) + 1), len(ends[0])) for ends in bounds]


def expand(hostlist: str) -> list[str]:
    """Such as gpu[01-04,07],rack[1-2]-n[1-8]."""
    refusal = NixlopsError("it has a list of names that cannot be read")
    if not re.fullmatch(rf"{_NAME}(?:,{_NAME})*", hostlist):
        raise refusal
    names: list[str] = []
    for pattern in re.findall(_NAME, hostlist):
        pieces = re.split(r"[][]", pattern)
        brackets = list(map(_spans, pieces[1::2]))
        count = math.prod(sum(len(span) for span, _ in spans) for spans in brackets)
        is_backwards = not all(span for spans in brackets for span, _ in spans)
        if is_backwards or len(names) + count > _MOST_NAMES:
            raise refusal
        choices = [[piece] for piece in pieces]
        choices[1::2] = (
            [str(number).zfill(width) for span, width in spans for number in span]
            for spans in brackets
        )
        names += map("".join, itertools.product(*choices))
    return names
