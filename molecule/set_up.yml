---
- name: Set the nodes up
  hosts: nixl_nodes
  gather_facts: false
  vars_files: [vars/scenario.yml]
  roles:
    - nixlops.bench.nixlops_preflight
    - nixlops.bench.nixlops_probe
    - nixlops.bench.nixlops_etcd
