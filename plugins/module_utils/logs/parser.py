"""Read one process's output, from nixlbench or from the probe, a line at a time."""

from __future__ import annotations

import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from ..contract import signatures
from ..contract.masking import SECRET_FLAGS
from . import figures
from .contents import Log, Row, Table
from .protocols import unstamped

_MAX_SEARCHED = 2000  # of a line, for signatures and errors
_MAX_ROWS = 10_000  # a sweep has at most 64 x 31; a start block of 0 prints rows without end
_MAX_FAILURES = 20
_MAX_SETTINGS = 500
_MAX_TABLES = 10
# The logs of a run repeat most of their lines, so what a short one means is worked out once.
_MAX_REMEMBERED, _REMEMBERED_LINES = 300, 4096
_FAILURE = re.compile("|".join(map(re.escape, signatures.FAILURES)))
# How UCX, Abseil, libfabric, a shell, Slurm, MPI and Python mark an error.
_MARKED_ERROR = re.compile(
    r"\b(?:ERROR|FATAL)\b|(?:[Ee]rror|ERR|Exception|[Ff]atal|panic):|\b[EF]\d{4} \d\d:|<warn>"
    r"|Caught signal|ib_mlx5_log|: (?:command )?not found|No such file|Permission denied"
    r"|core dumped|\bKilled\b"
)
_WORDED_ERROR = re.compile(r"\b(?:error|fail(?:ed|ure)|cannot|could not|unable to)\b", re.I)
_UCX_DEBUG = re.compile(r"\sUCX  (?:DEBUG|TRACE|REQ|DATA|ASYNC|FUNC|POLL) ")
# Behind a launcher's prefix at most: another message, cut short by this one, is longer.
_WHOLLY_UCX_DEBUG = re.compile(
    rf"(?:\S+\s+){{0,3}}\S*\[\d+\.\d+\] \[\S+\] .{{0,80}}{_UCX_DEBUG.pattern}"
)
_CHATTER = re.compile(
    rf"\b(?:DEBUG|TRACE|INFO)\b|<(?:info|debug)>|\bI\d{{4}} \d\d:|{_UCX_DEBUG.pattern}"
)
_ALONE = re.compile(r"Using null runtime|expecting 1 total")
_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONFIG = re.compile(r"\(--(\w{1,80})\b[^()]{0,300}\)\s*:(.*)")
_REGISTERED = re.compile(rf"{signatures.REGISTERED} (\d{{1,9}}) item \d+ of (\d{{1,9}})")
_WORKER = re.compile(
    r"Init \w+ worker, dev (\S*) rank (\d{1,9}), type (initiator|target)(?:, hostname ([^\s,]+))?"
)
_PROBE = '{"probe": '
# Names the known signature that a line has, if any.
Recognise = Callable[[str], "str | None"]


@lru_cache(maxsize=_REMEMBERED_LINES)
def _error_marks(line: str) -> tuple[bool, bool]:
    """Whether its author calls it an error, and whether it reads like one."""
    if _CHATTER.search(line):
        return False, False
    is_marked = bool(_MARKED_ERROR.search(line))
    return is_marked, is_marked or bool(_WORDED_ERROR.search(line))


def plain(line: str) -> str:
    line = _ESCAPE.sub("", line) if "\x1b" in line else line
    # A log copied from a web page or a chat has no-break spaces.
    return line.replace("\N{NO-BREAK SPACE}", " ").strip()


