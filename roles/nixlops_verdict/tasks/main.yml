---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find
    rolespec_validate: false

- name: Give the verdict
  nixlops.bench.run_step:
    step: verdict
  run_once: true
