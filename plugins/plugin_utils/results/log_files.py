"""Find log files, and read their lines. A log that cannot be read is an error, never a gap."""

import codecs
import contextlib
import dbm.dumb
import importlib
import io
import itertools
import os
import shelve
import sys
from collections.abc import Collection, Iterable, Iterator, MutableMapping
from pathlib import Path
from typing import Any, NoReturn

from ...module_utils.errors import NixlopsError
from ...module_utils.logs.parser import Log, Recognise, parse_lines
from ..store.folder import OUTPUTS, RunFolder

Parsed = MutableMapping[str, Log] | None  # logs that have been read before, if any are kept
STDIN = Path("-")
MAX_LOG_BYTES = 8 << 30
_MAX_LINE = 1 << 16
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


def read_lines(path: Path) -> Iterator[str]:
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
            while line := text.readline(_MAX_LINE):
                size += len(line)
                _check_size(path, size)
                yield line
    except NixlopsError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise NixlopsError(f"cannot read {path}: {error}") from error


def parse_files(paths: Iterable[Path], recognise: Recognise | None = None) -> Log:
    """One process's files, standard output first."""
    return parse_lines(itertools.chain.from_iterable(map(read_lines, paths)), recognise)


def parsed_logs(private_dir: Path) -> shelve.Shelf[Log]:
    """For the tasks of one playbook. It holds pickles, so it must never be in a run folder."""
    database: Any = dbm.dumb.open(str(private_dir / "parsed-logs"))  # noqa: SIM115 - the shelf's
    return shelve.Shelf(database)


def parse_once(paths: Collection[Path], recognise: Recognise, parsed: Parsed) -> Log:
    if parsed is None:
        return parse_files(paths, recognise)
    stamps = [(str(p), (stat := p.stat()).st_size, stat.st_mtime_ns) for p in paths]
    log = parsed.get(key := repr(stamps))
    if log is None:
        log = parsed[key] = parse_files(paths, recognise)
    return log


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
