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

    # Any launcher but kubernetes and slurm refuses this host when the run is opened.
    - name: Let the controller stand in for nodes that the cluster will choose
      ansible.builtin.add_host:
        name: controller
        groups: nixl_nodes
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
        _nixlops_stands_in: true
      when: not groups.nixl_nodes | default([])
      changed_when: false
      tags: [always]
