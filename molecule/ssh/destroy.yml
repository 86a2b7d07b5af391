---
- name: Stop the test hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the test hosts
      ansible.builtin.command:
        argv:
          - "{{ ansible_playbook_python }}"
          - "{{ playbook_dir }}/../../tests/testbed/ssh_hosts.py"
          - down
          - "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/testbed"
      changed_when: true
