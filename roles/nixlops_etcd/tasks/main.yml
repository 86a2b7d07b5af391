---
- name: Provide a healthy etcd
  nixlops.bench.node_step:
    step: provide_etcd
  any_errors_fatal: true
