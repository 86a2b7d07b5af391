"""The figures in a line: a row of nixlbench's table, or an event of the probe."""

from __future__ import annotations

import itertools
import math
import re
from dataclasses import fields
from typing import Any

from ..contract import signatures
from ..contract.kv import Timings
from .contents import Row

_FIGURES = [figure.name for figure in fields(Row)[2:]]
_COLUMNS = {
    "B/W (GB/Sec)": "bandwidth_gb_s",
    "Aggregate B/W (GB/Sec)": "aggregate_gb_s",
    "Network Util (%)": "network_util_percent",
    "Avg Lat. (us)": "avg_latency_us",
    **{
        f"{statistic} {phase} (us)": f"{statistic}_{phase}_us".lower()
        for statistic in ("Avg", "P99")
        for phase in ("Prep", "Post", "Tx")
    },
}
_COLUMN = re.compile(r"Batch Size|[^\s()][^()]{0,40}\([^()]*\)")
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?|inf|nan)")
_ONLY_NUMBERS = re.compile(r"[0-9]+(?:\.[0-9]+)?(?: +[0-9]+(?:\.[0-9]+)?)*")
# Some prefixes, such as mpirun's "[1,0]<stdout>:", touch the first cell.
_CELL_BREAK = re.compile(r"\s+|(?<=[:|\]>])")
_NUMBERS = re.compile(r"[0-9]\s+[0-9]+\s+[-0-9in]")  # as every row has them, and few other lines
_ROW_START = re.compile(r"\d+(?:\s+[\d.]+)*")
_CUT_CELL = re.compile(r"\d+\.?")


def timings(event: dict[str, Any]) -> Timings:
    def seconds(name: str) -> list[float]:
        figures = [float(figure) for figure in event[name]]
        if not figures or not all(0 < figure < math.inf for figure in figures):
            raise ValueError(name)
        return figures

    return Timings(
        requests=seconds("requests"),
        waves=seconds("waves"),
        posting=seconds("posting"),
        legs=seconds("legs"),
        control_legs=seconds("control_legs"),
    )


def _finite(value: Any) -> float | None:
    return figure if math.isfinite(figure := float(value)) else None


def column_of(row: Row, line: str) -> int:
    """Where the row begins, behind any prefix."""
    if line.startswith(f"{row.block_size} "):
        return 0
    start = re.search(rf"{row.block_size}\s+{row.batch_size}\s", line)
    return start.start() if start else 0


def _runs_of_numbers(line: str) -> list[list[str]]:
    if _ONLY_NUMBERS.fullmatch(line):
        return [line.split()]
    cells = filter(None, _CELL_BREAK.split(line))
    runs = itertools.groupby(cells, key=lambda cell: bool(_NUMBER.fullmatch(cell)))
    return [list(run) for numeric, run in runs if numeric]


def table_row(line: str, columns: list[str]) -> Row | None:
    if not (columns and _NUMBERS.search(line)):
        return None
    for run in _runs_of_numbers(line):
        # From the right, because a prefix may end in a number, as a time stamp does.
        cells = run[-len(columns) :]
        if not 3 <= len(columns) <= len(cells):
            continue
        # A cut-off row behind such a prefix has the batch size where a bandwidth's decimals belong.
        shifted = columns[2].startswith("B/W") and cells[2].isdigit()
        if all(cell.isdigit() and len(cell) < 20 for cell in cells[:2]) and not shifted:
            named = zip(columns, cells)
            figures = {_COLUMNS[name]: _finite(cell) for name, cell in named if name in _COLUMNS}
            return Row(int(cells[0]), int(cells[1]), **figures)
    return None


def header_columns(line: str) -> list[str]:
    return _COLUMN.findall(" ".join(line[line.index(signatures.TABLE_HEADER) :].split()))


def has_cut_cell(row_line: str, columns: list[str]) -> bool:
    """nixlbench gives every time a decimal, so a row that ends without one is cut."""
    return columns[-1] == "P99 Tx (us)" and bool(_CUT_CELL.fullmatch(row_line.rsplit(None, 1)[-1]))


def is_start_of_row(line: str, column: int) -> bool:
    return bool(_ROW_START.fullmatch(line, column))


def probe_row(event: dict[str, Any]) -> Row:
    figures = {name: _finite(event[name]) for name in _FIGURES if name in event}
    return Row(int(event["block_size"]), int(event["batch_size"]), **figures)
