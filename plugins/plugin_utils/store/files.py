"""Reading and writing the controller's files."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from ...module_utils.errors import NixlopsError


def read_json(path: Path, absent: Any = None, object_hook: Any = None) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"), object_hook=object_hook)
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


def write_json(path: Path, content: Any) -> None:
    encoder = json.JSONEncoder(indent=1, allow_nan=False, default=asdict)
    write_pieces(path, chain(encoder.iterencode(content), "\n"))


def update_json(path: Path, changes: Mapping[str, Any]) -> None:
    write_json(path, {**read_json(path, {}), **changes})
