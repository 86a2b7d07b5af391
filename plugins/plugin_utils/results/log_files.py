"""Find log files, and read their lines. A log that cannot be read is an error, never a gap."""

import codecs
import contextlib
import importlib
import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

from ...module_utils.errors import NixlopsError
from ...module_utils.logs.contents import Log
from ...module_utils.logs.parser import parse_lines, parse_text
from ..store.files import SHORT_FILE, read_head
from ..store.folder import OUTPUTS, RunFolder
from .diagnosis import recognise
from .sieve import MAX_LINE, IdleTalk, sift

STDIN = Path("-")
MAX_LOG_BYTES = 8 << 30
_BLOCK = 1 << 17
# Imported on demand, since a Python may be built without the last two.
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_LOG_SUFFIXES = {".stdout", ".out", ".stderr", ".err", ".log", ".gz", ".bz2", ".xz"}
_ARCHIVES = {".tar", ".tgz", ".txz", ".zip", ".7z", ".rar", ".zst", ".lz4", ".br"}


def _suffixes(path: Path) -> set[str]:
    return {suffix.lower() for suffix in path.suffixes}


def is_named_as_log(path: Path) -> bool:
    return not _suffixes(path).isdisjoint(_LOG_SUFFIXES)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_LOG_BYTES:
        raise NixlopsError(
            f"{path} is larger than {MAX_LOG_BYTES >> 30} GiB, the limit for a log; "
            "give the part that holds the test"
        )


def _blocks(path: Path) -> Iterator[str]:
    """Of whole lines, unless one is very long."""
    if not _suffixes(path).isdisjoint(_ARCHIVES):
        raise NixlopsError(f"cannot read {path}: unpack it first; only gzip, bzip2 and xz are read")
    try:
        with contextlib.ExitStack() as stack:
            source = os.dup(sys.stdin.fileno()) if path == STDIN else path
            stream: Any = stack.enter_context(open(source, "rb"))  # noqa: PTH123 - or a descriptor
            _check_size(path, os.fstat(stream.fileno()).st_size)
            for magic, module in _COMPRESSIONS.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(importlib.import_module(module).open(stream))
            # PowerShell's ">" writes UTF-16.
            wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            text = io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", errors="replace")
            size = 0  # of a pipe or a packed file, it shows only on the way
            while block := text.read(_BLOCK) + text.readline(MAX_LINE):
                size += len(block)
                _check_size(path, size)
                yield block.removesuffix("\n")
    except NixlopsError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise NixlopsError(f"cannot read {path}: {error}") from error


def read_lines(paths: Iterable[Path]) -> Iterator[str | IdleTalk]:
    return sift(itertools.chain.from_iterable(map(_blocks, paths)))


def parse_files(paths: Iterable[Path]) -> Log:
    """One process's files, standard output first."""
    lines = (part if isinstance(part, str) else part.last(1)[0] for part in read_lines(paths))
    return parse_lines(lines, recognise)


def parse_stored(paths: Sequence[str]) -> tuple[Log, list[int]]:
    """As `parse_files`, for the many short logs that workers have sent. Also gives their sizes."""
    try:
        heads = [read_head(path, SHORT_FILE) for path in paths]
    except OSError as error:
        raise NixlopsError(f"cannot read {' or '.join(paths)}: {error.strerror}") from error
    sizes = list(map(len, heads))
    if SHORT_FILE in sizes:
        files = list(map(Path, paths))
        return parse_files(files), [file.stat().st_size for file in files]
    text = b"\n".join(heads).decode(errors="replace")
    return parse_text(text.replace("\r", "\n"), recognise), sizes


def _unreadable(error: OSError) -> NoReturn:
    raise NixlopsError(f"cannot read {error.filename}: {error.strerror}") from error


class Finder:
    """Follows links, and finds each file once however many of them lead to it."""

    def __init__(self) -> None:
        self.passed_over: list[str] = []
        self._seen: set[str] = set()

    def is_new(self, path: Path) -> bool:
        real = os.path.realpath(path)
        is_new = real not in self._seen
        self._seen.add(real)
        return is_new

    def _is_wanted(self, path: Path) -> bool:
        if not path.exists():
            raise NixlopsError(f"cannot read {path}: it is a link to nothing")
        is_hidden = path.name.startswith(".")
        if path.name.startswith("._") or (is_hidden and not is_named_as_log(path)):
            self.passed_over.append(str(path))
            return False
        if not (path.is_file() or path.is_dir()):
            raise NixlopsError(f"cannot read {path}: it is no plain file")
        return self.is_new(path)

    def by_folder(self, top: Path) -> Iterator[list[Path]]:
        for parent, folders, names in os.walk(top, onerror=_unreadable, followlinks=True):
            if RunFolder(Path(parent)).exists():
                raise NixlopsError(f"{parent} is a run folder; analyze one run at a time")
            folders[:] = [name for name in sorted(folders) if self._is_wanted(Path(parent, name))]
            own = OUTPUTS if "results.json" in names else ()
            files = (Path(parent, name) for name in sorted(names) if name not in own)
            yield list(filter(self._is_wanted, files))
