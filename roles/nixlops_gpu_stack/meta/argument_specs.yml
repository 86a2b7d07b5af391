---
argument_specs:
  main:
    short_description: Install the device plugin or the GPU Operator
    description:
      - It waits until nodes offer GPUs, and runs a pod on each that lists them.
      - Also reads the variables of the role nixlops.bench.nixlops.
    # Ansible enforces these, so none may refuse a documented form: no choices, and no dict.
    options:
      nixlops_gpu_stack:
        type: str
        description: >-
          `device-plugin` or `operator`. Without it, `gpu_stack.yml` takes the first, and `kind.yml`
          neither.
      nixlops_gpu_stack_state:
        type: str
        default: present
        description: >-
          `present`, or `absent` to uninstall the release that nixlops has made.
      nixlops_gpu_stack_namespace:
        type: str
        description: >-
          The release's namespace. By default the chart's name.
      nixlops_gpu_stack_version:
        type: str
        description: >-
          The chart's version. By default 0.20.0 of the plugin, and v26.7.0 of the operator.
      nixlops_gpu_stack_repository:
        type: str
        description: >-
          A mirror of NVIDIA's Helm repository.
      nixlops_gpu_stack_chart:
        type: str
        description: >-
          Another chart: a path on the controller, or an `oci://` or `https://` URL.
      nixlops_gpu_stack_values:
        type: raw
        default: {}
        description: >-
          The chart's values.
      nixlops_gpu_stack_image:
        type: str
        default: ubuntu:24.04
        description: >-
          The image of the pod that lists a node's GPUs.
