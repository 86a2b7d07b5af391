"""Read what preflight needs to know about a Docker host."""

from __future__ import annotations

DOCUMENTATION = r"""
module: docker_info
short_description: Read what preflight needs to know about a Docker host
description:
  - Reads the engine's architecture, free space and tools, and the host's GPUs and address. Changes
    nothing. Needs the Docker SDK.
author: The nixlops project
extends_documentation_fragment:
  - nixlops.bench.attributes
  - nixlops.bench.options.docker_host
  - nixlops.bench.options.smi_timeout
options:
  address:
    description: The name or address by which peers reach the host. Detected if absent.
    type: str
  gpus:
    description: Whether to look for GPUs.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the host
  nixlops.bench.docker_info:
  register: info
"""

RETURN = r"""
docker:
  description: The engine's facts.
  returned: success
  type: dict
gpus:
  description: The host's GPUs, or why they cannot be read.
  returned: success
  type: dict
stack:
  description: Its driver, fabric and container tools, as M(nixlops.bench.node_info) reads them.
  returned: success
  type: dict
address:
  description: Where peers reach the host.
  returned: success
  type: str
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import network
from ..module_utils.containers import host
from ..module_utils.facts import stack
from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish

ARGUMENTS = {
    "address": {"type": "str"},
    "docker_host": {"type": "str"},
    "gpus": {"type": "bool", "default": False},
    "smi_timeout": {"type": "int", "default": 30},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    found = stack.survey(Machine(os.environ), params["gpus"], params["smi_timeout"], [])
    return {
        "changed": False,
        "docker": host.inspect(params["docker_host"]),
        "gpus": found["gpus"],
        "stack": found["stack"],
        "address": network.reachable_address(params["address"]),
    }


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
