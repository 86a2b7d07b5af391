---
- name: Open the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: open
    rolespec_validate: false

- name: Inspect the nodes
  nixlops.bench.node_step:
    step: inspect
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Plan the tests
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: plan
    rolespec_validate: false
