"""The files that a user names in `filenames`. nixlbench writes to them without asking."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import NixlopsError

if TYPE_CHECKING:  # inspecting a node needs none of the schedule's code
    from .schedule import Case


def sizes(names: Iterable[str], work_dir: Path) -> dict[str, int]:
    """Of those that exist. A relative name starts in the worker's own, new folder."""
    found = {}
    for name in names:
        path = Path(name) if name.startswith("/") else Path(os.path.normpath(work_dir / "_" / name))
        with contextlib.suppress(OSError):
            found[name] = path.stat().st_size
    return found


def check(node: str, cases: Iterable[Case], existing: Mapping[str, int]) -> None:
    """Even a READ first fills a file that is shorter than its buffer, as a device seems to be."""
    for case in cases:
        options = case["effective"]
        names = case["options"].get("filenames", "").split(",")
        needed = options["total_buffer_size"] // len(names)
        for name in existing.keys() & names:
            if options["op_type"] == "WRITE" or existing[name] < needed:
                raise NixlopsError(
                    f"{case['name']} would overwrite {name} on {node}; name other files in "
                    "filenames, or set nixlops_overwrite_files=true"
                )