class Reader:
    def __init__(self, recognise: Recognise | None = None) -> None:
        self.log = Log()
        self._recognise = recognise
        self._row_column = 0  # where the last row began, behind any prefix

    def _note(self, line: str) -> None:
        log, line = self.log, line[:_MAX_SEARCHED]
        if self._recognise and (signature := self._recognise(line)):
            log.signatures.setdefault(signature, line[:300])
        elif not log.marked_error:
            is_marked, is_error = _error_marks(line)
            log.marked_error = line[:300] if is_marked else None
            if is_error and not log.first_error:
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
                self._add_row(figures.probe_row(event))
            elif event["probe"] == "kv":
                self.log.timings = figures.timings(event)
            elif event["probe"] == "error":
                self._fail(str(event["message"]))
                self._note(str(event["message"]))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            self._fail(f"unreadable line: {line}")

    def _other_line(self, line: str) -> None:
        log = self.log
        columns = log.tables[-1].columns if log.tables and log.engine == "nixlbench" else []
        if row := figures.table_row(line, columns):
            self._add_row(row)
            self._row_column = figures.column_of(row, line)
            log.ends_in_row = figures.has_cut_cell(line, columns)
        else:
            log.ends_in_row = bool(columns) and figures.is_start_of_row(line, self._row_column)
            log.is_alone |= not log.tables and bool(_ALONE.search(line))
            self._note(line)

    def _failure(self, line: str) -> None:
        self._fail(line)
        self._note(line)

    def _configuration(self, _: None) -> None:
        self._open_table(fresh=True)

    def _settings(self, settings: dict[str, str]) -> None:
        if settings:
            config = self._open_table().config
            config.update(itertools.islice(settings.items(), _MAX_SETTINGS - len(config)))

    def _header(self, columns: list[str]) -> None:
        self._open_table().columns = columns

    def _registration(self, complaint: str | None) -> None:
        if complaint:
            self._failure(complaint)

    def _worker(self, worker: re.Match[str]) -> None:
        self.log.device, rank, self.log.role, self.log.hostname = worker.groups()
        self.log.rank = int(rank)

    def _ucx_table(self, line: str) -> None:
        self.log.protocols.read(line)

    def take(self, meanings: Iterable[Meaning | None]) -> None:
        log = self.log
        for step, content, last_line in filter(None, meanings):
            if step is not Reader._ucx_table:
                log.last_line, log.ends_in_row = last_line or log.last_line, False
            step(self, content)

    def read(self, lines: Iterable[str]) -> None:
        self.take((_remembered if len(x) <= _MAX_REMEMBERED else _meaning)(x) for x in lines)


Step = Callable[[Reader, Any], None]
Meaning = tuple[Step, Any, str]  # with the line as the reason for a failure would quote it


def _step(line: str) -> tuple[Step, Any]:
    """The one that takes this line, whatever came before it, and what it is given."""
    if line.endswith((" |", "-+")) and not (_CONFIG.search(line) or _FAILURE.search(line)):
        return Reader._ucx_table, line
    if _PROBE in line:
        return Reader._probe_line, line
    if _FAILURE.search(line):
        return Reader._failure, line
    if signatures.CONFIGURATION in line:
        return Reader._configuration, None
    if setting := _CONFIG.search(line):
        name, value = sys.intern(setting[1]), sys.intern(setting[2].strip()[:1000])
        return Reader._settings, {} if name in SECRET_FLAGS else {name: value}
    if signatures.TABLE_HEADER in line:
        return Reader._header, figures.header_columns(line)
    if registered := _REGISTERED.search(line):
        is_stale = int(registered[1]) >= int(registered[2])
        return Reader._registration, f"stale keys in etcd: {line}" if is_stale else None
    if worker := _WORKER.search(line):
        return Reader._worker, worker
    return Reader._other_line, line


def _meaning(raw: str) -> Meaning | None:
    if not (line := plain(raw)):
        return None
    step, content = _step(line)
    return step, content, "" if step is Reader._settings else line[:300]


_remembered = lru_cache(maxsize=_REMEMBERED_LINES)(_meaning)


@lru_cache(maxsize=64)
def _block_meanings(block: str) -> list[Meaning]:
    """A configuration block is the same in all tests of a case. Its settings become one step."""
    meanings: list[Meaning] = []
    lines = filter(None, map(_meaning, block.split("\n")))
    for step, run in itertools.groupby(lines, key=lambda meaning: meaning[0]):
        if step is Reader._settings:
            meanings.append((step, {k: v for _, own, _ in run for k, v in own.items()}, ""))
        else:
            meanings += run
    return meanings


def is_idle_talk(line: str, recognise: Recognise) -> bool:
    """Whether it is one of UCX's debug lines, and tells a reader nothing."""
    return (
        bool(_WHOLLY_UCX_DEBUG.match(line, 0, _MAX_REMEMBERED))
        and _step(line)[0] is Reader._other_line
        and not (recognise(line[:_MAX_SEARCHED]) or _ALONE.search(line))
    )


def parse_lines(lines: Iterable[str], recognise: Recognise | None = None) -> Log:
    reader = Reader(recognise)
    reader.read(lines)
    return reader.log


def parse_text(text: str, recognise: Recognise) -> Log:
    """Of a short log."""
    reader, text = Reader(recognise), unstamped(text)
    start = text.find(f"{signatures.CONFIGURATION}\n") + len(signatures.CONFIGURATION)
    if len(signatures.CONFIGURATION) <= start < (end := text.find(f"\n{signatures.TABLE_HEADER}")):
        reader.read(text[:start].split("\n"))
        reader.take(_block_meanings(text[start:end]))
        text = text[end:]
    reader.read(text.split("\n"))
    return reader.log
