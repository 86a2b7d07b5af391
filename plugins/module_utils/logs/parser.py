"""Read one process's output, from nixlbench or from the probe, a line at a time."""

from __future__ import annotations

import itertools
import json
import math
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any

from ..contract import signatures
from ..contract.kv import Timings
from ..contract.masking import SECRET_FLAGS
from .protocols import Protocols

_MAX_SEARCHED = 2000  # of a line, for signatures and errors
_MAX_ROWS = 10_000  # a sweep has at most 64 x 31; a start block of 0 prints rows without end
_MAX_FAILURES = 20
_MAX_SETTINGS = 500
_MAX_TABLES = 10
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
_FAILURE = re.compile("|".join(map(re.escape, signatures.FAILURES)))
# How UCX, Abseil, libfabric, a shell, Slurm, MPI and Python mark an error.
_MARKED_ERROR = re.compile(
    r"\b(?:ERROR|FATAL)\b|(?:[Ee]rror|ERR|Exception|[Ff]atal|panic):|\b[EF]\d{4} \d\d:|<warn>"
    r"|Caught signal|ib_mlx5_log|: (?:command )?not found|No such file|Permission denied"
    r"|core dumped|\bKilled\b"
)
_WORDED_ERROR = re.compile(r"\b(?:error|fail(?:ed|ure)|cannot|could not|unable to)\b", re.I)
_CHATTER = re.compile(r"\b(?:DEBUG|TRACE|INFO)\b|<(?:info|debug)>|\bI\d{4} \d\d:")
_ALONE = re.compile(r"Using null runtime|expecting 1 total")
_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONFIG = re.compile(r"\(--(\w{1,80})\b[^()]{0,300}\)\s*:(.*)")
_COLUMN = re.compile(r"Batch Size|[^\s()][^()]{0,40}\([^()]*\)")
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?|inf|nan)")
# Some prefixes, such as mpirun's "[1,0]<stdout>:", touch the first cell.
_CELL_BREAK = re.compile(r"\s+|(?<=[:|\]>])")
_REGISTERED = re.compile(rf"{signatures.REGISTERED} (\d{{1,9}}) item \d+ of (\d{{1,9}})")
_WORKER = re.compile(
    r"Init \w+ worker, dev (\S*) rank (\d{1,9}), type (initiator|target)(?:, hostname ([^\s,]+))?"
)
_PROBE = '{"probe": '
_NUMBERS = re.compile(r"[0-9]\s+[0-9]+\s+[-0-9in]")  # as every row has them, and few other lines
_ROW_START = re.compile(r"\d+(?:\s+[\d.]+)*")
# Names the known signature that a line has, if any.
Recognise = Callable[[str], "str | None"]


@dataclass(frozen=True)
class Row:
    """A figure is None where the log lacks it, or holds no finite number."""

    block_size: int
    batch_size: int
    bandwidth_gb_s: float | None = None
    aggregate_gb_s: float | None = None
    network_util_percent: float | None = None
    avg_latency_us: float | None = None
    avg_prep_us: float | None = None
    p99_prep_us: float | None = None
    avg_post_us: float | None = None
    p99_post_us: float | None = None
    avg_tx_us: float | None = None
    p99_tx_us: float | None = None


@dataclass
class Table:
    """One run as rank 0 prints it: a configuration block, a header and rows."""

    config: dict[str, Any] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


@dataclass
class Log:
    tables: list[Table] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    engine: str = "nixlbench"
    role: str | None = None
    hostname: str | None = None
    device: str | None = None
    rank: int | None = None
    is_alone: bool = False  # the test has no other process
    first_error: str | None = None  # of the lines without a known signature
    marked_error: str | None = None  # the first of those that its author has called an error
    last_line: str = ""
    ends_in_row: bool = False  # in the middle of one
    protocols: Protocols = field(default_factory=Protocols)
    signatures: dict[str, str] = field(default_factory=dict)  # to the first line that has it
    timings: Timings | None = None  # of KV-cache hand-overs


def _timings(event: dict[str, Any]) -> Timings:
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
    return float(value) if math.isfinite(float(value)) else None


def _table_row(line: str, columns: list[str]) -> Row | None:
    for numeric, run in itertools.groupby(
        filter(None, _CELL_BREAK.split(line)), key=lambda cell: bool(_NUMBER.fullmatch(cell))
    ):
        # From the right, because a prefix may end in a number, as a time stamp does.
        cells = list(run)[-len(columns) :]
        if not numeric or not 3 <= len(columns) <= len(cells):
            continue
        # A cut-off row behind such a prefix has the batch size where a bandwidth's decimals belong.
        shifted = columns[2].startswith("B/W") and cells[2].isdigit()
        if all(cell.isdigit() and len(cell) < 20 for cell in cells[:2]) and not shifted:
            named = zip(columns, cells)
            figures = {_COLUMNS[name]: _finite(cell) for name, cell in named if name in _COLUMNS}
            return Row(int(cells[0]), int(cells[1]), **figures)
    return None


