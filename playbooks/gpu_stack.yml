---
# On the cluster of nixlops_kubeconfig. Needs helm on the controller.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Install the device plugin or the GPU Operator
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_gpu_stack
