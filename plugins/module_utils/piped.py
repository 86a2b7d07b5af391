"""The modules of every run on hosts, without Ansible's own code, which takes long to start."""

from __future__ import annotations

import base64
import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from .errors import NixlopsError

REPLY = '{"piped": '
_PATHS = ("path", "python", "_dir", "_file")


def parameters(arguments: dict[str, Any]) -> dict[str, Any]:
    """As Ansible gives them to a module."""
    params: dict[str, Any] = defaultdict(lambda: None, arguments)
    for name, value in arguments.items():
        if name.endswith(_PATHS) and value:
            params[name] = os.path.expanduser(os.path.expandvars(value))  # noqa: PTH111
    return params


def _run(name: str, params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    """Each imports only its own code, all of which has to be compiled."""
    if name == "node_info":
        from .facts.node import gather

        return {"node": gather(params)}
    if name == "etcd_server":
        from .etcd import server

        return server.reconcile(params, check_mode)
    from .worker import launch

    params["bundle"] = base64.b64encode(Path(sys.argv[0]).read_bytes())
    return launch.reconcile(params, check_mode)


def main() -> None:
    name, arguments, check_mode = json.loads(sys.stdin.buffer.readline())
    try:
        result = _run(name, parameters(arguments), check_mode)
    except Exception as error:
        is_worded = isinstance(error, (NixlopsError, OSError))
        result = {"failed": True, "msg": str(error) if is_worded else repr(error)}
    # The leading line break ends whatever a login script has printed.
    print(f"\n{json.dumps({'piped': result})}")
