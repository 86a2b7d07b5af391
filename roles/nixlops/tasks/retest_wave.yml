---
- name: Hand the retests to the workers
  nixlops.bench.node_step:
    step: retest
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Run the retests
  nixlops.bench.node_step:
    step: follow
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Follow up on them
  ansible.builtin.include_tasks:
    file: retest.yml
    apply:
      tags: [always]
