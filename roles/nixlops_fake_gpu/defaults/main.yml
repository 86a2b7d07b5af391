---
# `make docs` writes this file from meta/argument_specs.yml.
nixlops_fake_gpu_state: present
nixlops_fake_gpu_namespace: nixlops-fake-gpu
nixlops_fake_gpu_count: 2
nixlops_fake_gpu_shares: 1
nixlops_fake_gpu_unhealthy: {}
nixlops_fake_gpu_device_type: null
nixlops_fake_gpu_device_list: null
nixlops_fake_gpu_identity: null
nixlops_fake_gpu_base_loads: {}
nixlops_fake_gpu_workload: null
nixlops_fake_gpu_workload_pods: 1
nixlops_fake_gpu_image: null
nixlops_fake_gpu_base_image: null
