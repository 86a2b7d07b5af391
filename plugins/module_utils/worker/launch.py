"""Start a worker as a plain process on its node."""

from __future__ import annotations

import base64
import json
import os
import sys
from typing import Any, cast

from ..contract import layout
from ..errors import NixlopsError
from ..waiting import until
from ..workspace import Workspace
from .control import pass_on

_JOIN_SECONDS = 60


def _has_joined(workspace: Workspace) -> bool:
    try:
        first = json.loads((workspace.path / layout.SPOOL).read_text())
    except (FileNotFoundError, ValueError):
        return False
    if first["type"] != "joined":
        raise NixlopsError(first["error"])
    return True


def start(workspace: Workspace, bundle: bytes, config: layout.Config) -> None:
    """Return once the worker has joined its peers and waits for its stage."""
    workspace.create()
    (workspace.path / layout.BUNDLE).write_bytes(bundle)
    (workspace.path / layout.CONFIG).write_text(json.dumps(config))
    log = workspace.path / layout.LOG
    command = [sys.executable, "-IS", str(workspace.path / layout.BUNDLE), "worker"]
    process = workspace.spawn_daemon(command, os.environ, log)
    if not until(lambda: _has_joined(workspace), _JOIN_SECONDS, 0.02, process):
        raise NixlopsError(f"the worker did not start: {log.read_text()[-500:]}")


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    workspace = Workspace(params["path"])
    if params["state"] == "absent":
        return {"changed": workspace.remove()}
    if params["state"] == "stopped":
        return {"changed": workspace.stop_processes(), "exists": workspace.exists()}
    config = cast(layout.Config, {**params["config"], "key": params["key"]})
    start(workspace, base64.b64decode(params["bundle"]), config)
    if stage := params.get(layout.PIPED_ONLY):
        pass_on(workspace.path, json.dumps(stage).encode())
    return {"changed": True, "has_stage": bool(stage)}
