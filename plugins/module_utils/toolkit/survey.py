"""The state of the toolkit on a node, against what is wanted. Changes nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from ..errors import NixlopsError
from ..facts import cdi, gpus, stack
from ..facts.machine import Machine
from . import configure, settings
from .files import TomlFile, Unreadable
from .runtime import Runtime, Wanted
from .toml_reader import lookup


class FileState(TypedDict):
    path: str | None
    differing: list[str]  # the files or keys that are not as wanted
    error: str | None
    forbidden: bool  # the error is only that it could not be read, as by this user


class RuntimeState(FileState):
    running: bool
    pending: str | None
    unused: str | None
    fault: str | None  # of the running daemon
    unasked: str | None  # why that is not known


class ToolkitFacts(TypedDict):
    gpus: gpus.GpuFacts
    toolkit: stack.Toolkit
    runtimes: dict[str, RuntimeState]
    settings: FileState
    volume_mounts: bool
    cdi_specs: list[cdi.Spec]
    cdi_unread: list[str]  # folders and files


def _note_error(state: FileState, error: Exception) -> None:
    state["error"] = str(error)
    state["forbidden"] = isinstance(error, (PermissionError, Unreadable))


def _ask_daemon(runtime: Runtime, state: RuntimeState) -> None:
    try:
        state["fault"] = runtime.fault()
    except Unreadable as error:
        state["unasked"] = str(error)


def _runtime(machine: Machine, name: str, wanted: Wanted) -> RuntimeState:
    state = RuntimeState(
        path=None,
        differing=[],
        error=None,
        forbidden=False,
        running=False,
        pending=None,
        unused=None,
        fault=None,
        unasked=None,
    )
    try:
        runtime = configure.RUNTIMES[name](machine, None)
        runtime.merge(wanted)
        configure.validate(runtime, wanted)
        state["path"], state["unused"] = str(runtime.path), runtime.unused
        state["running"] = runtime.service.running
        state["differing"] = [str(file.path) for file in runtime.files if file.changed]
        state["pending"] = None if state["differing"] else configure.pending(runtime, wanted)
        if runtime.is_live:
            _ask_daemon(runtime, state)
    except (NixlopsError, OSError) as error:
        _note_error(state, error)
    return state


def _in_use(machine: Machine) -> list[str]:
    """Docker brings a containerd of its own, but does not use that one's runtimes."""
    names = [name for name, kind in configure.RUNTIMES.items() if machine.which(kind.daemon)]
    serves_docker = "docker" in names and not machine.which("kubelet")
    return [name for name in names if not (name == "containerd" and serves_docker)]


def inspect(
    machine: Machine,
    names: Sequence[str] | None,
    wanted: Wanted,
    keys: Mapping[str, Any],
    timeout: int,
) -> ToolkitFacts:
    runtimes = {name: _runtime(machine, name, wanted) for name in names or _in_use(machine)}
    own = FileState(path=settings.PATH, differing=[], error=None, forbidden=False)
    volume_mounts = False
    try:
        file = TomlFile(Path(machine.root, settings.PATH.lstrip("/")))
        own["differing"] = settings.differing(file, keys)
        volume_mounts = lookup(file.data, (settings.VOLUME_MOUNTS,)) is True
    except (NixlopsError, OSError) as error:
        _note_error(own, error)
    return ToolkitFacts(
        gpus=gpus.Smi(machine, timeout).find_gpus(),
        toolkit=stack.toolkit(machine),
        runtimes={name: state for name, state in runtimes.items() if names or not state["unused"]},
        settings=own,
        volume_mounts=volume_mounts,
        cdi_specs=cdi.specs(machine),
        cdi_unread=cdi.unreadable(machine),
    )
