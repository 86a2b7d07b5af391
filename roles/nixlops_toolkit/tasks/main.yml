---
- name: See where the toolkit phase applies
  nixlops.bench.toolkit_step:
    step: choose
  register: _nixlops_toolkit_choice

- name: Check or manage the toolkit
  ansible.builtin.include_tasks:
    file: act.yml
    apply:
      tags: [always]
  when: _nixlops_toolkit_choice.acts

- name: Report on the toolkit
  nixlops.bench.toolkit_step:
    step: report
  run_once: true
