"""Reading and writing the controller's files."""

import contextlib
import fcntl
import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import IO, Any

from ...module_utils.errors import NixlopsError

SHORT_FILE = 1 << 16
_THREADS = threading.RLock()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[IO[str]]:
    """Open to append, alone among tasks and threads. A thread that waits holds no descriptor."""
    with _THREADS, path.open("a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def read_head(path: Path | str, size: int) -> bytes:
    """A file object takes longer to set up than one of a run's many short files takes to read."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, size)
    finally:
        os.close(descriptor)


def read_json(path: Path | str, absent: Any = None, object_hook: Any = None) -> Any:
    try:
        if len(content := read_head(path, SHORT_FILE)) == SHORT_FILE:
            content = Path(path).read_bytes()
        return json.loads(content.decode(), object_hook=object_hook)
    except FileNotFoundError:
        return absent
    except RecursionError as error:
        raise NixlopsError(f"cannot read {path}: it is nested too deeply") from error
    except (OSError, ValueError) as error:
        raise NixlopsError(f"cannot read {path}: {error}") from error


def write_pieces(path: Path, pieces: Iterable[str]) -> None:
    """Replace a file in one step, so that a killed controller leaves none half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.writelines(pieces)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str) -> None:
    write_pieces(path, [text])


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    """Without `indent` it is several times faster, but holds the whole text in memory."""
    encoder = json.JSONEncoder(indent=indent, allow_nan=False, default=asdict)
    pieces = encoder.iterencode(content) if indent else [encoder.encode(content)]
    write_pieces(path, chain(pieces, "\n"))


def update_json(path: Path, changes: Mapping[str, Any]) -> None:
    write_json(path, {**read_json(path, {}), **changes})
