---
- name: Find the run to clean up
  nixlops.bench.run_step:
    step: find_leftovers
  run_once: true
  register: _nixlops_run
