---
- name: Start the testbed
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Start the testbed
      ansible.builtin.command:
        chdir: "{{ playbook_dir }}/../tests"
        argv:
          - "{{ ansible_playbook_python }}"
          - -m
          - testbed
          - up
          - "{{ lookup('env', 'MOLECULE_SCENARIO_NAME') }}"
          - "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/testbed"
      changed_when: true
