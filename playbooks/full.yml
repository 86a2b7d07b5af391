---
# Everything: preflight, toolkit, image, manifests, etcd, benchmark, results, clean-up and verdict.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Benchmark NIXL
  hosts: nixl_nodes
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_preflight
      tags: [preflight, toolkit, render, deploy]
    - role: nixlops.bench.nixlops_toolkit
      tags: [toolkit]
    - role: nixlops.bench.nixlops_image
      tags: [image]
    - role: nixlops.bench.nixlops_manifests
      tags: [render]
    - role: nixlops.bench.nixlops_containers
      tags: [deploy]
    - role: nixlops.bench.nixlops_probe
      tags: [deploy]
    - role: nixlops.bench.nixlops_etcd
      tags: [deploy]
    - role: nixlops.bench.nixlops_benchmark
      tags: [deploy]
    - role: nixlops.bench.nixlops_collect
      tags: [collect]
    - role: nixlops.bench.nixlops_cleanup
      tags: [cleanup]
    - role: nixlops.bench.nixlops_verdict
      tags: [preflight, toolkit, image, render, deploy, collect]
