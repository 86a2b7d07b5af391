---
# Ranks join, leave and are killed by a plan, on each node by itself. Builds no image.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Test NIXL's fault tolerance
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  vars:
    _nixlops_verdict_follows: true
    _nixlops_elastic: true
  tasks:
    - name: Preflight
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_preflight, rolespec_validate: false}
    - name: Containers
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_containers, rolespec_validate: false}
    - name: Probe
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_probe, rolespec_validate: false}
    - name: Benchmark
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_benchmark, rolespec_validate: false}
    - name: Collect
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_collect, rolespec_validate: false}
    - name: Clean up
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_cleanup, rolespec_validate: false}
    - name: Verdict
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_verdict, rolespec_validate: false}
