"""Give a container runtime the runtime `nvidia`, and have its daemon load that, or roll back."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from ..errors import NixlopsError
from ..waiting import until
from . import files, gpu_operator
from .containerd import Containerd
from .crio import Crio
from .docker import Docker
from .files import Backups
from .runtime import Runtime, Wanted, satisfies

RUNTIMES: dict[str, type[Runtime]] = {"docker": Docker, "containerd": Containerd, "crio": Crio}
_ANSWER_SECONDS = 20
_RELOAD_SECONDS = 15


def pending(runtime: Runtime, wanted: Wanted) -> str | None:
    """Why the running daemon does not have what its files say."""
    service = runtime.service
    if not runtime.is_live:
        return None
    live = runtime.live()
    if live:
        is_behind = not satisfies(live, wanted)
    else:
        is_behind = bool(service.unapplied)
        if not (is_behind or runtime.reloads):
            for file in filter(service.started_before, (file.path for file in runtime.files)):
                return f"another program has changed {file} since {service.unit} started"
    return f"{service.unit} needs a restart to load {runtime.path}" if is_behind else None


def _require_program(runtime: Runtime) -> None:
    """Without it CRI-O does not start, and no container of a default runtime does."""
    program = str(runtime.reading()["program"])
    if not (program.startswith("io.containerd.") or runtime.machine.which(program)):
        raise NixlopsError(f"{program} is not there; install nvidia-container-toolkit first")


def validate(runtime: Runtime, wanted: Wanted) -> None:
    """Also files that need no change, since they may hold the settings and stop the daemon."""
    if runtime.binary:
        with tempfile.TemporaryDirectory(prefix="nixlops-") as scratch:
            runtime.validate(wanted, Path(scratch))


def _confirm(runtime: Runtime, wanted: Wanted, backups: Backups) -> None:
    try:
        runtime.confirm(wanted)
    except NixlopsError as error:
        raise NixlopsError(f"{error}; {files.restore(backups)}") from error


def _reload(runtime: Runtime, wanted: Wanted, backups: Backups) -> None:
    def is_loaded() -> bool:
        live = runtime.live()
        return live is not None and satisfies(live, wanted._replace(cdi=False))

    finished = runtime.service.reload()
    if finished.code != 0 or until(is_loaded, _RELOAD_SECONDS, 0.2):
        return  # a unit that cannot reload leaves a restart pending
    unit = runtime.unit
    cause = f"{unit} did not load {runtime.path} (see journalctl -u {unit})"
    if not backups:
        raise NixlopsError(cause)
    restored = files.restore(backups)
    runtime.service.refresh()
    # The signal has ended a daemon that is no longer running, so starting it harms nothing more.
    (runtime.service.reload if runtime.service.running else runtime.service.restart)()
    raise NixlopsError(f"{cause}; {restored}")


def _comes_back(runtime: Runtime, working: set[str]) -> bool:
    def is_whole() -> bool:
        health = runtime.health()
        return health is not None and health >= working

    return runtime.service.restart().code == 0 and until(is_whole, _ANSWER_SECONDS, 0.2)


def _restart(runtime: Runtime, working: set[str], backups: Backups) -> None:
    if _comes_back(runtime, working):
        return
    unit = runtime.unit
    restored = files.restore(backups) if backups else "no change was left to take back"
    state = "it runs again" if _comes_back(runtime, working) else "IT IS STILL DOWN"
    raise NixlopsError(
        f"{unit} did not come back from its restart (see journalctl -u {unit}); "
        f"{restored}, and {state}"
    )


def _write_and_apply(
    runtime: Runtime, wanted: Wanted, may_restart: bool
) -> tuple[Backups, list[str]]:
    """Returns the backups, and what was done to the daemon."""
    service, done = runtime.service, []
    is_live = runtime.is_live
    working = runtime.health() if is_live else set()
    if working is None:
        raise NixlopsError(f"{service.unit} is running but does not answer, so it is left alone")
    earlier, backups = service.unapplied, files.back_up(runtime.files)
    if is_live and backups:
        service.note_unapplied({**backups, **earlier})
    try:
        files.write(runtime.files)
        if backups and runtime.binary:
            _confirm(runtime, wanted, backups)
        live = runtime.live() if is_live and runtime.reloads else None
        if live and (backups or not satisfies(live, wanted._replace(cdi=False))):
            _reload(runtime, wanted, backups)
            done.append("reloaded")
    except (NixlopsError, OSError):
        if is_live:
            service.note_unapplied(earlier)
        raise
    # An edit by another program is not this module's to put into effect.
    if may_restart and pending(runtime, wanted) and (service.unapplied or runtime.reloads):
        _restart(runtime, working, service.unapplied)
        done.append("restarted")
    if done and not pending(runtime, wanted):
        service.note_unapplied({})
    return backups, done


def _predicted(runtime: Runtime, wanted: Wanted, may_restart: bool) -> tuple[str | None, list[str]]:
    """What would stay pending, and what would be done to the daemon."""
    service, behind = runtime.service, pending(runtime, wanted)
    if not runtime.is_live:
        return None, []
    changed, live = any(file.changed for file in runtime.files), runtime.live()
    reloads = live is not None and (changed or not satisfies(live, wanted._replace(cdi=False)))
    restarts = wanted.cdi and not live["cdi"] if live else changed or bool(service.unapplied)
    done = ["reloaded"] * reloads + ["restarted"] * (restarts and may_restart)
    if restarts and not may_restart:
        return f"{service.unit} needs a restart to load {runtime.path}", done
    return None if done else behind, done


def _notes(runtime: Runtime) -> list[str]:
    if runtime.unused:
        return [f"{runtime.unit} ignores the runtime: {runtime.unused}"]
    if not runtime.is_daemons_file:
        return [f"{runtime.path} is not the file of {runtime.unit}.service, which is left alone"]
    if not runtime.service.running:
        return [f"{runtime.unit} is not running under systemd; the file applies at its next start"]
    return []


def reconcile(
    runtime: Runtime, wanted: Wanted, may_restart: bool, check_mode: bool, with_diff: bool
) -> dict[str, Any]:
    if runtime.is_daemons_file and (skipped := gpu_operator.skipped(runtime.machine)):
        return skipped
    runtime.merge(wanted)
    changed = any(file.changed for file in runtime.files)
    if changed and runtime.is_daemons_file and runtime.service.exists and not check_mode:
        _require_program(runtime)
    validate(runtime, wanted)
    backups: Backups = {}
    if check_mode:
        behind, done = _predicted(runtime, wanted, may_restart)
    else:
        backups, done = _write_and_apply(runtime, wanted, may_restart)
        behind = pending(runtime, wanted)
    return {
        **files.report(runtime.files, backups, with_diff),
        "changed": changed or bool(done),
        "path": str(runtime.path),
        "reloaded": "reloaded" in done,
        "restarted": "restarted" in done,
        "pending": behind,
        "notes": _notes(runtime),
    }
