---
- name: See where the toolkit phase applies
  nixlops.bench.toolkit_step:
    step: choose
  run_once: true
  register: _nixlops_toolkit_choice

- name: Stop if it applies nowhere
  ansible.builtin.meta: end_role
  when: not _nixlops_toolkit_choice.acts

- name: Manage the toolkit
  ansible.builtin.include_tasks:
    file: manage.yml
    apply:
      become: true
      tags: [always]
  when: inventory_hostname in _nixlops_toolkit_choice.managed

- name: Check the toolkit
  nixlops.bench.toolkit_step:
    step: check
  when: inventory_hostname not in _nixlops_toolkit_choice.managed

- name: Report on the toolkit
  nixlops.bench.toolkit_step:
    step: report
  run_once: true
