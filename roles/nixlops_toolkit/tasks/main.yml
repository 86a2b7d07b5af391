---
- name: Stop if preflight has found no node for it
  ansible.builtin.meta: end_role
  when: _nixlops_plan.skips_toolkit | default(false)

- name: Check the toolkit, unless it is to be managed
  nixlops.bench.toolkit_step:
    step: choose
  register: _nixlops_toolkit_choice

- name: Manage the toolkit
  ansible.builtin.include_tasks:
    file: manage.yml
    apply:
      become: true
      tags: [always]
  when: _nixlops_toolkit_choice.manages

- name: Report on the toolkit
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: report_toolkit
    rolespec_validate: false
