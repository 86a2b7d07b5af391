"""Take one step of a run on a node."""

DOCUMENTATION = r"""
module: node_step
short_description: Take one step of a run on a node
description:
  - An action that the collection's roles call for every node. It reads the C(nixlops_*) variables.
    Use the roles or playbooks instead of calling it.
  - A node that is faulty or unreachable is recorded in the run folder instead of failing the task,
    so that the others are still tested. The verdict then fails the run.
  - On Kubernetes it runs once, on the controller, for all nodes; on Slurm once, on the login node.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  step:
    description: The step.
    type: str
    choices: [inspect, install_probe, pull_image, start_container, provide_etcd, start_worker,
              follow, fetch, remove_worker, remove_etcd, retest, provide_kind]
    required: true
"""

EXAMPLES = r"""
- name: Inspect the nodes
  nixlops.bench.node_step:
    step: inspect
"""
