"""Install NIXL's wheel for the probe."""

from __future__ import annotations

DOCUMENTATION = r"""
module: probe_install
short_description: Install NIXL's wheel for the probe
description:
  - Puts the wheel, numpy and CUDA's runtime library into a cache folder. Needs no root. Idempotent.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.cache_dir]
options:
  cache_dir:
    required: true
  pip_args:
    description: Further arguments for C(pip install), such as a mirror.
    type: list
    elements: str
    default: []
  python:
    description: The Python that will run the probe.
    type: path
    required: true
  python_version:
    description: Its major and minor version.
    type: list
    elements: int
    required: true
  version:
    description: The wheel's version.
    type: str
    required: true
  wheel:
    description: The wheel's name.
    type: str
    choices: [nixl-cu12, nixl-cu13]
    required: true
"""

EXAMPLES = r"""
- name: Install the wheel
  nixlops.bench.probe_install:
    cache_dir: ~/.cache/nixlops
    python: /usr/bin/python3.11
    python_version: [3, 11]
    wheel: nixl-cu12
    version: 1.5.1
"""

RETURN = r"""
path:
  description: The folder to put on E(PYTHONPATH).
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.contract.masking import URL_WITH_SECRET
from ..module_utils.module import finish
from ..module_utils.probe.install import reconcile

ARGUMENTS = {
    "cache_dir": {"type": "path", "required": True},
    "pip_args": {"type": "list", "elements": "str", "default": [], "no_log": True},
    "python": {"type": "path", "required": True},
    "python_version": {"type": "list", "elements": "int", "required": True},
    "version": {"type": "str", "required": True},
    "wheel": {"type": "str", "choices": ["nixl-cu12", "nixl-cu13"], "required": True},
}


def main() -> None:
    module = AnsibleModule(ARGUMENTS, supports_check_mode=True)
    # The call is logged by now. Masking an argument such as /tmp would garble the returned path.
    module.no_log_values = set(filter(URL_WITH_SECRET.search, module.no_log_values))
    finish(module, reconcile)


if __name__ == "__main__":
    main()
