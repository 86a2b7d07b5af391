---
- name: Find the run
  nixlops.bench.run_step:
    step: find
  run_once: true
  register: _nixlops_run
