"""Split loose log files into the outputs of single processes."""

import itertools
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ...module_utils.logs.parser import STDIN, Log, Reader, plain, read_lines
from ...module_utils.masking import Secrets, shown_secret
from ..run_folder import OUTPUTS, RunFolder
from ..verdict.diagnosis import recognise

_STREAM_ORDER = {".stdout": 0, ".out": 0, ".stderr": 1, ".err": 1}
_LOG_SUFFIXES = (*_STREAM_ORDER, ".log", ".gz")
# Of kubectl --prefix, mpirun --tag-output, srun --label and docker compose, behind any time stamp.
_SPEAKER = re.compile(
    r"\[(?P<pod>pod/[^\]]+)\]|\[(?P<mpi>\d+,\d+)\]<std|^(?:\S+Z\s+)?(?P<srun>\d{1,6}): "
    r"|^(?:\S+Z\s+)?(?P<service>[\w.-]+) +\|(?: |$)"
)
# What a process says once as it starts, in this order.
_OPENINGS = (
    re.compile(
        r"Connecting to ETCD|Using address \S+ port|Using null runtime|\"probe\": \"start\""
    ),
    re.compile(r"Init \w+ worker, dev"),
    re.compile(r"NIXLBench Configuration"),
    re.compile(r"Block Size \(B\)"),
)
_PROCESS, _WORKER, *_TABLE_OPENINGS = range(len(_OPENINGS))
_BEFORE_OPENING = re.compile(r"WARNING: Adjusting (num|warmup)_iter")
MAX_PROCESSES = 100_000
# The lines that the report gets from each end of a process's output, and from how many processes.
_KEPT_LINES, _KEPT_IN_FULL, _KEPT_LINES_OF_REST = 150, 200, 8


@dataclass(eq=False)
class Source:
    """One process's output."""

    name: str
    origin: str  # its file, and its prefix in that file
    files: list[Path]
    is_log: bool  # by its name, or since the user has named it
    kept_lines: int
    reader: Reader = field(default_factory=lambda: Reader(recognise))
    opened: int = -1  # the last of the openings that it has shown
    _head: list[str] = field(default_factory=list)
    _tail: deque[str] = field(default_factory=deque)
    _count: int = 0

    @property
    def log(self) -> Log:
        return self.reader.log

    @property
    def excerpt(self) -> str:
        left_out = self._count - len(self._head) - len(self._tail)
        gap = [f"[{left_out} lines left out]"] if left_out else []
        return "\n".join([*self._head, *gap, *self._tail])

    @property
    def awaits_table(self) -> bool:
        return self.log.role == "initiator" and not self.log.tables

    def is_followed_by(self, line: str, opening: int | None) -> bool:
        """Whether another process begins. Ranks that share a file mix their first lines."""
        if opening is None:
            return bool(self.log.tables and _BEFORE_OPENING.search(line))
        if opening == _WORKER:
            return bool(self.log.role)
        is_probe = opening == _PROCESS and self.log.engine == "probe"
        return is_probe or (opening <= self.opened and bool(self.log.tables))

    def read(self, line: str, opening: int | None) -> None:
        self.opened = max(self.opened, -1 if opening is None else opening)
        self.reader.read(line)
        self._count += 1
        (self._head if len(self._head) < self.kept_lines else self._tail).append(line[:1000])
        if len(self._tail) > self.kept_lines:
            self._tail.popleft()


def _kept_lines(count: Iterator[int]) -> int:
    """For the next process."""
    number = next(count)
    if number >= MAX_PROCESSES:
        raise NixlopsError(f"the logs hold more than {MAX_PROCESSES:,} processes; analyze fewer")
    return _KEPT_LINES if number < _KEPT_IN_FULL else _KEPT_LINES_OF_REST


def _masked_lines(files: Sequence[Path]) -> Iterator[str]:
    shown: dict[str, str] = {}
    secrets = Secrets(shown)
    for path in files:
        for line in filter(None, map(plain, read_lines(path))):
            if (secret := shown_secret(line)) and len(shown) < 100:
                shown[secret] = secret
                secrets = Secrets(shown)
            yield secrets.mask(line)


def _split(name: str, files: list[Path], is_log: bool, count: Iterator[int]) -> list[Source]:
    by_speaker: dict[str, list[Source]] = {}
    for line in _masked_lines(files):
        prefix = _SPEAKER.search(line)
        speaker = prefix[prefix.lastgroup or 0] if prefix else ""
        origin = f"{name}[{speaker}]" if speaker else name
        opening = next((n for n, pattern in enumerate(_OPENINGS) if pattern.search(line)), None)
        own = by_speaker.setdefault(speaker, [])
        if not own or own[-1].is_followed_by(line, opening):
            own.append(Source(origin, origin, files, is_log and not speaker, _kept_lines(count)))
        elif opening in _TABLE_OPENINGS and len(own) > 1 and own[-2].awaits_table:
            # Without prefixes, the table of two ranks that started together comes behind both.
            own[-2:] = own[-2:][:: -1 if own[-1].log.role == "target" else 1]
        own[-1].read(line, opening)
    for own in by_speaker.values():
        for number, source in enumerate(own if len(own) > 1 else [], start=1):
            source.name += f"#{number}"
    if len(by_speaker) > 1:  # what has no prefix is then the launcher's own talk
        for source in by_speaker.get("", ()):
            source.is_log = False
    sources = [source for own in by_speaker.values() for source in own]
    return sources or [Source(name, name, files, True, _kept_lines(count))]


def _read(files: Sequence[Path], named: bool, count: Iterator[int]) -> list[Source]:
    """Files such as rank0.stdout and rank0.stderr are one process."""
    by_process: dict[Path, list[Path]] = {}
    for path in sorted(files, key=lambda path: _STREAM_ORDER.get(path.suffix, 0)):
        process = path.with_suffix("") if path.suffix in _STREAM_ORDER else path
        by_process.setdefault(process, []).append(path)
    return [
        source
        for process, own in sorted(by_process.items())
        for source in _split(
            "stdin" if process == STDIN else str(process),
            own,
            named or own[0].suffix in _LOG_SUFFIXES,
            count,
        )
    ]


def groups(paths: Sequence[Path]) -> Iterator[list[Source]]:
    """The processes of the files that were named, and those of each folder."""
    for path in paths:
        if path != STDIN and not path.exists():
            raise NixlopsError(f"{path} does not exist")
    count = itertools.count()
    yield _read([path for path in dict.fromkeys(paths) if not path.is_dir()], True, count)
    for folder in filter(Path.is_dir, dict.fromkeys(paths)):
        for parent, subfolders, names in os.walk(folder):
            if RunFolder(Path(parent)).exists():
                raise NixlopsError(f"{parent} is a run folder; analyze one run at a time")
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            own = OUTPUTS if "results.json" in names else ()
            files = (Path(parent, n) for n in names if not n.startswith(".") and n not in own)
            yield _read([path for path in files if path.is_file()], False, count)
