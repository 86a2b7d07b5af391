---
- name: Launch the run
  nixlops.bench.run_step:
    step: launch
  run_once: true

- name: Start the workers
  nixlops.bench.node_step:
    step: start_worker
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Run the tests
  nixlops.bench.node_step:
    step: follow
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Retest
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: retest
    rolespec_validate: false
