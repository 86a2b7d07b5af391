---
- name: Plan the tests
  nixlops.bench.run_step:
    step: plan_containers
  run_once: true
  register: _nixlops_plan
