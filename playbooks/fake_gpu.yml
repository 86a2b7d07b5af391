---
# On the cluster of nixlops_kubeconfig. With nixlops_fake_gpu_state=absent it removes them.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Provide fake GPUs
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_fake_gpu
