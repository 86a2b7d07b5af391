"""Install nvidia-container-toolkit at one version."""

from __future__ import annotations

DOCUMENTATION = r"""
module: toolkit_packages
short_description: Install nvidia-container-toolkit at one version
description:
  - Adds NVIDIA's repository or a mirror, and installs the four packages with apt, dnf or zypper. A
    repository that cannot be read is taken out again. Idempotent.
  - Skips a node whose toolkit the GPU Operator manages.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
attributes:
  diff_mode:
    support: full
options:
  disrupt:
    description: Install even while containers use GPUs. The packages run C(systemctl
      daemon-reload), which can take the GPUs from them.
    type: bool
    default: false
  key_url:
    description: The repository's armoured signing key. By default C(gpgkey) under O(repository).
    type: str
  repository:
    description: A mirror with the layout of NVIDIA's repository, which is the default.
    type: str
  version:
    description: The version to install, upgrade or downgrade to. Without one, an installed toolkit
      stays, and a missing one gets 1.20.0-1.
    type: str
"""

EXAMPLES = r"""
- name: Install the toolkit
  nixlops.bench.toolkit_packages:
    version: 1.20.0-1
  become: true
"""

RETURN = r"""
version:
  description: The version that the node has.
  returned: unless skipped
  type: str
pending:
  description: Why the install was put off, or null.
  returned: unless skipped
  type: str
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish_with_diff
from ..module_utils.toolkit import packages

ARGUMENTS = {
    "disrupt": {"type": "bool", "default": False},
    "key_url": {"type": "str", "no_log": False},
    "repository": {"type": "str"},
    "version": {"type": "str"},
}


def reconcile(params: dict[str, Any], check_mode: bool, diff: bool) -> dict[str, Any]:
    return packages.reconcile(Machine(os.environ), params, check_mode, diff)


def main() -> None:
    finish_with_diff(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
