"""The toolkit's own config.toml, which it reads whenever a container starts."""

from __future__ import annotations

import difflib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import commands
from ..errors import NixlopsError
from ..facts.machine import Machine
from .files import TomlFile
from .toml_reader import lookup

PATH = "/etc/nvidia-container-runtime/config.toml"
VOLUME_MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"
_CLI, _RUNTIME = "nvidia-container-cli", "nvidia-container-runtime"
_KINDS: dict[str, type] = {
    VOLUME_MOUNTS: bool,
    "accept-nvidia-visible-devices-envvar-when-unprivileged": bool,
    "disable-require": bool,
    "supported-driver-capabilities": str,
    "swarm-resource": str,
    **{f"{_CLI}.{key}": str for key in ("root", "path", "debug", "ldcache", "user", "ldconfig")},
    **{f"{_CLI}.{key}": bool for key in ("load-kmods", "no-pivot", "no-cgroups")},
    f"{_CLI}.environment": list,
    **{f"{_RUNTIME}.{key}": str for key in ("debug", "log-level", "mode")},
    f"{_RUNTIME}.runtimes": list,
    f"{_RUNTIME}.modes.cdi.annotation-prefixes": list,
    f"{_RUNTIME}.modes.cdi.default-kind": str,
    f"{_RUNTIME}.modes.cdi.spec-dirs": list,
    f"{_RUNTIME}.modes.csv.compat-container-root": str,
    f"{_RUNTIME}.modes.csv.mount-spec-path": str,
    f"{_RUNTIME}.modes.jit-cdi.nvcdi-disable-hooks": list,
    f"{_RUNTIME}.modes.jit-cdi.nvcdi-feature-flags": list,
    f"{_RUNTIME}.modes.legacy.cuda-compat-mode": str,
    f"{_RUNTIME}-hook.path": str,
    f"{_RUNTIME}-hook.skip-mode-detection": bool,
    "nvidia-ctk.path": str,
}
_MODES = ("auto", "cdi", "csv", "jit-cdi", "legacy")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def _flat(settings: Mapping[str, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{above}{name}.")
        else:
            yield f"{above}{name}", value


def _typed(key: str, value: Any) -> Any:
    """A value of the wrong type would stop every GPU container from starting."""
    kind = bool if key.startswith("features.") and key.count(".") == 1 else _KINDS.get(key)
    if kind is None:
        nearest = difflib.get_close_matches(key, _KINDS, n=1)
        hint = f" (did you mean {nearest[0]}?)" if nearest else ""
        raise NixlopsError(f"{key} is no key of the toolkit's config.toml{hint}")
    if kind is bool:
        value = _BOOLEANS.get(str(value).strip().lower())
    elif kind is list and isinstance(value, str):
        value = value.split(":") if value else []  # as nvidia-ctk takes a list
    if not isinstance(value, kind) or (isinstance(value, list) and set(map(type, value)) - {str}):
        form = {bool: "true or false", str: "a string", list: "a list of strings"}[kind]
        raise NixlopsError(f"{key} must be {form}")
    if key == f"{_RUNTIME}.mode" and value not in _MODES:
        raise NixlopsError(f"{key} is {value!r}; use one of {', '.join(_MODES)}")
    return value


def checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted keys."""
    return {key: _typed(key, value) for key, value in _flat(settings)}


def differing(file: TomlFile, settings: Mapping[str, Any]) -> list[str]:
    data = file.data
    return [k for k, v in checked(settings).items() if lookup(data, tuple(k.split("."))) != v]


def edited(machine: Machine, path: Path, settings: Mapping[str, Any]) -> TomlFile:
    file, ctk = TomlFile(path), machine.which("nvidia-ctk")
    for key, value in checked(settings).items():
        file.set(tuple(key.split(".")), value)
    if file.changed and ctk:
        with tempfile.TemporaryDirectory(prefix="nixlops-") as scratch:
            candidate = Path(scratch, "config.toml")
            candidate.write_text(file.text, encoding="utf-8")
            finished = commands.run([ctk, "config", f"--config-file={candidate}"], 30, machine.env)
        if finished.code != 0:
            raise NixlopsError(f"nvidia-ctk refuses {path} as it would be: {finished.summary}")
    return file
