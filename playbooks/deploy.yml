---
# Builds no image. Leaves etcd and the workers for cleanup.yml.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Start etcd and run the benchmark
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Preflight
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_preflight, rolespec_validate: false}
    - name: Containers
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_containers, rolespec_validate: false}
    - name: Probe
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_probe, rolespec_validate: false}
    - name: Provide etcd
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_etcd, rolespec_validate: false}
    - name: Benchmark
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_benchmark, rolespec_validate: false}
    - name: Verdict
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_verdict, rolespec_validate: false}
