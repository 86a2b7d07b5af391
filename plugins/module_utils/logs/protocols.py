"""Read the tables in which UCX says how it moves data, once UCX_PROTO_INFO asks for them."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

# Only the operations that carry NIXL's payload.
PROTO_INFO = {"UCX_PROTO_INFO": "*remote memory*"}
# Before each line of a table. Without it, a run's logs have the same few lines.
_STAMP = re.compile(r"\n\[[\d.]+\] \[[\w.: -]+\]   (?=[|+])")
_TITLE = re.compile(r"\| [^|]* by ucp_(\w+)\*?(\(multi\))?([^|]*)")
_SIZE = r"(\d{1,20})([KMG]?)"
_RANGE = re.compile(rf"\|\s*{_SIZE}(?:\.\.(?:{_SIZE}|(inf)))?\s*\|([^|]*)\|([^|]*)\|")
_LANE = re.compile(r"(?:^|\s)(?:(\d{1,3})% on )?([a-z]\w*)/([\w.:@-]+)")
_STAGED = re.compile(r"software emulation|copy-in|copy-out|frag host")
# These copy only the local buffer, and reach the peer's memory directly.
_LOCAL_COPIES = ("copy-in", "copy-out")
_OPERATIONS = {"put": "WRITE", "get": "READ"}
_SHIFTS = {"": 0, "K": 10, "M": 20, "G": 30}
_MAX_RANGES = 32


def unstamped(text: str) -> str:
    return _STAMP.sub("\n", text)


class Protocol(NamedTuple):
    lanes: tuple[tuple[str, str], ...]  # transport and device, such as rc_mlx5 and mlx5_0:1
    staged: bool  # the CPU would copy a GPU's data, at either end, through a buffer of its own
    shares: tuple[tuple[str, int], ...]  # each device's percentage of the data


class Range(NamedTuple):
    low: int
    high: float
    protocol: Protocol


def _protocol(method: str, lanes: str, on_gpu: bool) -> Protocol | None:
    found = _LANE.findall(lanes)
    shares: Counter[str] = Counter()
    for percent, _, device in found:
        shares[device] += int(percent or 100)
    is_direct = method.strip() in _LOCAL_COPIES and not on_gpu
    ways = tuple(dict.fromkeys((transport, device) for _, transport, device in found))
    is_staged = bool(_STAGED.search(method)) and not is_direct
    return Protocol(ways, is_staged, tuple(shares.items())) if found else None


@lru_cache(maxsize=1024)
def _cells(text: str, on_gpu: bool) -> tuple[re.Match[str] | None, Range | None]:
    """A title or a range, from the part of a line that other logs have too."""
    title, row = _TITLE.search(text), _RANGE.search(text)
    if title or not row or not (protocol := _protocol(row[6], row[7], on_gpu)):
        return title, None
    low = int(row[1]) << _SHIFTS[row[2]]
    high = math.inf if row[5] else int(row[3]) << _SHIFTS[row[4]] if row[3] else low
    return None, Range(low, high, protocol)


class Protocols:
    def __init__(self) -> None:
        self._tables: dict[tuple[str, bool, bool], list[Range]] = {}
        self._ranges: list[Range] = []
        self._on_gpu = False

    def read(self, line: str) -> None:
        title, sizes = _cells(line[max(line.find("|"), 0) :], self._on_gpu)
        if title:
            self._ranges = []
            if title[1] in _OPERATIONS:
                self._on_gpu = "host memory" not in title[3]
                self._tables[_OPERATIONS[title[1]], self._on_gpu, bool(title[2])] = self._ranges
        elif sizes and len(self._ranges) < _MAX_RANGES:
            self._ranges.append(sizes)

    def chosen(self, operation: str, on_gpu: bool, size: int) -> Protocol | None:
        """NIXL posts its transfers as `multi`; UCX's own set-up prints a plain table too."""
        for multi in (True, False):
            for low, high, protocol in self._tables.get((operation, on_gpu, multi), ()):
                if low <= size <= high:
                    return protocol
        return None
