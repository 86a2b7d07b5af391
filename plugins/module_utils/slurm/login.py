"""Start and remove a run's relay."""

from __future__ import annotations

import base64
import contextlib
import os
import signal
import sys
from typing import Any

from ..contract.layout import BUNDLE
from ..errors import NixlopsError
from ..waiting import until
from ..workspace import Workspace
from . import client
from .ask import SOCKET

_PROCESS_ID = "relay.pid"
_START_SECONDS = 30
_END_SECONDS = 15


def _start(workspace: Workspace, bundle: bytes, job_name: str, idle_seconds: int) -> None:
    workspace.create()
    code, log = workspace.path / BUNDLE, workspace.path / "relay.log"
    code.write_bytes(bundle)
    command = [sys.executable, "-I", str(code), "relay", job_name, str(idle_seconds)]
    process = workspace.spawn_daemon(command, os.environ, log)
    (workspace.path / _PROCESS_ID).write_text(str(process.pid))
    if not until((workspace.path / SOCKET).exists, _START_SECONDS, 0.01, process):
        raise NixlopsError(f"the relay did not start: {log.read_text()[-500:]}")


def _stop(workspace: Workspace) -> None:
    """Only the relay gets the signal: an srun that gets it kills its agent at once."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        relay = int((workspace.path / _PROCESS_ID).read_text())
        if relay in workspace.processes():
            os.kill(relay, signal.SIGTERM)
            until(lambda: not workspace.exists(), _END_SECONDS, 0.02)


def _release(job_name: str) -> None:
    job = client.job_by_name(job_name)
    if job and job["state"] in ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED"):
        client.cancel(job_name)


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    workspace = Workspace(params["path"])
    if params["state"] == "started":
        code = base64.b64decode(params["bundle"])
        _start(workspace, code, params["job_name"], params["idle_timeout"])
        return {"changed": True, "path": str(workspace.path)}
    was_there = workspace.exists()
    if was_there:
        _stop(workspace)
        workspace.remove()
    _release(params["job_name"])
    return {"changed": was_there}
