---
# Changes no node, unless nixlops_toolkit_manage is set. Opens no run.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Check or configure nvidia-container-toolkit
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_toolkit
