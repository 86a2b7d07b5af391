"""Take one step of the toolkit phase."""

DOCUMENTATION = r"""
module: toolkit_step
short_description: Take one step of the toolkit phase
description:
  - An action that the role C(nixlops_toolkit) calls. It reads the C(nixlops_*) variables. Use the
    role or the playbook C(toolkit) instead of calling it.
  - A node's failure is noted instead of failing the task. The step C(report) or the run's verdict
    then fails.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
attributes:
  diff_mode:
    support: full
options:
  step:
    description: The step.
    type: str
    choices: [choose, configure, restart, check, report]
    required: true
"""

EXAMPLES = r"""
- name: Check the toolkit
  nixlops.bench.toolkit_step:
    step: check
"""
