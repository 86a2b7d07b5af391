---
- name: Create or delete the kind cluster
  nixlops.bench.node_step:
    step: provide_kind
