"""Set keys in nvidia-container-toolkit's config.toml."""

from __future__ import annotations

DOCUMENTATION = r"""
module: toolkit_config
short_description: Set keys in nvidia-container-toolkit's config.toml
description:
  - Keeps all other keys and all comments. An unknown key or a value of the wrong type is refused,
    and nvidia-ctk, if installed, validates the result. Writes are atomic and backed up. Idempotent.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
attributes:
  diff_mode:
    support: full
options:
  path:
    description: The file.
    type: path
    default: /etc/nvidia-container-runtime/config.toml
  settings:
    description: The values, by dotted keys or as nested mappings.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Let a volume mount ask for GPUs
  nixlops.bench.toolkit_config:
    settings:
      accept-nvidia-visible-devices-as-volume-mounts: true
  become: true
"""

RETURN = r"""
backups:
  description: The copies of the files as they were.
  returned: success
  type: list
"""

import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish_with_diff
from ..module_utils.toolkit import files, settings

ARGUMENTS = {
    "path": {"type": "path", "default": "/etc/nvidia-container-runtime/config.toml"},
    "settings": {"type": "dict", "required": True},
}


def reconcile(params: dict[str, Any], check_mode: bool, diff: bool) -> dict[str, Any]:
    file = settings.edited(Machine(os.environ), Path(params["path"]), params["settings"])
    return files.save([file], check_mode, diff)


def main() -> None:
    finish_with_diff(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
