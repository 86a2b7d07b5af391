---
- name: Plan the tests
  nixlops.bench.run_step:
    step: plan
  run_once: true
  register: _nixlops_plan
