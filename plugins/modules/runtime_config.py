"""Add NVIDIA's runtime to Docker, containerd or CRI-O."""

from __future__ import annotations

DOCUMENTATION = r"""
module: runtime_config
short_description: Add NVIDIA's runtime to Docker, containerd or CRI-O
description:
  - Has the effect of C(nvidia-ctk runtime configure), and keeps all other keys, an existing entry
    C(nvidia), and TOML comments. A malformed file is refused with its line. Idempotent.
  - The daemon's binary, if installed, validates the result first. Writes are atomic and backed up.
  - If the file is that of a daemon that runs under systemd, Docker is reloaded. What needs a
    restart is reported as pending. If the daemon does not come back, the old file is restored.
  - Skips a daemon's file on a node whose toolkit the GPU Operator manages.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
attributes:
  diff_mode:
    support: full
options:
  cdi:
    description: Turn CDI on. CRI-O always has it. False leaves it as it is.
    type: bool
    default: false
  path:
    description: The configuration file. By default the one that the daemon reads, and for CRI-O the
      drop-in C(99-nvidia.toml). Imports and drop-ins are followed, and the file that has the last
      word is edited.
    type: path
  restart:
    description: Restart the daemon if that is needed. A restart of Docker stops its containers,
      unless C(live-restore) is on.
    type: bool
    default: false
  runtime:
    description: The container runtime.
    type: str
    choices: [docker, containerd, crio]
    default: docker
  runtime_path:
    description: The program of the runtime C(nvidia). By default the one that is configured, or
      else NVIDIA's.
    type: str
  set_as_default:
    description: Make C(nvidia) the default runtime. False leaves the default as it is.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Make nvidia the default runtime of containerd
  nixlops.bench.runtime_config:
    runtime: containerd
    set_as_default: true
  become: true
"""

RETURN = r"""
path:
  description: The configuration file.
  returned: unless skipped
  type: str
backups:
  description: The copies of the files as they were.
  returned: unless skipped
  type: list
reloaded:
  description: Whether the daemon was reloaded.
  returned: unless skipped
  type: bool
restarted:
  description: Whether it was restarted.
  returned: unless skipped
  type: bool
pending:
  description: Why the running daemon does not have the settings yet, or null.
  returned: unless skipped
  type: str
notes:
  description: Why the settings have no effect for now.
  returned: unless skipped
  type: list
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.facts.machine import Machine
from ..module_utils.module import finish_with_diff
from ..module_utils.toolkit import configure
from ..module_utils.toolkit.runtime import Wanted

ARGUMENTS = {
    "cdi": {"type": "bool", "default": False},
    "path": {"type": "path"},
    "restart": {"type": "bool", "default": False},
    "runtime": {"type": "str", "choices": ["docker", "containerd", "crio"], "default": "docker"},
    "runtime_path": {"type": "str"},
    "set_as_default": {"type": "bool", "default": False},
}


def reconcile(params: dict[str, Any], check_mode: bool, diff: bool) -> dict[str, Any]:
    runtime = configure.RUNTIMES[params["runtime"]](Machine(os.environ), params["path"])
    wanted = Wanted(params["set_as_default"], params["cdi"], params["runtime_path"])
    return configure.reconcile(runtime, wanted, params["restart"], check_mode, diff)


def main() -> None:
    finish_with_diff(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
