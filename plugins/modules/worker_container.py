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
  python:
    description: The image's Python.
    type: str
    default: python3
  start:
    description: What the worker is told at its start.
    type: dict
  state:
    description: V(read) changes nothing.
    type: str
    choices: [started, read, absent]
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
  returned: unless O(state=absent)
  type: str
log:
  description: Its output.
  returned: unless O(state=absent)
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
    "python": {"type": "str", "default": "python3"},
    "run": {"type": "str", "required": True},
    "start": {"type": "dict"},
    "state": {"type": "str", "choices": ["started", "read", "absent"], "required": True},
    "username": {"type": "str"},
}


def _start(client: Any, params: dict[str, Any]) -> Any:
    image, start = Reference.parse(params["image"]), params["start"]
    worker.pull(client, image, engine.login_for(image, params["username"], params["password"]))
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
        if params["state"] == "started":
            return {"changed": True, **worker.describe(_start(client, params))}
        container = worker.find(client, params["name"], params["run"])
        if params["state"] == "read":
            return {"changed": False, **worker.describe(container)}
        if container:
            worker.remove(container)
        return {"changed": bool(container)}


def main() -> None:
    finish(
        AnsibleModule(ARGUMENTS, required_if=[("state", "started", ("bundle", "image", "start"))]),
        reconcile,
    )


if __name__ == "__main__":
    main()
