---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find

- name: Fetch the remaining logs
  nixlops.bench.node_step:
    step: fetch
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Retest, unless that is done
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: retest

- name: Write the results
  nixlops.bench.run_step:
    step: report
  run_once: true
