---
- name: Plan the tests
  nixlops.bench.run_step:
    step: plan_containers
  run_once: true
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
  register: _nixlops_plan
