---
# Needs no nodes. Builds on the group nixl_build_hosts, else on the controller.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Build and push the image
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_image
