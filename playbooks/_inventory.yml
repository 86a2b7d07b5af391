---
# Ansible exits 0 when a play has no hosts, which would be a false pass. This play always has one.
- name: Check the inventory
  hosts: >-
    {{ undef('the inventory has no nodes: put your hosts into the group nixl_nodes')
       if ansible_limit is defined and not groups.all else 'nixl_nodes:all:localhost' }}
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Check that there are nodes to test
      nixlops.bench.run_step:
        step: check_inventory
      run_once: true
      tags: [always]
