---
argument_specs:
  main:
    short_description: Give the nodes of a cluster fake GPUs with metrics
    description:
      - It builds its image with the role nixlops_image.
      - Also reads the variables of the role nixlops.bench.nixlops.
    # Ansible enforces these, so none may refuse a documented form: no choices, and no dict.
    options:
      nixlops_fake_gpu_state:
        type: str
        default: present
        description: >-
          `present`, or `absent` to take the fake GPUs off all nodes.
      nixlops_fake_gpu_namespace:
        type: str
        default: nixlops-fake-gpu
        description: >-
          The namespace of the plugin, the exporter and the Job.
      nixlops_fake_gpu_count:
        type: int
        default: 2
        description: >-
          The devices of each node, offered as `nixlops_gpu_resource`.
      nixlops_fake_gpu_shares:
        type: int
        default: 1
        description: >-
          How many pods a device takes.
      nixlops_fake_gpu_unhealthy:
        type: raw
        default: {}
        description: >-
          The unhealthy devices by node, as in `{worker: [0], worker2: all}`.
      nixlops_fake_gpu_device_type:
        type: raw
        description: >-
          fakedev-exporter's device type: the path of its file, or its content.
      nixlops_fake_gpu_device_list:
        type: raw
        description: >-
          Its device list, in the same way.
      nixlops_fake_gpu_identity:
        type: raw
        description: >-
          Its identity, in the same way.
      nixlops_fake_gpu_base_loads:
        type: raw
        default: {}
        description: >-
          Workloads that the exporter itself runs on `all`, `even` or `odd` devices.
      nixlops_fake_gpu_workload:
        type: raw
        description: >-
          The workload of a Job: a path, its content, or `load:fluctuation:seconds`.
      nixlops_fake_gpu_workload_pods:
        type: int
        default: 1
        description: >-
          That Job's pods, each with one device.
      nixlops_fake_gpu_image:
        type: str
        description: >-
          The fake GPU image to use, instead of building it.
      nixlops_fake_gpu_base_image:
        type: str
        description: >-
          What to build it on, with Python 3.11 or later. By default `python:3.12-slim`.
