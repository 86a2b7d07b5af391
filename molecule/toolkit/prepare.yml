---
- name: Make a host busy
  hosts: a
  gather_facts: false
  tasks:
    - name: Start a container that must survive
      ansible.builtin.command: docker run --detach --name=busy ubuntu:24.04 sleep 3600
      changed_when: true
