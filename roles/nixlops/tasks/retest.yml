---
- name: Choose what to retest
  nixlops.bench.run_step:
    step: plan_retests
  run_once: true
  register: _nixlops_retests

- name: Retest the suspects
  ansible.builtin.include_tasks:
    file: retest_wave.yml
    apply:
      tags: [always]
  when: _nixlops_retests.planned
