"""Start, stop or remove a run's worker."""

from __future__ import annotations

DOCUMENTATION = r"""
module: worker_process
short_description: Start, stop or remove a run's worker
description:
  - The node side of the C(host) launcher. A worker is started once; stopping and removing it are
    idempotent, and end only processes that it started.
author: The nixlops project
extends_documentation_fragment: [nixlops.bench.attributes, nixlops.bench.options.bundle]
attributes:
  check_mode:
    support: none
options:
  config:
    description: How the worker finds its peers.
    type: dict
  key:
    description: The secret with which the run's workers sign their signals.
    type: str
  path:
    description: The worker's folder. The name must begin with C(nixlops-).
    type: path
    required: true
  state:
    description: V(stopped) ends the processes and keeps the logs; V(absent) removes both.
    type: str
    choices: [started, stopped, absent]
    required: true
"""

EXAMPLES = r"""
- name: Remove a worker
  nixlops.bench.worker_process:
    path: /tmp/nixlops-0123456789ab-node-gpu01
    state: absent
"""

RETURN = r"""
exists:
  description: Whether the folder is there.
  returned: when O(state=stopped)
  type: bool
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import finish
from ..module_utils.worker.launch import reconcile

ARGUMENTS = {
    # no_log keeps 50 kB of base64 out of the node's journal.
    "bundle": {"type": "str", "no_log": True},
    "config": {"type": "dict"},
    "key": {"type": "str", "no_log": True},
    "path": {"type": "path", "required": True},
    "state": {"type": "str", "choices": ["started", "stopped", "absent"], "required": True},
}


def main() -> None:
    required_if = [("state", "started", ("bundle", "config", "key"))]
    finish(AnsibleModule(ARGUMENTS, required_if=required_if), reconcile)


if __name__ == "__main__":
    main()
