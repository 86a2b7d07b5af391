"""Take one step of a run on a build host."""

DOCUMENTATION = r"""
module: build_step
short_description: Take one step of a run on a build host
description:
  - An action that the role C(nixlops_image) delegates to build hosts, in a loop over its builds.
    Use that role instead of calling it.
author: The nixlops project
extends_documentation_fragment: nixlops.bench.attributes
options:
  step:
    description: The step.
    type: str
    choices: [inspect, check, start, finish, push, combine, remove]
    required: true
"""

EXAMPLES = r"""
- name: Push the images
  nixlops.bench.build_step:
    step: push
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds }}"
"""