def plain(line: str) -> str:
    # A log copied from a web page or a chat has no-break spaces.
    return _ESCAPE.sub("", line).replace("\N{NO-BREAK SPACE}", " ").strip()


class Reader:
    def __init__(self, recognise: Recognise | None = None) -> None:
        self.log = Log()
        self._recognise = recognise
        self._row_column = 0  # where the last row began, behind any prefix

    def _note(self, line: str) -> None:
        log, line = self.log, line[:_MAX_SEARCHED]
        if self._recognise and (signature := self._recognise(line)):
            log.signatures.setdefault(signature, line[:300])
        elif not (log.marked_error or _CHATTER.search(line)):
            log.marked_error = line[:300] if _MARKED_ERROR.search(line) else None
            if not log.first_error and (log.marked_error or _WORDED_ERROR.search(line)):
                log.first_error = line[:300]

    def _fail(self, line: str) -> None:
        line = line.strip()[:300]
        if len(self.log.failures) < _MAX_FAILURES and line not in self.log.failures:
            self.log.failures.append(line)

    def _add_table(self, table: Table) -> None:
        """A process has one, so beyond a few the count no longer matters."""
        self.log.tables[_MAX_TABLES - 1 :] = [table]

    def _open_table(self, fresh: bool = False) -> Table:
        """The table whose header is still to come."""
        if fresh or not self.log.tables or self.log.tables[-1].columns:
            self._add_table(Table())
        return self.log.tables[-1]

    def _add_row(self, row: Row | None) -> None:
        if row and len(self.log.tables[-1].rows) < _MAX_ROWS:
            self.log.tables[-1].rows.append(row)

    def _probe_line(self, line: str) -> None:
        self.log.engine = "probe"
        try:
            event, _ = json.JSONDecoder().raw_decode(line, line.index(_PROBE))
            if event["probe"] == "start":
                self.log.role = event["role"]
                if event["role"] == "initiator" and not event.get("rank"):
                    self._add_table(Table(dict(event["options"]), ["probe"]))
            elif event["probe"] == "row":
                names = [figure.name for figure in fields(Row)[2:] if figure.name in event]
                figures = {name: _finite(event[name]) for name in names}
                self._add_row(Row(int(event["block_size"]), int(event["batch_size"]), **figures))
            elif event["probe"] == "kv":
                self.log.timings = _timings(event)
            elif event["probe"] == "error":
                self._fail(str(event["message"]))
                self._note(str(event["message"]))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            self._fail(f"unreadable line: {line}")

    def _other_line(self, line: str) -> None:
        log = self.log
        columns = log.tables[-1].columns if log.tables and log.engine == "nixlbench" else []
        row = _table_row(line, columns) if columns and _NUMBERS.search(line) else None
        if row:
            self._add_row(row)
            start = re.search(rf"{row.block_size}\s+{row.batch_size}\s", line)
            self._row_column = start.start() if start else 0
            # nixlbench gives every time a decimal, so a row that ends without one is cut.
            log.ends_in_row = columns[-1] == "P99 Tx (us)" and bool(re.search(r"\s\d+\.?$", line))
        else:
            log.ends_in_row = bool(columns and _ROW_START.fullmatch(line, self._row_column))
            log.is_alone |= not log.tables and bool(_ALONE.search(line))
            self._note(line)

    def read(self, line: str) -> None:
        """Takes a line that is `plain` and not empty."""
        log, setting = self.log, _CONFIG.search(line)
        if not setting:
            if line.endswith((" |", "-+")) and not _FAILURE.search(line):  # one of UCX's tables
                log.protocols.read(line)
                return
            log.last_line = line[:300]
        log.ends_in_row = False
        if _PROBE in line:
            self._probe_line(line)
        elif _FAILURE.search(line):
            self._fail(line)
            self._note(line)
        elif signatures.CONFIGURATION in line:
            self._open_table(fresh=True)
        elif setting:
            if setting[1] not in SECRET_FLAGS:
                config = self._open_table().config
                if len(config) < _MAX_SETTINGS:
                    config[sys.intern(setting[1])] = sys.intern(setting[2].strip()[:1000])
        elif signatures.TABLE_HEADER in line:
            header = " ".join(line[line.index(signatures.TABLE_HEADER) :].split())
            self._open_table().columns = _COLUMN.findall(header)
        elif registered := _REGISTERED.search(line):
            if int(registered[1]) >= int(registered[2]):
                self._fail(f"stale keys in etcd: {line}")
                self._note(f"stale keys in etcd: {line}")
        elif worker := _WORKER.search(line):
            log.device, rank, log.role, log.hostname = worker.groups()
            log.rank = int(rank)
        else:
            self._other_line(line)


def parse_lines(lines: Iterable[str], recognise: Recognise | None = None) -> Log:
    reader = Reader(recognise)
    for line in filter(None, map(plain, lines)):
        reader.read(line)
    return reader.log
