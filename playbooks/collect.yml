---
# Acts on the latest run, or on nixlops_run_id. Waits for workers that are still testing.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Collect a run and judge it
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  vars:
    _nixlops_verdict_follows: true
  tasks:
    - name: Collect
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_collect, rolespec_validate: false}
    - name: Verdict
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_verdict, rolespec_validate: false}
