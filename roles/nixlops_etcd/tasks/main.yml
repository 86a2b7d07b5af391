---
- name: Provide a healthy etcd
  nixlops.bench.node_step:
    step: provide_etcd
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
  any_errors_fatal: true
