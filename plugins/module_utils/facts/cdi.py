"""NVIDIA's CDI specs, and whether the files that they name are still there."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TypedDict

from .machine import Machine, children, exists, read

FOLDERS = ("etc/cdi", "var/run/cdi")


class Spec(TypedDict):
    path: str
    kind: str
    uuids: list[str]  # of the GPUs and MIG devices that it names
    missing: list[str]


def _values(text: str, key: str) -> list[str]:
    """Nodes have no YAML parser, and a spec's keys look alike in YAML and JSON."""
    return re.findall(rf"""(?<![\w-]){key}["']?:[ \t]*["']?([^"'\n,}}]*[^"'\s,}}])""", text)


def read_spec(machine: Machine, path: Path) -> Spec | None:
    text = re.sub(r"(?m)(^|\s)#.*", "", read(path))
    kind = next(iter(_values(text, "kind")), "")
    if not kind.startswith("nvidia.com/"):
        return None
    # `path` names a hook or a device; one with a `hostPath` of its own is the same file.
    on_host = _values(text, "hostPath")
    on_host += [
        name for name in _values(text, "path") if not any(h.endswith(name) for h in on_host)
    ]
    return Spec(
        path=str(path),
        kind=kind,
        uuids=sorted({name for name in _values(text, "name") if name.startswith(("GPU-", "MIG-"))}),
        missing=[name for name in dict.fromkeys(on_host) if _is_missing(machine, name)],
    )


def _is_missing(machine: Machine, name: str) -> bool:
    try:
        (machine.root / name.lstrip("/")).stat()
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _files(machine: Machine) -> list[Path]:
    files = (path for folder in FOLDERS for path in children(machine.root / folder))
    return [path for path in files if path.suffix in (".yaml", ".json")]


def specs(machine: Machine) -> list[Spec]:
    return [spec for path in _files(machine) if (spec := read_spec(machine, path))]


def unreadable(machine: Machine) -> list[str]:
    """The folders and specs that are closed to this user."""
    modes = {machine.root / folder: os.R_OK | os.X_OK for folder in FOLDERS}
    modes.update(dict.fromkeys(_files(machine), os.R_OK))
    return [str(path) for path, mode in modes.items() if exists(path) and not os.access(path, mode)]
