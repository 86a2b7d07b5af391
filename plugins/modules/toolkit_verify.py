"""List the GPUs that containers get."""

from __future__ import annotations

DOCUMENTATION = r"""
module: toolkit_verify
short_description: List the GPUs that containers get
description:
  - Runs C(nvidia-smi -L) in a short-lived container for each way to ask for GPUs. Reports a change
    only if it has pulled the image.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.smi_timeout]
attributes:
  check_mode:
    support: none
options:
  cdi:
    description: Also ask by CDI name, if Docker has CDI on.
    type: bool
    default: false
  image:
    description: Any image with glibc.
    type: str
    required: true
  pull:
    description: Whether to pull the image if the node lacks it.
    type: bool
    default: false
  runtime:
    description: The container runtime.
    type: str
    choices: [docker, containerd]
    default: docker
  volume_mounts:
    description: Also ask by volume mount.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: See what Docker's containers get
  nixlops.bench.toolkit_verify:
    image: ubuntu:24.04
  register: verified
"""

RETURN = r"""
trials:
  description: For each way, the UUIDs that the container listed, its error, or why none was
    started.
  returned: success
  type: list
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containers.reference import Reference
from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish
from ..module_utils.toolkit.verify import Verifier

ARGUMENTS = {
    "cdi": {"type": "bool", "default": False},
    "image": {"type": "str", "required": True},
    "pull": {"type": "bool", "default": False},
    "runtime": {"type": "str", "choices": ["docker", "containerd"], "default": "docker"},
    "smi_timeout": {"type": "int", "default": 30},
    "volume_mounts": {"type": "bool", "default": False},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    image = Reference.parse(params["image"])
    in_full = str(image if image.digest else image.tagged(image.version))  # ctr takes no less
    verifier = Verifier(Machine(os.environ), in_full, params["pull"], params["smi_timeout"])
    if params["runtime"] == "docker":
        trials = list(verifier.docker(params["volume_mounts"], params["cdi"]))
    else:
        trials = list(verifier.containerd(params["volume_mounts"]))
    return {"changed": verifier.pulled, "trials": trials}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS), reconcile)


if __name__ == "__main__":
    main()
