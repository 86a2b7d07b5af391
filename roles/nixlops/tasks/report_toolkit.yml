---
- name: Report on the toolkit
  nixlops.bench.toolkit_step:
    step: report
  run_once: true
  register: _nixlops_plan
