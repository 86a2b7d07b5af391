---
# `make docs` writes this file from meta/argument_specs.yml.
nixlops_gpu_stack: null  # noqa: var-naming[no-role-prefix]
nixlops_gpu_stack_state: present
nixlops_gpu_stack_namespace: null
nixlops_gpu_stack_version: null
nixlops_gpu_stack_repository: null
nixlops_gpu_stack_chart: null
nixlops_gpu_stack_values: {}
nixlops_gpu_stack_image: 'ubuntu:24.04'
