---
- name: Check the settings and open the run
  nixlops.bench.run_step:
    step: open
  run_once: true
  register: _nixlops_run
