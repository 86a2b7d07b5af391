"""Read a Slurm cluster from its login node."""

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_info
short_description: Read a Slurm cluster from its login node
description:
  - Lists the nodes with their states and partitions, and looks a job up. It changes nothing.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  job_id:
    description: A job to look up.
    type: str
  node_list:
    description: Nodes as Slurm abbreviates them, such as C(gpu[01-04]), to expand.
    type: str
"""

EXAMPLES = r"""
- name: Read the cluster
  nixlops.bench.slurm_info:
    node_list: gpu[01-04]
"""

RETURN = r"""
slurm:
  description: >-
    Slurm's version, topology and nodes, whether it has Pyxis, the listed nodes and the job.
  returned: always
  type: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.module import finish
from ..module_utils.slurm.client import survey

ARGUMENTS = {"job_id": {"type": "str"}, "node_list": {"type": "str"}}


def read(params: dict[str, Any], _: bool) -> dict[str, Any]:
    return {"changed": False, "slurm": survey(params["job_id"], params["node_list"])}


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), read)


if __name__ == "__main__":
    main()
