---
- name: Keep to a run that this playbook has made
  ansible.builtin.meta: end_role
  when: _nixlops_run.new | default(false)

- name: Find the run to clean up
  nixlops.bench.run_step:
    step: find_leftovers
  run_once: true
  register: _nixlops_run
