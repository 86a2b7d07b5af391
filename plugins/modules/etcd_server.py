"""Run a private etcd."""

from __future__ import annotations

DOCUMENTATION = r"""
module: etcd_server
short_description: Run a private etcd
description:
  - Starts a single-member etcd on free ports and waits until it is healthy, or removes it with
    its data. Needs no root. Idempotent.
  - The binary comes from PATH, else from the distribution's package, else from etcd's release.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  address:
    description: The one address on which etcd serves clients.
    type: str
    default: 127.0.0.1
  cache_dir:
    description: The folder that keeps a downloaded binary between runs.
    type: path
    default: ~/.cache/nixlops
  lifetime:
    description: Seconds for which etcd must stay. Ten minutes later it ends by itself.
    type: int
    default: 3600
  path:
    description: The folder for its data. The name must begin with C(nixlops-).
    type: path
    required: true
  port_range:
    description: The lowest and highest port to serve on.
    type: list
    elements: int
  sha256:
    description: The checksum of the release archive.
    type: str
  state:
    description: Whether etcd should run.
    type: str
    choices: [started, absent]
    default: started
  url:
    description: Where to get the release archive.
    type: str
"""

EXAMPLES = r"""
- name: Start etcd
  nixlops.bench.etcd_server:
    path: /tmp/nixlops-example-etcd
"""

RETURN = r"""
endpoint:
  description: The client URL.
  returned: when etcd runs
  type: str
"""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.etcd import binary, server
from ..module_utils.module import finish
from ..module_utils.workspace import Workspace

ARGUMENTS = {
    "address": {"type": "str", "default": "127.0.0.1"},
    "cache_dir": {"type": "path", "default": "~/.cache/nixlops"},
    "lifetime": {"type": "int", "default": 3600},
    "path": {"type": "path", "required": True},
    "port_range": {"type": "list", "elements": "int"},
    "sha256": {"type": "str"},
    "state": {"type": "str", "choices": ["started", "absent"], "default": "started"},
    "url": {"type": "str"},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    workspace = Workspace(params["path"])
    if params["state"] == "absent":
        return {"changed": workspace.exists() if check_mode else workspace.remove()}
    address, lifetime = params["address"], params["lifetime"]
    endpoint = server.running_endpoint(workspace, address, lifetime)
    if endpoint or check_mode:
        return {"changed": not endpoint, "endpoint": endpoint}
    etcd = binary.obtain(Path(params["cache_dir"]).absolute(), params["url"], params["sha256"])
    endpoint = server.start(workspace, etcd, address, params["port_range"], lifetime)
    return {"changed": True, "endpoint": endpoint}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
