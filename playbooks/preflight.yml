---
# Changes no node.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Check the nodes and show the plan
  hosts: nixl_nodes
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_preflight
    - role: nixlops.bench.nixlops_verdict
