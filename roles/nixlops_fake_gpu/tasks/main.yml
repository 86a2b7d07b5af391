---
- name: Provide fake GPUs
  vars:
    _nixlops_builds_fake_gpus: true
  block:
    - name: Check the settings and the nodes
      nixlops.bench.cluster_step:
        step: check_fake_gpus
      run_once: true
      register: _nixlops_fake_gpu_nodes

    - name: Build the image
      ansible.builtin.include_role:
        name: nixlops.bench.nixlops_image
      when: _nixlops_fake_gpu_nodes.builds

    - name: Deploy or remove the device plugin, the exporter and the workloads
      nixlops.bench.cluster_step:
        step: deploy_fake_gpus
      run_once: true
