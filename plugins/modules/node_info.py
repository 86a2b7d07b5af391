"""Read what preflight needs to know about a node."""

from __future__ import annotations

DOCUMENTATION = r"""
module: node_info
short_description: Read what preflight needs to know about a node
description:
  - Reads architecture, Python, memory, engines, GPUs, driver, topology, RDMA ports and container
    tools. Changes nothing, and needs root only for the ACS settings of PCIe switches.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.smi_timeout]
options:
  address:
    description: The name or address by which peers reach the node. Detected if absent.
    type: str
  cache_dir:
    description: The folder of downloads, whose entries are listed.
    type: path
  env:
    description: Environment variables for the commands that are run.
    type: dict
    default: {}
  files:
    description: Files whose sizes to report, if they exist.
    type: list
    elements: str
    default: []
  gpus:
    description: Whether to look for GPUs.
    type: bool
    default: true
  install_dir:
    description: A NIXL install prefix.
    type: path
  nixlbench_path:
    description: The nixlbench to inspect, instead of the one on PATH.
    type: path
  probe_python:
    description: A Python that has the NIXL wheel.
    type: path
  work_dir:
    description: The folder under which a run would keep its files.
    type: path
    default: /tmp
"""

EXAMPLES = r"""
- name: Read the node
  nixlops.bench.node_info:
  register: info
"""

RETURN = r"""
node:
  description: The facts, as stored in C(nodes/NAME/inspection.json) of a run folder.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.facts.node import gather
from ..module_utils.module import finish

ARGUMENTS = {
    "address": {"type": "str"},
    "cache_dir": {"type": "path"},
    "env": {"type": "dict", "default": {}},
    "files": {"type": "list", "elements": "str", "default": []},
    "gpus": {"type": "bool", "default": True},
    "install_dir": {"type": "path"},
    "nixlbench_path": {"type": "path"},
    "probe_python": {"type": "path"},
    "smi_timeout": {"type": "int", "default": 30},
    "work_dir": {"type": "path", "default": "/tmp"},
}


def main() -> None:
    module = AnsibleModule(ARGUMENTS, supports_check_mode=True)
    finish(module, lambda params, _: {"changed": False, "node": gather(params)})


if __name__ == "__main__":
    main()
