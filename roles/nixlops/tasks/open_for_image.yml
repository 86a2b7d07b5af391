---
- name: Open a run unless one is open
  nixlops.bench.run_step:
    step: open_for_image
  run_once: true
  register: _nixlops_run
