"""Which files containerd loads, by the rules of its `LoadConfig` and of Go's `filepath.Glob`."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable
from pathlib import Path

from ..errors import NixlopsError
from .files import TomlFile

# From a file to the folder in which its relative patterns are looked up.
GlobBase = Callable[[TomlFile], Path]

_GLOB_TOKEN = re.compile(r"\[(\^?)((?:\\.|[^\]\\])+)\]|\\(.)|(.)", re.S)
_WILDCARDS = {"*": "[^/]*", "?": "[^/]"}


def strings(file: TomlFile, name: str) -> list[str]:
    found = file.data.get(name, [])
    if not (isinstance(found, list) and all(isinstance(item, str) for item in found)):
        raise NixlopsError(f"{file.path}: {name} is not a list of strings")
    return found


def _as_regex(token: re.Match[str]) -> str:
    negation, members, escaped, plain = token.groups()
    if members:
        listed = re.findall(r"\\.|.", members, re.S)
        return f"[{negation}{''.join(m if m == '-' else re.escape(m[-1]) for m in listed)}]"
    return _WILDCARDS.get(plain) or re.escape(escaped or plain)


def matches(pattern: str, name: str) -> bool:
    """Unlike in a shell, `*` also matches a leading dot."""
    try:
        return bool(re.fullmatch(_GLOB_TOKEN.sub(_as_regex, pattern), name))
    except re.error:
        raise NixlopsError(f"the import {pattern} is not a valid pattern") from None


def _names(folder: Path) -> list[str]:
    """A folder that this user may not read is an error: the daemon sees what is in it."""
    try:
        return sorted(path.name for path in folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def _glob(pattern: Path) -> list[Path]:
    is_literal = not re.search(r"[*?[\\]", str(pattern.parent))
    folders = [pattern.parent] if is_literal else _glob(pattern.parent)
    return [f / name for f in folders for name in _names(f) if matches(pattern.name, name)]


def _is_file(path: Path) -> bool:
    try:
        return not stat.S_ISDIR(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return False


def named_by(file: TomlFile, base: GlobBase) -> list[Path]:
    """The paths and patterns of a file's `imports`, made absolute."""
    folders = {
        name: base(file) if "*" in name and not name.startswith("/") else file.path.parent
        for name in strings(file, "imports")
    }
    return [Path(os.path.normpath(folder / name)) for name, folder in folders.items()]


def imported_by(file: TomlFile, base: GlobBase) -> list[Path]:
    paths = [
        path
        for named in named_by(file, base)
        for path in (_glob(named) if "*" in str(named) else [named])
    ]
    for path in paths:
        if not _is_file(path):  # this stops the daemon, although `config dump` passes over it
            raise NixlopsError(f"{file.path} imports {path}, which is not there, or is no file")
    return paths


def chain(main: TomlFile, base: GlobBase) -> list[TomlFile]:
    """In containerd's own order: level by level, and each file once."""
    files = [main]
    for file in files:
        for path in imported_by(file, base):
            if all(path != known.path for known in files):
                files.append(TomlFile(path, backup_folder=main.path.parent))
    return files
