---
# Ansible exits 0 when a play has no hosts, which would be a false pass. This play always has one.
- name: Check the inventory
  hosts: >-
    {{ undef('the inventory has no nodes: put your hosts into the group nixl_nodes')
       if ansible_limit is defined and not groups.all else
       ([nixlops_group | default('nixl_nodes') | string] | select('in', groups) | list)
       + ['all', 'localhost'] }}
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Check that there are nodes to test
      nixlops.bench.run_step:
        step: check_inventory
      run_once: true
      delegate_to: localhost  # the first host may be no node, with a connection that we lack
      register: _nixlops_inventory
      tags: [always]

    # The hosts of a play cannot come from the inventory's variables, but can from a fact.
    - name: Tell the next plays their hosts
      ansible.builtin.set_fact:
        _nixlops_hosts: "{{ _nixlops_inventory.patterns }}"
      delegate_to: localhost
      delegate_facts: true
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
      when: _nixlops_inventory.is_empty
      delegate_to: localhost
      changed_when: false
      tags: [always]
