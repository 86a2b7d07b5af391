"""Start, read or remove a run's worker in Docker."""

from __future__ import annotations

DOCUMENTATION = r"""
module: worker_container
short_description: Start, read or remove a run's worker in Docker
description:
  - The node side of the C(docker) launcher. It pulls the image if needed, and passes GPUs and RDMA
    devices in. It removes only a container that carries the run's label. Needs the Docker SDK.
author: The nixlops project
extends_documentation_fragment:
  - nixlops.bench.attributes
  - nixlops.bench.options.bundle
  - nixlops.bench.options.docker_host
  - nixlops.bench.options.login
  - nixlops.bench.options.run
attributes:
  check_mode:
    support: none
options:
  image:
    description: The image.
    type: str
  name:
    description: The container's name.
    type: str
    required: true
  options:
    description: Further arguments for the SDK's C(containers.create).
    type: dict
    default: {}
  pull_timeout:
    description: The seconds after which a pull that shows no progress is given up.
    type: int
    default: 1800
  python:
    description: The image's Python.
    type: str
    default: python3
  start:
    description: What the worker is told at its start.
    type: dict
  state:
    description: V(pulled) only brings the image, and V(read) changes nothing.
    type: str
    choices: [pulled, started, read, absent]
    required: true
"""

EXAMPLES = r"""
- name: Remove a worker
  nixlops.bench.worker_container:
    name: nixlops-0123456789ab-gpu01
    run: 0123456789ab
    state: absent
"""

RETURN = r"""
ended:
  description: Why the container has ended; null while it runs.
  returned: if O(state) is V(started) or V(read)
  type: str
log:
  description: Its output.
  returned: if O(state) is V(started) or V(read)
  type: str
"""

import base64
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containers import engine, host, worker
from ..module_utils.containers.reference import Reference
from ..module_utils.contract import layout
from ..module_utils.module import finish
from ..module_utils.overlay import merge

ARGUMENTS = {
    "bundle": {"type": "str", "no_log": True},
    "docker_host": {"type": "str"},
    "image": {"type": "str"},
    "name": {"type": "str", "required": True},
    "options": {"type": "dict", "default": {}},
    "password": {"type": "str", "no_log": True},
    "pull_timeout": {"type": "int", "default": 1800},
    "python": {"type": "str", "default": "python3"},
    "run": {"type": "str", "required": True},
    "start": {"type": "dict"},
    "state": {"type": "str", "choices": ["pulled", "started", "read", "absent"], "required": True},
    "username": {"type": "str"},
}


def _pull(client: Any, params: dict[str, Any]) -> bool:
    image = Reference.parse(params["image"])
    login = engine.login_for(image, params["username"], params["password"])
    return worker.pull(client, image, login, params["pull_timeout"])


def _start(client: Any, params: dict[str, Any]) -> Any:
    image, start = Reference.parse(params["image"]), params["start"]
    _pull(client, params)  # it may have been pruned since
    devices = worker.device_options(start["request"]["gpus"], host.rdma_devices())
    files = {layout.BUNDLE: base64.b64decode(params["bundle"])}
    options = merge(devices, params["options"])
    container = worker.launch(
        client, params["name"], str(image), params["python"], start, files, options
    )
    worker.await_facts(container)
    return container


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    with engine.connect(params["docker_host"]) as client:
        if params["state"] == "pulled":
            return {"changed": _pull(client, params)}
        if params["state"] == "started":
            return {"changed": True, **worker.describe(_start(client, params))}
        container = worker.find(client, params["name"], params["run"])
        if params["state"] == "read":
            return {"changed": False, **worker.describe(container)}
        if container:
            worker.remove(container)
        return {"changed": bool(container)}


def main() -> None:
    needs = [("state", "pulled", ("image",)), ("state", "started", ("bundle", "image", "start"))]
    finish(AnsibleModule(ARGUMENTS, required_if=needs), reconcile)


if __name__ == "__main__":
    main()
