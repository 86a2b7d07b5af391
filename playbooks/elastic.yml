---
# Ranks join, leave and are killed by a plan, on each node by itself. Builds no image.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Test NIXL's fault tolerance
  hosts: nixl_nodes
  strategy: ansible.builtin.linear
  gather_facts: false
  vars:
    _nixlops_verdict_follows: true
    _nixlops_elastic: true
  roles:
    - role: nixlops.bench.nixlops_preflight
    - role: nixlops.bench.nixlops_containers
    - role: nixlops.bench.nixlops_probe
    - role: nixlops.bench.nixlops_benchmark
    - role: nixlops.bench.nixlops_collect
    - role: nixlops.bench.nixlops_cleanup
    - role: nixlops.bench.nixlops_verdict
