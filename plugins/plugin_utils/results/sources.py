"""Split loose log files into the outputs of single processes."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...module_utils.contract.masking import Secrets
from ...module_utils.errors import NixlopsError
from ...module_utils.logs.contents import Log
from ...module_utils.logs.parser import Reader, plain
from .diagnosis import recognise
from .log_files import STDIN, Finder, is_named_as_log, read_lines
from .sieve import IdleTalk

_STREAM_ORDER = {".stdout": 0, ".out": 0, ".stderr": 1, ".err": 1}
# Of kubectl --prefix, mpirun --tag-output, srun --label and docker compose, behind any time stamp.
_SPEAKER = re.compile(
    r"\[(?P<pod>pod/[^\s\[\]]+)\]|\[(?P<mpi>\d+,\d+)\]<std|^(?:\S+Z\s+)?(?P<srun>\d{1,6}): "
    r"|^(?:\S+Z\s+)?(?P<service>[\w.-]+) +\|(?: |$)"
)
_ETCD = re.compile(r"etcd", re.IGNORECASE)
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
    is_log: bool  # of a rank, as far as its name and its place tell
    kept_lines: int
    secrets: Secrets
    reader: Reader = field(default_factory=lambda: Reader(recognise))
    opened: int = -1  # the last of the openings that it has shown
    is_bystander: bool = False  # etcd, or a sidecar: its errors are not the benchmark's
    _head: list[str] = field(default_factory=list)
    _count: int = 0

    def __post_init__(self) -> None:
        self._tail: deque[str] = deque(maxlen=self.kept_lines)

    @property
    def log(self) -> Log:
        return self.reader.log

    @property
    def excerpt(self) -> str:
        left_out = self._count - len(self._head) - len(self._tail)
        gap = [f"[{left_out} lines left out]"] if left_out else []
        lines = (*self._head, *gap, *self._tail)
        return "\n".join(self.secrets.mask(plain(line))[:1000] for line in lines)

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

    def pass_over(self, talk: IdleTalk) -> None:
        count, head = len(talk), talk.first(self.kept_lines - len(self._head))
        self._count += count
        self._head += head
        self._tail += talk.last(min(self.kept_lines, count - len(head)))
        self.reader.read([self.secrets.mask(plain(*talk.last(1)))])

    def read(self, line: str, opening: int | None) -> None:
        self.opened = max(self.opened, -1 if opening is None else opening)
        self.reader.read([line])
        self._count += 1
        (self._head if len(self._head) < self.kept_lines else self._tail).append(line[:1000])


def _kept_lines(count: Iterator[int]) -> int:
    """For the next process."""
    number = next(count)
    if number >= MAX_PROCESSES:
        raise NixlopsError(f"the logs hold more than {MAX_PROCESSES:,} processes; analyze fewer")
    return _KEPT_LINES if number < _KEPT_IN_FULL else _KEPT_LINES_OF_REST


def _speaker(line: str) -> str:
    prefix = _SPEAKER.search(line)
    return prefix[prefix.lastgroup or 0] if prefix else ""


def _by_speaker(talk: IdleTalk) -> Iterable[tuple[str, IdleTalk]]:
    spoken: dict[str, list[str]] = {}
    for line in talk.text.split("\n"):
        spoken.setdefault(_speaker(plain(line)), []).append(line)
    return ((speaker, IdleTalk("\n".join(lines))) for speaker, lines in spoken.items())


def _pod(speaker: str) -> str:
    return speaker.rpartition("/")[0] if speaker.count("/") == 2 else speaker


def _tell_ranks(by_speaker: dict[str, list[Source]]) -> None:
    """Beside a rank that has started, a speaker that has not is a dead one."""
    started = {name for name, own in by_speaker.items() if any(s.opened >= 0 for s in own)}
    pods = set(map(_pod, filter(None, started)))
    for speaker in by_speaker.keys() - started if len(by_speaker) > 1 else ():
        for source in by_speaker[speaker]:
            source.is_bystander = bool(_ETCD.search(speaker)) or _pod(speaker) in pods
            # What has no prefix is the launcher's own talk.
            source.is_log = bool(speaker and pods) and not source.is_bystander


def _split(
    name: str, files: list[Path], is_log: bool, count: Iterator[int], secrets: Secrets
) -> list[Source]:
    by_speaker: dict[str, list[Source]] = {}

    def source_of(speaker: str, line: str = "", opening: int | None = None) -> Source:
        origin = f"{name}[{speaker}]" if speaker else name
        own = by_speaker.setdefault(speaker, [])
        if not own or own[-1].is_followed_by(line, opening):
            own.append(Source(origin, origin, files, is_log, _kept_lines(count), secrets))
        elif opening in _TABLE_OPENINGS and len(own) > 1 and own[-2].awaits_table:
            # Without prefixes, the table of two ranks that started together comes behind both.
            own[-2:] = own[-2:][:: -1 if own[-1].log.role == "target" else 1]
        return own[-1]

    for part in read_lines(files):
        if isinstance(part, str):
            line = secrets.mask(part)
            opening = next((n for n, pattern in enumerate(_OPENINGS) if pattern.search(line)), None)
            source_of(_speaker(line), line, opening).read(line, opening)
            continue
        # The first line of each kind has been read, so any prefix has shown itself.
        for speaker, talk in _by_speaker(part) if any(by_speaker) else [("", part)]:
            source_of(speaker).pass_over(talk)
    for own in by_speaker.values():
        for number, source in enumerate(own if len(own) > 1 else [], start=1):
            source.name += f"#{number}"
    _tell_ranks(by_speaker)
    sources = [source for own in by_speaker.values() for source in own]
    return sources or [Source(name, name, files, True, _kept_lines(count), secrets)]


def _read(
    files: Sequence[Path], named: bool, count: Iterator[int], secrets: Secrets
) -> list[Source]:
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
            named or is_named_as_log(own[0]),
            count,
            secrets,
        )
    ]


def groups(paths: Sequence[Path], finder: Finder) -> Iterator[list[Source]]:
    """The processes of the files that were named, and those of each folder."""
    for path in paths:
        if path != STDIN and not path.exists():
            raise NixlopsError(f"{path} does not exist")
    count, secrets = itertools.count(), Secrets({})
    unique = list(filter(finder.is_new, paths))
    yield _read([path for path in unique if not path.is_dir()], True, count, secrets)
    for folder in filter(Path.is_dir, unique):
        for files in finder.by_folder(folder):
            yield _read(files, False, count, secrets)
