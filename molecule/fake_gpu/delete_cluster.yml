---
- name: Delete the cluster
  ansible.builtin.import_playbook: nixlops.bench.kind
  vars:
    nixlops_kind_state: absent

- name: Check that its nodes and registry are gone
  hosts: localhost
  gather_facts: false
  tasks:
    - name: List the containers
      ansible.builtin.command: docker ps --all --quiet
      register: containers
      changed_when: false
      failed_when: containers.rc != 0 or containers.stdout != ""
