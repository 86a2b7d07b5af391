"""Take one step of a run on the controller."""

DOCUMENTATION = r"""
module: run_step
short_description: Take one step of a run on the controller
description:
  - An action that the collection's roles call once per play. It reads the C(nixlops_*) variables,
    and keeps its state in the run folder. Use the roles or playbooks instead of calling it.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  step:
    description: The step.
    type: str
    choices: [check_inventory, open, find, find_leftovers, plan, prepare_image, assign_builds,
              confirm_image, render, choose_image, plan_containers, launch, plan_retests, report,
              confirm_clean, verdict, defer_failures, outcome]
    required: true
"""

EXAMPLES = r"""
- name: Plan the tests
  nixlops.bench.run_step:
    step: plan
  run_once: true
"""
