"""Generate the CDI spec of a node's GPUs."""

from __future__ import annotations

DOCUMENTATION = r"""
module: cdi_spec
short_description: Generate the CDI spec of a node's GPUs
description:
  - Runs C(nvidia-ctk cdi generate). A spec of kind C(nvidia.com/gpu) is replaced only if it names a
    file that is gone, or other devices than the node has. Writes are atomic and backed up.
    Idempotent.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
attributes:
  diff_mode:
    support: full
options:
  create:
    description: Whether to write a spec if there is none.
    type: bool
    default: true
  path:
    description: The spec. By default each one in C(/etc/cdi) and C(/var/run/cdi).
    type: path
"""

EXAMPLES = r"""
- name: Keep the CDI spec current
  nixlops.bench.cdi_spec:
  become: true
"""

RETURN = r"""
backups:
  description: The copies of the files as they were.
  returned: success
  type: list
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish_with_diff
from ..module_utils.toolkit import cdi_specs, files

ARGUMENTS = {
    "create": {"type": "bool", "default": True},
    "path": {"type": "path"},
}


def reconcile(params: dict[str, Any], check_mode: bool, diff: bool) -> dict[str, Any]:
    specs = cdi_specs.regenerated(Machine(os.environ), params["path"], params["create"])
    return files.save(specs, check_mode, diff)


def main() -> None:
    finish_with_diff(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
