---
- name: Leave it to one node
  ansible.builtin.meta: end_role
  when: inventory_hostname != _nixlops_plan.etcd_host | default(inventory_hostname)

- name: Provide a healthy etcd
  nixlops.bench.node_step:
    step: provide_etcd
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
  any_errors_fatal: true
