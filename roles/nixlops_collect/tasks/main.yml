---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find
    rolespec_validate: false

- name: Fetch what is outstanding
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: fetch
    rolespec_validate: false

- name: Leave the results to the verdict
  ansible.builtin.meta: end_role
  when: _nixlops_verdict_follows is defined

- name: Write the results
  nixlops.bench.run_step:
    step: report
  run_once: true
