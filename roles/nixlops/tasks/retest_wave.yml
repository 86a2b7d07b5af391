---
- name: Hand the retests to the workers
  nixlops.bench.node_step:
    step: retest
  run_once: "{{ _nixlops_once }}"

- name: Run the retests
  nixlops.bench.node_step:
    step: follow
  run_once: "{{ _nixlops_once }}"

- name: Follow up on them
  ansible.builtin.include_tasks:
    file: retest.yml
    apply:
      tags: [always]
