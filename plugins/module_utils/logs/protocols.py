"""Read the tables in which UCX says how it moves data, once UCX_PROTO_INFO asks for them."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

# Only the operations that carry NIXL's payload.
PROTO_INFO = {"UCX_PROTO_INFO": "*remote memory*"}
_TITLE = re.compile(r"\| [^|]* by ucp_(\w+)\*?(\(multi\))?([^|]*)")
_SIZE = r"(\d{1,20})([KMG]?)"
_RANGE = re.compile(rf"\|\s*{_SIZE}(?:\.\.(?:{_SIZE}|(inf)))?\s*\|([^|]*)\|([^|]*)\|")
_LANE = re.compile(r"(?:^|\s)([a-z]\w*)/([\w.:@-]+)")
_STAGED = re.compile(r"software emulation|copy-in|copy-out|frag host")
_OPERATIONS = {"put": "WRITE", "get": "READ"}
_SHIFTS = {"": 0, "K": 10, "M": 20, "G": 30}
_MAX_RANGES = 32


class Protocol(NamedTuple):
    lanes: tuple[tuple[str, str], ...]  # transport and device, such as rc_mlx5 and mlx5_0:1
    staged: bool  # the CPU copies the data through a buffer of its own


class Protocols:
    def __init__(self) -> None:
        self._tables: dict[tuple[str, bool, bool], list[tuple[int, float, Protocol]]] = {}
        self._ranges: list[tuple[int, float, Protocol]] = []

    def read(self, line: str) -> None:
        if title := _TITLE.search(line):
            self._ranges = []
            if title[1] in _OPERATIONS:
                on_gpu = "host memory" not in title[3]
                self._tables[_OPERATIONS[title[1]], on_gpu, bool(title[2])] = self._ranges
        elif (row := _RANGE.search(line)) and len(self._ranges) < _MAX_RANGES:
            low = int(row[1]) << _SHIFTS[row[2]]
            high = math.inf if row[5] else int(row[3]) << _SHIFTS[row[4]] if row[3] else low
            lanes = tuple(dict.fromkeys(_LANE.findall(row[7])))
            if lanes:
                self._ranges.append((low, high, Protocol(lanes, bool(_STAGED.search(row[6])))))

    def chosen(self, operation: str, on_gpu: bool, size: int) -> Protocol | None:
        """NIXL posts its transfers as `multi`; UCX's own set-up prints a plain table too."""
        for multi in (True, False):
            for low, high, protocol in self._tables.get((operation, on_gpu, multi), ()):
                if low <= size <= high:
                    return protocol
        return None
