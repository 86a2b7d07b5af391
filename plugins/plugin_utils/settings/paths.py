"""Paths that users write. pathlib raises for an unknown ~user, and for a name that is too long."""

import os
from pathlib import Path


def expanded(written: str | Path) -> Path:
    """As in a shell, an unknown user's name stays as it is."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112
