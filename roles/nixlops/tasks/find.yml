---
- name: Keep to a run that is open
  ansible.builtin.meta: end_role
  when: _nixlops_run.path is defined

- name: Find the run
  nixlops.bench.run_step:
    step: find
  run_once: true
  register: _nixlops_run
