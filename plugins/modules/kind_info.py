"""Read the kind clusters of a machine, and its GPUs."""

from __future__ import annotations

DOCUMENTATION = r"""
module: kind_info
short_description: Read the kind clusters of a machine, and its GPUs
description:
  - Changes nothing. Needs the Docker SDK.
author: The nixlops project
extends_documentation_fragment:
  - nixlops.bench.attributes
  - nixlops.bench.options.docker_host
  - nixlops.bench.options.smi_timeout
options:
  host_gpus:
    description: Whether to ask this machine's nvidia-smi.
    type: bool
    default: false
  name:
    description: A cluster whose nodes are asked for their GPUs.
    type: str
"""

EXAMPLES = r"""
- name: Read the GPUs of each node
  nixlops.bench.kind_info:
    name: nixlops
  register: info
"""

RETURN = r"""
clusters:
  description: Each with C(name), C(ours), C(workers), C(stopped) nodes and C(devices) by node.
  returned: success
  type: list
host_gpus:
  description: Each with C(index), C(uuid), C(name) and C(minor).
  returned: with O(host_gpus)
  type: list
nodes:
  description: What C(nvkind cluster print-gpus) prints.
  returned: with O(name)
  type: list
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containers import engine
from ..module_utils.facts.machine import Machine
from ..module_utils.kind import devices, nodes
from ..module_utils.module import finish

ARGUMENTS = {
    "docker_host": {"type": "str"},
    "host_gpus": {"type": "bool", "default": False},
    "name": {"type": "str"},
    "smi_timeout": {"type": "int", "default": 30},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    result: dict[str, Any] = {"changed": False}
    if params["host_gpus"]:
        result["host_gpus"] = devices.on_host(Machine(os.environ), params["smi_timeout"])
    with engine.connect(params["docker_host"]) as client:
        result["clusters"] = nodes.summaries(client)
        if params["name"]:
            result["nodes"] = nodes.gpus_by_node(client, params["name"], params["smi_timeout"])
    return result


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
