---
# Builds no image. Leaves etcd and the workers for cleanup.yml.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Start etcd and run the benchmark
  hosts: nixl_nodes
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_preflight
    - role: nixlops.bench.nixlops_containers
    - role: nixlops.bench.nixlops_probe
    - role: nixlops.bench.nixlops_etcd
    - role: nixlops.bench.nixlops_benchmark
    - role: nixlops.bench.nixlops_verdict
