---
- name: Choose what to retest
  nixlops.bench.run_step:
    step: plan_retests
  run_once: true
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
  register: _nixlops_retests

- name: Stop unless there are suspects
  ansible.builtin.meta: end_role
  when: not _nixlops_retests.planned

- name: Retest the suspects
  ansible.builtin.include_tasks:
    file: retest_wave.yml
    apply:
      tags: [always]
