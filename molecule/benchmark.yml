---
- name: Load the scenario's variables
  hosts: nixl_nodes
  gather_facts: false
  tasks:
    - name: Load the scenario's variables
      ansible.builtin.include_vars: vars/scenario.yml

- name: Run the whole flow
  ansible.builtin.import_playbook: nixlops.bench.full
