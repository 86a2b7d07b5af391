"""Start or remove a run's relay on a Slurm login node."""

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_relay
short_description: Start or remove a run's relay on a Slurm login node
description:
  - The login node's side of the C(slurm) launcher. The relay holds the run's job and an C(srun)
    for each node. It is started once; removing it is idempotent.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
attributes:
  check_mode:
    support: none
options:
  bundle:
    description: The relay's code, as a zip file in base64.
    type: str
  idle_timeout:
    description: Seconds without a request after which the relay releases its job and ends.
    type: int
    default: 60
  job_name:
    description: The name of the run's own job. No job of another name is ever cancelled.
    type: str
    required: true
  path:
    description: The relay's folder. The name must begin with C(nixlops-).
    type: path
    required: true
  state:
    description: V(absent) ends the relay's steps, releases its job and removes the folder.
    type: str
    choices: [started, absent]
    required: true
"""

EXAMPLES = r"""
- name: Release a run's job
  nixlops.bench.slurm_relay:
    job_name: nixlops-0123456789ab
    path: /tmp/nixlops-0123456789ab-slurm
    state: absent
"""

RETURN = r"""
path:
  description: The relay's folder.
  returned: when O(state=started)
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import finish
from ..module_utils.slurm.login import reconcile

ARGUMENTS = {
    # no_log keeps 50 kB of base64 out of the node's journal.
    "bundle": {"type": "str", "no_log": True},
    "idle_timeout": {"type": "int", "default": 60},
    "job_name": {"type": "str", "required": True},
    "path": {"type": "path", "required": True},
    "state": {"type": "str", "choices": ["started", "absent"], "required": True},
}


def main() -> None:
    required_if = [("state", "started", ("bundle",))]
    finish(AnsibleModule(ARGUMENTS, required_if=required_if), reconcile)


if __name__ == "__main__":
    main()
