---
- name: Start the test hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the test hosts
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - "{{ playbook_dir }}/../../tests/testbed/ssh_hosts.py"
          - up
          - "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/testbed"
      changed_when: true
