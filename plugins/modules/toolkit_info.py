"""Compare a node's nvidia-container-toolkit with what is wanted."""

from __future__ import annotations

DOCUMENTATION = r"""
module: toolkit_info
short_description: Compare a node's nvidia-container-toolkit with what is wanted
description:
  - Reads the toolkit's version and settings, the runtimes' files, the CDI specs and the GPUs.
    Changes nothing.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.smi_timeout]
options:
  cdi:
    description: Whether CDI is to be on.
    type: bool
    default: false
  runtimes:
    description: The runtimes to read. By default those that the node uses.
    type: list
    elements: str
    choices: [docker, containerd, crio]
  set_as_default:
    description: Whether C(nvidia) is to be the default runtime.
    type: bool
    default: false
  settings:
    description: The wanted keys of the toolkit's config.toml.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Read the toolkit's state
  nixlops.bench.toolkit_info:
  register: info
"""

RETURN = r"""
toolkit:
  description: The state, with what differs and what is pending.
  returned: success
  type: dict
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish
from ..module_utils.toolkit import survey
from ..module_utils.toolkit.runtime import Wanted

ARGUMENTS = {
    "cdi": {"type": "bool", "default": False},
    "runtimes": {"type": "list", "elements": "str", "choices": ["docker", "containerd", "crio"]},
    "set_as_default": {"type": "bool", "default": False},
    "settings": {"type": "dict", "default": {}},
    "smi_timeout": {"type": "int", "default": 30},
}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    wanted = Wanted(params["set_as_default"], params["cdi"])
    found = survey.inspect(
        Machine(os.environ), params["runtimes"], wanted, params["settings"], params["smi_timeout"]
    )
    return {"changed": False, "toolkit": found}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
