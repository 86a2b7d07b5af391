"""Change configuration files atomically, with a backup and a way back."""

from __future__ import annotations

import codecs
import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, Optional

from ..errors import NixlopsError, about
from . import toml_editor
from .toml_reader import Document, Key

Backups = dict[str, Optional[str]]  # from a file to its backup; None if the file is new

_STRING = r'''"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:[^"\\\n]|\\.)*"|'[^'\n]*\''''
_SECRET_VALUE = re.compile(
    rf"""((?:password|passwd|secret|token|auth|credential|api.?key)[\w-]*["']?\s*[:=]\s*)"""
    rf"(?:{_STRING}|\[(?:{_STRING}|[\s,])*\]|[^\s\"'\[{{]+)",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"""(://|["'])[^/\s"':]+:[^/\s"']+@|(://)[^/\s"']+@""")


class Unreadable(NixlopsError):
    """Nothing is known of the subject: it may be right or wrong."""


def masked(text: str) -> str:
    """These files can hold the passwords of registries and proxies."""
    return _LOGIN_IN_URL.sub(r"\1\2********@", _SECRET_VALUE.sub(r'\1"********"', text))


class ConfigFile:
    """A file's text, as it is and as it should be. A missing file is empty."""

    def __init__(self, path: Path, backup_folder: Path | None = None) -> None:
        self.path, self.backup_folder = path, backup_folder
        self._content = _content(path)
        content = (self._content or b"").removeprefix(codecs.BOM_UTF8)
        try:
            self.before = self.text = content.decode()
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise NixlopsError(f"{path}: line {line}: the text is not UTF-8") from None

    @property
    def changed(self) -> bool:
        return self.text != self.before

    def write(self) -> None:
        """Without a byte-order mark, which some releases of these daemons refuse."""
        if _content(self.path) != self._content:
            raise NixlopsError(f"{self.path} has just been changed by another program; run again")
        _replace(self.path, self.text.encode(errors="backslashreplace"))


class TomlFile(ConfigFile):
    def __init__(self, path: Path, backup_folder: Path | None = None) -> None:
        super().__init__(path, backup_folder)
        self.data  # noqa: B018 - a malformed file is refused at once

    @property
    def data(self) -> dict[str, Any]:
        with about(str(self.path)):
            return Document(self.text).data

    def set(self, key: Key, value: Any) -> None:
        with about(str(self.path)):
            self.text = toml_editor.set_key(self.text, key, value)


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _make_folder(folder: Path) -> None:
    """Readable by all, whatever the umask: apt and the runtimes read as other users."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)


def _replace(path: Path, content: bytes, like: Path | None = None) -> None:
    """Through a symbolic link, and with the owner, mode and SELinux label of the old file."""
    target, like = path.resolve(), like or path
    _make_folder(target.parent)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".nixlops-", suffix=".bak")
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if like.exists():
            os.chown(partial, like.stat().st_uid, like.stat().st_gid)
            shutil.copystat(like, partial)
            os.utime(partial)
        else:
            partial.chmod(0o644)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def aside(path: Path, folder: Path | None = None, ending: str = "bak") -> Path:
    """The name for a copy. Never in a drop-in folder, where CRI-O would load that too."""
    folder = folder or (path.parent.parent if path.parent.suffix == ".d" else path.parent)
    return folder / f"{path.name}.{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%fZ}.{ending}"


def copy_aside(path: Path, folder: Path | None = None, ending: str = "bak") -> str | None:
    if not path.exists():
        return None
    copy = aside(path, folder, ending)
    _replace(copy, path.read_bytes(), like=path)
    return str(copy)


def back_up(files: Iterable[ConfigFile]) -> Backups:
    return {
        str(file.path): copy_aside(file.path, file.backup_folder) for file in files if file.changed
    }


def write(files: Iterable[ConfigFile]) -> None:
    for file in files:
        if file.changed:
            file.write()


def restore(backups: Backups) -> str:
    """What is taken back is kept too, since someone may have edited it meanwhile."""
    rejected = []
    for name, backup in backups.items():
        path = Path(name)
        old = Path(backup).read_bytes() if backup else None
        with contextlib.suppress(OSError):  # a full disk must not keep the old file out
            rejected.append(copy_aside(path, Path(backup).parent if backup else None, "rejected"))
        if old is None:
            path.resolve().unlink(missing_ok=True)
        else:
            _replace(path, old)
    kept = ", ".join(filter(None, rejected))
    return f"restored {', '.join(backups)}" + (f" (the rejected text is in {kept})" if kept else "")


def report(files: Iterable[ConfigFile], backups: Backups, with_diff: bool) -> dict[str, Any]:
    """The part of a module's result that tells of its files."""
    changed = [file for file in files if file.changed]
    result = {"changed": bool(changed), "backups": list(filter(None, backups.values()))}
    if with_diff:
        result["diff"] = [
            {
                "before_header": str(file.path),
                "after_header": str(file.path),
                "before": masked(file.before),
                "after": masked(file.text),
            }
            for file in changed
        ]
    return result


def save(files: list[ConfigFile], check_mode: bool, with_diff: bool) -> dict[str, Any]:
    """For files that no daemon holds."""
    backups = {} if check_mode else back_up(files)
    write([] if check_mode else files)
    return report(files, backups, with_diff)
