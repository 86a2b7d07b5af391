"""Take one step that prepares a Kubernetes cluster."""

DOCUMENTATION = r"""
module: cluster_step
short_description: Take one step that prepares a Kubernetes cluster
description:
  - An action that runs on the controller, and reads the C(nixlops_*) variables. Use the playbooks
    C(kind), C(gpu_stack) and C(fake_gpu), or their roles, instead of calling it.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  step:
    description: The step.
    type: str
    choices: [confirm_kind, provide_stack, check_fake_gpus, deploy_fake_gpus]
    required: true
"""

EXAMPLES = r"""
- name: Install the device plugin
  nixlops.bench.cluster_step:
    step: provide_stack
  run_once: true
"""
