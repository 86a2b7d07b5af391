---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find

- name: Give the verdict
  nixlops.bench.run_step:
    step: verdict
  run_once: true
